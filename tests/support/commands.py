"""The real commands, in processes of their own."""

import contextlib
import importlib.metadata
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import uuid
from pathlib import Path

import psutil
import yaml

from tests.support.optional import HAS_MLAGENTS, from_mlagents
from unity_bridge.mock.launcher import write_launcher

ROOT = Path(__file__).parents[2]
TIMEOUT = 240


def installed(command):
    """As arguments. Packages that were installed for Windows from elsewhere have no launchers."""
    if script := shutil.which(command, path=sysconfig.get_path("scripts")):
        return [script]
    (entry,) = set(importlib.metadata.entry_points(group="console_scripts", name=command))
    return [sys.executable, "-m", entry.module]


def on_path(folder):
    """The environment variable with which a new Python also imports from this folder."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def free_ports(count=4):
    """The first of a few in a row, below the range from which outgoing connections take theirs."""
    for base in range(20000 + os.getpid() % 500 * 20, 32000, count):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for port in range(base, base + count):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return base
    raise RuntimeError("no free ports")


@contextlib.contextmanager
def playing(folder, scene, **arguments):
    """The mock, driven by ML-Agents' own client."""
    client = from_mlagents("mlagents_envs.environment").UnityEnvironment
    env = client(str(write_launcher(scene, folder)), base_port=free_ports(), **arguments)
    process = env._process
    try:
        env.reset()
        yield env
    finally:
        env.close()
    assert process.returncode == 0


def behavior(trainer_type="bridge_ppo", **changes):
    """Small and quick."""
    return {
        "trainer_type": trainer_type,
        "hyperparameters": {"batch_size": 50, "buffer_size": 200},
        "network_settings": {"hidden_units": 16, "num_layers": 1},
        "max_steps": 1000,
        "summary_freq": 400,
        **changes,
    }


def without_playoff(config):
    """Unless it asks for one, which takes seconds."""
    return config | {"bridge": {"playoff": False, **(config.get("bridge") or {})}}


TRAIN = [*installed("unity-bridge"), "train"]
LEARN = installed("mlagents-learn") if HAS_MLAGENTS else TRAIN


class Learn:
    """One `mlagents-learn`, or without ML-Agents one `unity-bridge train`, in `folder` with the run id "run"."""

    def __init__(self, folder, config, *flags, env=None, command=None, encoding="utf-8"):
        if isinstance(config, dict):
            (folder / "config.yaml").write_text(yaml.safe_dump(without_playoff(config)), encoding="utf-8")
            config = "config.yaml"
        self.folder = folder / "results" / "run"
        self.output = ""
        self._mark = uuid.uuid4().hex
        self.process = subprocess.Popen(
            [
                *(command or LEARN),
                str(config),
                "--run-id",
                "run",
                "--base-port",
                str(free_ports()),
                *map(str, flags),
            ],
            cwd=folder,
            env={**os.environ, "TEST_RUN_MARK": self._mark, "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding=encoding,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # so that Ctrl+Break reaches it alone
        )

    def wait_for(self, text):
        for line in self.process.stdout:
            self.output += line
            if text in line:
                return self
        raise AssertionError(f"{text!r} never came:\n{self.output}")

    def descendants(self):
        """By an inherited variable, so that orphans count too."""
        processes = psutil.process_iter(["environ"])
        return [each for each in processes if (each.info["environ"] or {}).get("TEST_RUN_MARK") == self._mark]

    def kill(self):
        """Only the trainer. What it started must go by itself."""
        started = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill()
        self.finish(code=self.process.wait())
        left = [each for each in psutil.wait_procs(started, timeout=10)[1] if each.status() != psutil.STATUS_ZOMBIE]
        assert not left, f"left behind: {left}"
        return self

    def finish(self, code=0):
        try:
            self.output += self.process.communicate(timeout=TIMEOUT)[0]
        finally:
            left = psutil.wait_procs(self.descendants(), timeout=5)[1]
            for each in left:
                each.kill()
        assert not left, f"left behind: {left}"
        assert self.process.returncode == code, self.output
        assert "Traceback" not in self.output, self.output
        return self

    @property
    def error(self):
        assert self.output.count("[ERROR]") == 1, self.output
        return self.output.split("[ERROR] ")[1]
