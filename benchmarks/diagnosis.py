"""False alarms and cost of the diagnosis.

    uv run python benchmarks/diagnosis.py [SAMPLE ...] [--jobs 2]

It trains each sample config for up to 500,000 steps, and prints the verdict, the findings, and the share of the run's
time that went to the diagnosis and the clips. Both are timed within the run, so the machine's noise touches them alike.
"""

import argparse
import functools
import logging
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from harness import CONFIGS, hardware, sample

import unity_bridge
from unity_bridge.mock.catalog import SCENES
from unity_bridge.report.review import review_runs
from unity_bridge.running.callbacks.clips import Clips
from unity_bridge.running.callbacks.diagnosis import Diagnosis
from unity_bridge.running.runner import Runner

ENVS = {scene.name.lower(): f"mock:{scene.name}" for scene in SCENES} | {
    "halfcheetah": "gym:HalfCheetah-v4",
    "hopper": "gym:Hopper-v4",
    "pendulum": "gym:Pendulum-v1",
}
_seconds = {"run": 0.0, "diagnosis": 0.0}


def _timed(method: Callable[..., Any], kind: str) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = method(*arguments)
        _seconds[kind] += time.perf_counter() - start
        return result

    return call


def _prepare() -> None:
    logging.getLogger("unity_bridge").setLevel(logging.ERROR)
    Runner.run = _timed(Runner.run, "run")
    for name in ("on_start", "on_batch", "on_summary", "conclude"):
        setattr(Diagnosis, name, _timed(getattr(Diagnosis, name), "diagnosis"))
    Clips.on_batch = _timed(Clips.on_batch, "diagnosis")


def trial(results: Path, seed: int, port: int, name: str) -> tuple[str, float, bool]:
    _seconds.update(run=0.0, diagnosis=0.0)
    config = sample(name)
    config["bridge"] = config.get("bridge", {}) | {"wandb": False, "playoff": False}
    for settings in config["behaviors"].values():
        settings["max_steps"] = min(settings["max_steps"], 500_000)
    where = {"results_dir": results, "run_id": name.replace("/", "-"), "force": True, "base_port": port}
    reviews = review_runs([unity_bridge.train(config, ENVS[name.partition("/")[0]], seed=seed, **where).folder])
    found = [finding for each in reviews for finding in each.record.findings]
    codes = ("; ".join(each.code for each in found if each.level == level) for level in ("warning", "note"))
    share = _seconds["diagnosis"] / _seconds["run"]
    cells = (name, "; ".join(each.verdict.kind for each in reviews), *codes, f"{_seconds['run']:.0f}", f"{share:.2%}")
    return f"| {' | '.join(cells)} |", share, any(each.level == "warning" for each in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("samples", nargs="*", metavar="SAMPLE", help="such as 3dball/ppo; default: all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--results", type=Path, default=Path("results/diagnosis"))
    arguments = parser.parse_args()
    names = arguments.samples or [f"{each.parent.name}/{each.stem}" for each in sorted(CONFIGS.glob("*/*.yaml"))]
    print(f"{hardware()}\n| Sample | Verdict | Warnings | Notes | Seconds | Diagnosis |\n" + "|---" * 6 + "|")
    shares, warned = [], 0
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn"), _prepare) as pool:
        one = functools.partial(trial, arguments.results, arguments.seed)
        for line, share, has_warning in pool.map(one, range(7000, 9000, 10), names):
            print(line, flush=True)
            shares.append(share)
            warned += has_warning
    shares.sort()
    print(f"{warned} of {len(names)} warned. Time: median {shares[len(shares) // 2]:.2%}, most {shares[-1]:.2%}.")


if __name__ == "__main__":
    main()
