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

from harness import hardware, learn_command
from mlagents.trainers import learn
from speed import CASES, OURS, config_for

from unity_bridge.networks.recording.decisions import RecordedActor
from unity_bridge.networks.recording.steps import RecordedStep
from unity_bridge.training.direct_loop import DirectLoop
from unity_bridge.training.learner import Learner
from unity_bridge.wire.codec import Conversation
from unity_bridge.wire.server import Call, Servers

PARTS = {
    "The player and gRPC": [(Servers, "receive"), (Call, "reply")],
    "Gradient steps": [(RecordedStep, "__call__")],
    "The actor": [(RecordedActor, "decide")],
    "Reading and writing messages": [(Conversation, name) for name in ("read", "read_packed", "step")],
    "All": [(DirectLoop, "_take_turn")],
}
seconds: Counter[str] = Counter()


def time_as(part: str, owner: type, name: str) -> None:
    function = getattr(owner, name)

    def timed(*arguments: Any) -> Any:
        start, has_begun = time.perf_counter(), "begun" in seconds
        result = function(*arguments)
        seconds[part] += (time.perf_counter() - start) * has_begun
        return result

    setattr(owner, name, timed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", nargs="?", default="ppo", choices=[name for name in CASES if not CASES[name].threaded])
    parser.add_argument("--steps", type=int, default=72_100)
    parser.add_argument("--results", type=Path, default=Path("results/where-time-goes"))
    arguments = parser.parse_args()
    case = CASES[arguments.case]
    config = config_for(case, OURS)
    config["behaviors"][case.scene]["max_steps"] = arguments.steps
    for part, functions in PARTS.items():
        for owner, name in functions:
            time_as(part, owner, name)
    time_as("begun", Learner, "learn")
    sys.argv = learn_command(config, case.scene, arguments.results / "run", 1, "--env-args", *case.env_args)[2:]
    learn.main()
    spent = {part: 12e6 * seconds[part] / arguments.steps for part in PARTS}
    spent["The rest"] = 2 * spent["All"] - sum(spent.values())
    print(
        hardware(), *(f"| {part} | {each:,.0f} | {each / spent['All']:.0%} |" for part, each in spent.items()), sep="\n"
    )


if __name__ == "__main__":
    main()
