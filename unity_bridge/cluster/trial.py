"""One trial of a sweep: an ordinary run, whose curve is passed on to Ray Tune as it grows.

Its process only watches that run, so this file imports nothing that loads torch.
"""

import contextlib
import math
import os
import signal
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from ray import tune

from unity_bridge.common.files import safe_name
from unity_bridge.common.ml_agents import training_command
from unity_bridge.metrics.event_files import event_files, read_rows
from unity_bridge.metrics.run_metrics import CANONICAL_FOLDER
from unity_bridge.wire.ports import free_port_range
from unity_bridge.wire.watchdog import Watchdog

SCORE, STEP = "score", "step"
_POLL_SECONDS = 1.0
_EXIT_SECONDS = 60.0
_PORTS = 64  # tried free for each trial's players; `--num-envs` beyond it take their chance


class Plan(NamedTuple):
    """What all trials share. Each finds its config in `folder`, under its name."""

    folder: Path
    cwd: Path
    env: str
    flags: list[str]
    behavior: str
    metric: str

    def event_files(self, trial: str) -> list[Path]:
        return event_files(self.folder / trial / safe_name(self.behavior) / CANONICAL_FOLDER)

    def curve(self, trial: str) -> list[tuple[int, float]]:
        rows = [row for path in self.event_files(trial) for row in read_rows(path)[1]]
        return [(row.step, row.scalars[self.metric]) for row in rows if self.metric in row.scalars]


class Trial(tune.Trainable):
    def setup(self, config: dict[str, Any], plan: Plan) -> None:
        self._plan, self._log = plan, plan.folder / f"{self.trial_name}.log"
        self._process: subprocess.Popen | None = None
        self._watchdog = Watchdog()
        self._point, self._waiting, self._bytes_read = (0, math.nan), list[tuple[int, float]](), 0

    def _start(self) -> subprocess.Popen:
        (folder, cwd, env, flags, *_), name = self._plan, self.trial_name
        where = ["--results-dir", str(folder), "--run-id", name, "--base-port", str(free_port_range(_PORTS))]
        arguments = [str(folder / f"{name}.yaml"), "--env", env, *where, *["--resume"] * (folder / name).is_dir()]
        with self._log.open("ab") as output:
            process = subprocess.Popen(
                [*training_command(), *arguments, *flags],
                cwd=cwd,
                env={"WANDB_RUN_GROUP": folder.name, **os.environ, "PYTHONUTF8": "1"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                # If Ctrl+C reached it, it would end well, and be taken for finished.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        self._watchdog.watch(process.pid)
        return process

    def step(self) -> dict[str, Any]:
        """The next point, or the last one again. It never waits long, as Tune can stop a trial only between steps."""
        process = self._process = self._process or self._start()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0 if self._waiting else _POLL_SECONDS)
        code = process.poll()
        if (size := sum(path.stat().st_size for path in self._plan.event_files(self.trial_name))) != self._bytes_read:
            self._bytes_read = size
            self._waiting = [point for point in self._plan.curve(self.trial_name) if point[0] > self._point[0]]
        if self._waiting:
            self._point = self._waiting.pop(0)
        is_over = code is not None and not self._waiting
        if is_over and (code or not self._point[0]):
            why = f"It ended with code {code}." if code else f"It never wrote {self._plan.metric}."
            with self._log.open("a", encoding="utf-8") as output:
                print(f"[ERROR] This trial failed. {why}", file=output)
            raise RuntimeError(why)
        return {STEP: self._point[0], SCORE: self._point[1], "done": is_over}

    def cleanup(self) -> None:
        """The run saves before it ends."""
        if self._process is not None:
            self._process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM))
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
            self._process.kill()
        self._watchdog.close()
