"""Runs one trial of a sweep as an ordinary run, and reports its curve and then its model's score to Ray Tune.

The trial's process only watches other processes, so this file imports nothing that loads torch.
"""

import contextlib
import json
import math
import os
import signal
import statistics
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from ray import tune

from unity_bridge.common.files import safe_name
from unity_bridge.common.ml_agents import training_command
from unity_bridge.config.stored import stored_behavior
from unity_bridge.diagnosis.record import read_record
from unity_bridge.metrics import schema, tags
from unity_bridge.metrics.event_files import event_files, read_rows
from unity_bridge.metrics.run_metrics import CANONICAL_FOLDER
from unity_bridge.wire.ports import free_port_range
from unity_bridge.wire.watchdog import Watchdog

SCORE = "score"  # This ranks a trial. It is NaN until the trial has ended, and if its model could not be played.
_LAST_POINTS = 3  # A curve's result is the mean of this many summaries, because a single one is noisy.
_LESSON_TAG = tags.member(schema.TRAIN_LESSON, "")
_POLL_SECONDS = 1.0
_EXIT_SECONDS = 60.0
_PORTS = 64  # This many ports are checked to be free for a trial's players. Any further players' are not checked.


class Point(NamedTuple):
    """Holds one summary of a trial's training."""

    step: int = 0
    value: float = math.nan  # This is the value of the sweep's metric.
    lessons: tuple[float, ...] = ()


class Plan(NamedTuple):
    """Holds the settings that all trials share, and reads a trial's files, which lie in `folder` under its name."""

    folder: Path
    cwd: Path
    env: str
    flags: list[str]
    behavior: str
    metric: str
    scoring_command: list[str] | None  # This is None if training curves rank the trials.
    playoffs_compare: bool

    def event_files(self, trial: str) -> list[Path]:
        """Return the files that hold the trial's curves."""
        return event_files(self.folder / trial / safe_name(self.behavior) / CANONICAL_FOLDER)

    def curve(self, trial: str) -> list[Point]:
        """Return the trial's summaries that have the sweep's metric."""
        rows = [row for path in self.event_files(trial) for row in read_rows(path)[1] if self.metric in row.scalars]
        lessons = [tuple(x for tag, x in sorted(row.scalars.items()) if tag.startswith(_LESSON_TAG)) for row in rows]
        return [Point(row.step, row.scalars[self.metric], each) for row, each in zip(rows, lessons, strict=True)]

    def final_metric(self, trial: str) -> float | None:
        """Return the mean of the trial's last few summaries, or None if it has none."""
        values = [point.value for point in self.curve(trial)[-_LAST_POINTS:]]
        return statistics.fmean(values) if values else None

    def has_finished(self, trial: str) -> bool:
        """Tell whether the run reached `max_steps` or one of its own stop rules."""
        run = self.folder / trial
        try:
            status = json.loads((run / "run_logs" / "training_status.json").read_bytes()).get(self.behavior, {})
            settings = stored_behavior(run / safe_name(self.behavior))
            return "stop_reason" in status or status["final_checkpoint"]["steps"] >= settings["max_steps"]
        except (OSError, ValueError, KeyError):
            return False

    def stop_file(self, trial: str) -> Path:
        """Return the file whose presence tells the trial to stop early. It outlasts an interruption."""
        return self.folder / f"{trial}.stop"


class Trial(tune.Trainable):
    """Trains in one child process, and then scores the model in another, unless the run's own score can be used."""

    def setup(self, config: dict[str, Any], plan: Plan) -> None:
        """Prepare the trial when Tune creates it. Training starts at the first `step`."""
        self._plan, self._log = plan, plan.folder / f"{self.trial_name}.log"
        self._process: subprocess.Popen | None = None
        self._watchdog = Watchdog()
        self._point, self._waiting, self._bytes_read = Point(), list[Point](), 0
        self._is_trained = False

    def step(self) -> dict[str, Any]:
        """Report the newest point. This never waits long, as Tune can interrupt a trial only between steps."""
        score = None
        if self._is_trained:
            score = self._played_score()
        elif self._follow_training():
            self._is_trained, self._process = True, None
            score = self._known_score()
        return {**self._point._asdict(), SCORE: math.nan if score is None else score, "done": score is not None}

    def _poll(self, command: list[str], seconds: float = _POLL_SECONDS) -> int | None:
        """Start the command unless it runs already, and return its exit code once it has one."""
        if self._process is None:
            with self._log.open("ab") as output:
                self._process = subprocess.Popen(
                    command,
                    cwd=self._plan.cwd,
                    env={"WANDB_RUN_GROUP": self._plan.folder.name, **os.environ, "PYTHONUTF8": "1"},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    # If Ctrl+C reached the child, it would exit with code 0 and be taken for finished.
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
            self._watchdog.watch(self._process.pid)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.poll()

    def _training_command(self) -> list[str]:
        (folder, _, env, flags, *_), name = self._plan, self.trial_name
        where = ["--results-dir", str(folder), "--run-id", name, "--base-port", str(free_port_range(_PORTS))]
        arguments = [str(folder / f"{name}.yaml"), "--env", env, *where, *["--resume"] * (folder / name).is_dir()]
        return [*training_command(), *arguments, *flags]

    def _follow_training(self) -> bool:
        """Move on to the curve's next point, and tell whether training is over."""
        plan, name = self._plan, self.trial_name
        # A run that has finished training is left to complete its play-off.
        if plan.stop_file(name).exists() and not plan.has_finished(name):
            self._end_process()
            self._point = plan.curve(name)[-1]
            return True
        code = self._poll([] if self._process else self._training_command(), 0 if self._waiting else _POLL_SECONDS)
        if (size := sum(path.stat().st_size for path in plan.event_files(name))) != self._bytes_read:
            self._bytes_read = size
            self._waiting = [point for point in plan.curve(name) if point.step > self._point.step]
        if self._waiting:
            self._point = self._waiting.pop(0)
        is_over = code is not None and not self._waiting
        if is_over and (code or not self._point.step):
            why = f"It ended with code {code}." if code else f"It never wrote {plan.metric}."
            with self._log.open("a", encoding="utf-8") as output:
                print(f"[ERROR] This trial failed. {why}", file=output)
            raise RuntimeError(why)
        return is_over

    def _known_score(self) -> float | None:
        """Return the trial's score if it is known from training, or None if the model has to be played."""
        plan, name = self._plan, self.trial_name
        if plan.scoring_command is None:
            return plan.final_metric(name)
        record = read_record(plan.folder / name / safe_name(plan.behavior)) if plan.playoffs_compare else None
        return record.model["score"] if record and record.model else None

    def _played_score(self) -> float | None:
        """Play the model and return its score: None while it is still playing, and NaN if it cannot be played."""
        plan, result = self._plan, self._plan.folder / f"{self.trial_name}.score"
        assert plan.scoring_command is not None
        code = self._poll([*plan.scoring_command, str(plan.folder / self.trial_name), str(result)])
        if code is None:
            return None
        return math.nan if code else json.loads(result.read_bytes())

    def _end_process(self) -> None:
        """Ask the child process to stop, give it time to save, and then kill it."""
        if self._process is not None:
            self._process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM))
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
            self._process.kill()

    def cleanup(self) -> None:
        """Stop the child process when Tune ends or interrupts the trial."""
        self._end_process()
        self._watchdog.close()
