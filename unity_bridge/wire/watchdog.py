"""A small process that ends the players if the trainer is killed.

A player quits by itself when its connection drops, but not one that hangs or has yet to connect. The watchdog reads
process ids from a pipe, which the system closes however the trainer ends.
"""

import contextlib
import subprocess
import sys
from pathlib import Path

import psutil

GRACE_SECONDS = 2.0


class Watchdog:
    """Starts the watchdog process, and tells it which processes to end."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[2],  # `-m` imports from the working folder, and the user's may be a download.
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,  # Ctrl+C and a closing terminal must not reach it.
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def watch(self, pid: int) -> None:
        """Have this process killed if it outlives the trainer."""
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, psutil.Error):
            self._process.stdin.write(f"{pid} {psutil.Process(pid).create_time()}\n".encode())

    def close(self) -> None:
        """End the watchdog and leave the watched processes alone. Call this once the players have exited."""
        self._process.kill()
        self._process.communicate()


def kill_with_children(process: psutil.Process) -> None:
    """Kill a process and its descendants, because a build may be a script that started the real player."""
    with contextlib.suppress(psutil.Error):
        for each in (*process.children(recursive=True), process):
            with contextlib.suppress(psutil.Error):
                each.kill()


def _main() -> None:
    players = []
    for pid, created in map(bytes.split, sys.stdin.buffer):
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(int(pid))
            if abs(process.create_time() - float(created)) < 2:  # If not, another process has reused the id.
                players.append(process)
    for process in psutil.wait_procs([each for each in players if each.is_running()], GRACE_SECONDS)[1]:
        kill_with_children(process)


if __name__ == "__main__":
    _main()
