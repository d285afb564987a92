"""Where the wall time of one of `speed.py`'s cases goes, in microseconds per twelve steps.

    uv run python benchmarks/where_time_goes.py [CASE] [--steps 72100]

A sampling profiler misses time spent waiting and slows the loop, so a few functions get a stopwatch instead.
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from harness import hardware, learn_command, share_own_tasks
from mlagents.trainers import learn
from speed import CASES, OURS, config_for

from unity_bridge.learning.learner import Learner
from unity_bridge.networks.capture.acting import CapturedActor
from unity_bridge.networks.capture.steps import CapturedStep
from unity_bridge.wire.codec import Connection
from unity_bridge.wire.server import polled

PARTS = {
    "The player and gRPC": [(polled.PolledServers, "receive"), (polled, "_reply")],
    "Gradient steps": [(CapturedStep, "__call__")],
    "The actor": [(CapturedActor, "act")],
    "Reading and writing messages": [(Connection, name) for name in ("read", "read_packed", "step")],
}
seconds: Counter[str] = Counter()
moments: dict[str, float] = {}


def time_as(part: str, owner: type, name: str) -> None:
    function = getattr(owner, name)

    def timed(*arguments: Any) -> Any:
        start, has_begun = time.perf_counter(), moments.keys() == {"begun"}
        result = function(*arguments)
        seconds[part] += (time.perf_counter() - start) * has_begun
        return result

    setattr(owner, name, timed)


def note_first_call(moment: str, owner: type, name: str) -> None:
    function = getattr(owner, name)

    def noted(*arguments: Any) -> Any:
        moments.setdefault(moment, time.perf_counter())
        return function(*arguments)

    setattr(owner, name, noted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", nargs="?", default="ppo", choices=[name for name in CASES if not CASES[name].threaded])
    parser.add_argument("--steps", type=int, default=72_100)
    parser.add_argument("--results", type=Path, default=Path("results/where-time-goes"))
    arguments = parser.parse_args()
    case = CASES[arguments.case]
    config = config_for(case, OURS)
    (settings,) = config["behaviors"].values()
    settings["max_steps"] = arguments.steps
    share_own_tasks()
    for part, functions in PARTS.items():
        for owner, name in functions:
            time_as(part, owner, name)
    for name, owner, function in (("begun", Learner, "learn"), ("ended", Learner, "close")):
        note_first_call(name, owner, function)
    sys.argv = learn_command(config, case.scene, arguments.results / "run", 1, "--env-args", *case.env_args)[2:]
    learn.main()
    seconds["All"] = moments["ended"] - moments["begun"]
    spent = {part: 12e6 * seconds[part] / arguments.steps for part in (*PARTS, "All")}
    spent["The rest"] = 2 * spent["All"] - sum(spent.values())
    print(
        hardware(), *(f"| {part} | {each:,.0f} | {each / spent['All']:.0%} |" for part, each in spent.items()), sep="\n"
    )


if __name__ == "__main__":
    main()
