"""The share of training time that goes to metrics.

    uv run python benchmarks/metrics_cost.py

The share is timed inside one real run, around every function that records, reduces or writes a metric, with W&B on
(offline). Two runs, with and without metrics, would differ by far more noise than the share itself.
"""

import argparse
import functools
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import curve, hardware, learn_command, unitys_3dball_config

from unity_bridge.metrics import schema

_TIMED_RUN = "--timed-run"


class Stopwatch:
    def __init__(self) -> None:
        self.seconds, self._running = 0.0, False

    def timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self._running:
                return function(*args, **kwargs)
            self._running, start = True, time.perf_counter()
            try:
                return function(*args, **kwargs)
            finally:
                self._running = False
                self.seconds += time.perf_counter() - start

        return wrapper


def timed_run(arguments: list[str]) -> None:
    from mlagents.trainers import learn

    from unity_bridge.agents.ppo import PPO
    from unity_bridge.host.stock_stats import StockStats
    from unity_bridge.learning.learner import Learner
    from unity_bridge.learning.summaries import Summaries
    from unity_bridge.metrics import MetricsLogger
    from unity_bridge.running.callbacks.progress import Progress
    from unity_bridge.running.callbacks.stock_reports import StockReports

    watch = Stopwatch()
    for owner, names in {
        MetricsLogger: "log_value log_values log_dict peek reduce merge",
        Summaries: "record record_episodes",
        Learner: "_count _summarize",
        StockReports: "on_summary",
        StockStats: "on_add_stat write_stats",
        Progress: "on_turn",
        PPO: "measure_rollout",
    }.items():
        for name in names.split():
            setattr(owner, name, watch.timed(getattr(owner, name)))
    update = PPO.update

    def update_with_timed_measure(*args: Any) -> Any:
        result = update(*args)
        return result._replace(measure=watch.timed(result.measure))

    PPO.update = update_with_timed_measure
    learn.run_cli(learn.parse_command_line(arguments))
    print(watch.seconds)


def share(trainer: str, steps: int, results: Path) -> None:
    run = results / trainer
    command = learn_command({**unitys_3dball_config(trainer, steps), "bridge": {"wandb": True}}, "3DBall", run, 1)
    env = {**os.environ, "WANDB_MODE": "offline", "PYTHONUTF8": "1"}
    done = subprocess.run(
        [sys.executable, __file__, _TIMED_RUN, *command[3:]], capture_output=True, env=env, check=True
    )
    spent, whole = float(done.stdout.split()[-1]), curve(run / "3DBall", schema.TRAIN_UPDATES)[-1].seconds
    print(f"{trainer}: {spent:.2f} s of {whole:.1f} s, {spent / whole:.1%}", flush=True)


def main() -> None:
    if sys.argv[1:2] == [_TIMED_RUN]:
        return timed_run(sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--results", type=Path, default=Path("results/metrics"))
    arguments = parser.parse_args()
    print(hardware())
    share("bridge_ppo", 60_000, arguments.results)
    share("ppo", 24_000, arguments.results)


if __name__ == "__main__":
    main()
