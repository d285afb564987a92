"""A player's process: starting it, and making sure that it ends."""

import contextlib
import os
import subprocess
from pathlib import Path

import psutil

from unity_bridge.common.errors import PlayerError
from unity_bridge.wire.watchdog import kill_with_children

LOG_TAIL_LINES = 8


def proxy_exceptions() -> dict[str, str]:
    """Return the environment variables that keep a player from calling the trainer through a proxy.

    Unity's gRPC client uses a proxy even for localhost, unless `no_proxy` lists it. Newer versions of gRPC read
    `no_grpc_proxy` instead, if it is set. The game's other requests keep their proxy.
    """
    if not any(name.lower() in ("grpc_proxy", "https_proxy", "http_proxy") for name in os.environ):
        return {}
    lists = {name: hosts for name, hosts in os.environ.items() if name.lower() in ("no_proxy", "no_grpc_proxy")}
    lists.setdefault("no_proxy", lists.get("NO_PROXY", ""))
    return {name: f"localhost,127.0.0.1,{hosts}".rstrip(",") for name, hosts in lists.items()}


class PlayerProcess:
    """A running Unity build, started with the arguments that ML-Agents gives it."""

    def __init__(self, build: str, port: int, no_graphics: bool, log_file: Path | None, user_args: list[str]) -> None:
        arguments = ["-nographics", "-batchmode"] if no_graphics else []
        arguments += ["--mlagents-port", str(port)]
        lowered = [argument.lower() for argument in user_args]
        if "-logfile" in lowered[:-1]:
            log_file = Path(user_args[lowered.index("-logfile") + 1])
        elif log_file is not None:
            arguments += ["-logFile", str(log_file.resolve())]
        self._log_file = log_file
        try:
            self._process = subprocess.Popen(
                [build, *arguments, *user_args],
                env=os.environ | proxy_exceptions(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # Ctrl+C must reach only the trainer, which saves and then tells its players to quit.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            raise PlayerError(f"Could not start {build}: {error.strerror}. Was it built for this system?") from error
        self.pid = self._process.pid

    @property
    def exit_code(self) -> int | None:
        """The process's exit code, or None while it is running."""
        return self._process.poll()

    def end(self, grace_seconds: float) -> None:
        """Wait up to `grace_seconds` for the process to exit, and then kill it and its children."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(grace_seconds)
        if self._process.poll() is None:
            with contextlib.suppress(psutil.Error):
                kill_with_children(psutil.Process(self.pid))
            self._process.kill()
            self._process.wait()

    def log_excerpt(self) -> str:
        """Return the last lines of the player's log as text to append to a message, or "" if it keeps no log."""
        if self._log_file is None:
            return ""
        try:
            with self._log_file.open("rb") as file:
                file.seek(max(self._log_file.stat().st_size - 4096, 0))
                lines = file.read().decode("utf-8", "replace").splitlines()[-LOG_TAIL_LINES:]
        except OSError:
            return f" It wrote no log to {self._log_file}."
        return f" Its log, {self._log_file}, ends:" + "".join(f"\n    {line}" for line in lines)
