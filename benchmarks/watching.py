"""Watches a trainer from outside, by its players' tallies, its console and its memory."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

import numpy as np
import psutil

TALLY = ("--tally", "10")
_PATIENCE_SECONDS = 900


def _family(process: psutil.Popen) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)] if process.poll() is None else []


def _signal(family: list[psutil.Process], send: Callable[[psutil.Process], None]) -> None:
    for member in family:
        with contextlib.suppress(psutil.Error):
            send(member)


class Watched:
    def __init__(self, process: psutil.Popen, run: Path, players: int) -> None:
        self.process, self.launched, self._run, self._players = process, time.time(), run, players

    def console(self) -> str:
        return self._run.with_suffix(".txt").read_text("utf-8", "replace")

    def fail(self) -> NoReturn:
        sys.exit(f"{' '.join(self.process.args)} failed or ended too soon:\n{self.console()[-3000:]}")

    def wait(self, seconds: float) -> None:
        if self.process.poll() is not None or time.time() > self.launched + _PATIENCE_SECONDS:
            self.fail()
        time.sleep(seconds)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the trainer and its players for the length of a `with` block."""
        family = _family(self.process)
        _signal(family, psutil.Process.suspend)
        try:
            yield
        finally:
            _signal(family, psutil.Process.resume)

    def _tallies_by_player(self) -> list[np.ndarray]:
        logs = [path.read_text("utf-8") for path in self._run.rglob("Player-*.log")]
        return [np.array(re.findall(r"Tally: (\S+) s, (\d+) messages, (\d+) decisions", log), float) for log in logs]

    @property
    def first_step(self) -> float:
        """The time at which a player first asked for actions. The trainer may not have built its networks yet."""
        return min(own[0, 0] for own in self._tallies_by_player())

    def tallies(self) -> np.ndarray:
        """Return rows of time, messages and decisions over all players, for the span in which all were answered."""
        each = self._tallies_by_player()
        if len(each) < self._players or min(map(len, each)) < 2:
            return np.zeros((0, 3))
        times = np.unique(np.concatenate([own[:, 0] for own in each]))
        times = times[(times >= max(own[1, 0] for own in each)) & (times <= min(own[-1, 0] for own in each))]
        return np.column_stack([times, *(sum(np.interp(times, own[:, 0], own[:, i]) for own in each) for i in (1, 2))])

    def cpu_seconds(self) -> float:
        """Return the CPU time so far of the trainer and its players, or 0 once they have ended."""
        return sum(sum(member.cpu_times()[:2]) for member in _family(self.process))

    def memory(self) -> float:
        """Return the MiB of the trainer's processes, without the players. Shared pages count once where PSS exists."""
        total = 0
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(self.process.pid)
            for process in (root, *root.children(recursive=True)):
                if "--mlagents-port" not in process.cmdline():
                    info = process.memory_full_info()
                    total += getattr(info, "pss", info.uss)
        return total / 2**20


@contextlib.contextmanager
def watching(command: list[str], run: Path, players: int = 1) -> Iterator[Watched]:
    """Start a command and yield its watcher. Any of its processes that still runs at the end is killed."""
    if "--resume" not in command:
        shutil.rmtree(run, ignore_errors=True)
    run.parent.mkdir(parents=True, exist_ok=True)
    environment = {**os.environ, "PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1"}
    with run.with_suffix(".txt").open("wb") as console:
        process = psutil.Popen(command, stdout=console, stderr=subprocess.STDOUT, env=environment)
    try:
        yield Watched(process, run, players)
    finally:
        family = _family(process)
        _signal(family, psutil.Process.kill)
        psutil.wait_procs(family, timeout=1)


def whole_cycles(tallies: np.ndarray, cycle: int, seconds: float) -> tuple[float, float] | None:
    """Return steps and messages per second, once enough is known.

    Both ends of the span lie late in a cycle, well clear of updates. The first update is part of the start-up.
    """
    if not len(tallies):
        return None
    times, messages, decisions = tallies.T
    marks = cycle * (np.arange(max(np.ceil(decisions[0] / cycle - 0.75), 1), decisions[-1] / cycle - 0.75) + 0.75)
    at = np.interp(marks, decisions, times)
    if len(marks) < 2 or (spent := at[-1] - at[0]) < seconds:
        return None
    first, last = np.interp(at[[0, -1]], times, messages)
    return (marks[-1] - marks[0]) / spent, (last - first) / spent
