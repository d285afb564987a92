"""One trial of a sweep: an ordinary `mlagents-learn`, whose curve is passed on to Ray Tune as it grows."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from ray import tune

from unity_bridge.common.files import safe_name, write_atomically
from unity_bridge.config.sweep import Sweep
from unity_bridge.metrics.event_files import event_files, read_rows
from unity_bridge.metrics.run_metrics import CANONICAL_FOLDER
from unity_bridge.wire.ports import free_port_range
from unity_bridge.wire.watchdog import Watchdog

SCORE, STEP = "score", "step"
_POLL_SECONDS = 1.0
_EXIT_SECONDS = 60.0
_PORTS = 64  # tried free for each trial's players; `--num-envs` beyond it take their chance


def config_text(sweep: Sweep, drawn: dict[str, Any]) -> str:
    return yaml.safe_dump(sweep.trial_config(drawn).plain(), sort_keys=False, allow_unicode=True)


def curve_of(run: Path, sweep: Sweep) -> list[tuple[int, float]]:
    folder = run / safe_name(sweep.behavior or "") / CANONICAL_FOLDER
    rows = [row for path in event_files(folder) for row in read_rows(path)[1]]
    return [(row.step, row.scalars[sweep.settings.metric]) for row in rows if sweep.settings.metric in row.scalars]


@contextlib.contextmanager
def _running(command: list[str], log: Path, cwd: Path, group: str) -> Iterator[subprocess.Popen]:
    """Leaving the block asks it to save and end. If this process is killed, so is it."""
    with log.open("ab") as output, contextlib.closing(Watchdog()) as watchdog:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env={
                **os.environ,
                "PYTHONUTF8": "1",
                "PYTHONUNBUFFERED": "1",
                "WANDB_RUN_GROUP": os.environ.get("WANDB_RUN_GROUP", group),
            },
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        watchdog.watch(process.pid)
        try:
            yield process
        finally:
            process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_SECONDS)
            process.kill()


def run_trial(drawn: dict[str, Any], sweep: Sweep, folder: Path, cwd: Path) -> None:
    name = tune.get_context().get_trial_name()
    run, config, log = folder / name, folder / f"{name}.yaml", folder / f"{name}.log"
    write_atomically(config, config_text(sweep, drawn))
    where = ["--results-dir", str(folder), "--run-id", name, "--base-port", str(free_port_range(_PORTS))]
    flags = ["--env", sweep.settings.env, *where, *["--resume"] * run.is_dir(), *(sweep.settings.flags or ())]
    reported = 0
    with _running(
        [sys.executable, "-m", "mlagents.trainers.learn", str(config), *flags], log, cwd, folder.name
    ) as process:
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
            code = process.poll()
            for step, value in curve_of(run, sweep):
                if step > reported:
                    reported = step
                    tune.report({SCORE: value, STEP: step})  # it raises SystemExit to stop a poor trial
            if code is not None:
                break
    if code or not reported:
        last = log.read_text("utf-8", "replace").strip().splitlines()[-1:]
        raise RuntimeError(f"exit code {code}: {' '.join(last)}" if code else f"it never wrote {sweep.settings.metric}")
