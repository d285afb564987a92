"""What the mock's 3DBall costs, and whether stock PPO learns on it as it does in real Unity.

uv run python benchmarks/mock_player.py [--seeds 3]
"""

import argparse
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from harness import curve, first_reaching, hardware, learn_command, unitys_3dball_config
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto

from unity_bridge.metrics import schema
from unity_bridge.mock.academy import Academy
from unity_bridge.mock.catalog import find_scene
from unity_bridge.mock.packages import NEWEST, Package
from unity_bridge.mock.world import World

AGENTS, DECISIONS, TICKS_PER_DECISION = 12, 1000, 5


def milliseconds_per_decision() -> float:
    """All but gRPC's own work, under random actions: the expensive case, in which episodes keep ending."""
    random = np.random.default_rng(0)
    replies = []
    for _ in range(100):
        reply = UnityMessageProto(header={"status": 200})
        for action in random.normal(0, 1 / 3, (AGENTS, 2)):
            reply.unity_input.rl_input.agent_actions["3DBall?team=0"].value.add(continuous_actions=action)
        replies.append(reply.SerializeToString())
    world = World(0)

    def exchange(message: Any) -> Any:
        message.SerializeToString()
        return UnityMessageProto.FromString(replies[world.ticks // TICKS_PER_DECISION % len(replies)])

    academy = Academy(world, find_scene("3DBall").load()(world, AGENTS), exchange, Package.named(NEWEST))
    academy.tick()
    start = time.perf_counter()
    for _ in range(DECISIONS * TICKS_PER_DECISION):
        academy.tick()
    return (time.perf_counter() - start) / DECISIONS * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=1, help="stock runs of 180k steps; 0 for the cost alone")
    parser.add_argument("--results", type=Path, default=Path("results/mock"))
    arguments = parser.parse_args()
    print(hardware())
    costs = [milliseconds_per_decision() for _ in range(9)]
    print(
        f"{statistics.median(costs):.2f} ms per {AGENTS}-agent decision ({min(costs):.2f} to {max(costs):.2f})",
        flush=True,
    )
    for seed in range(1, arguments.seeds + 1):
        run = arguments.results / f"ppo-{seed}"
        # Unity's run is 500k steps long, and its schedules go by that. The answer is in long before.
        command = learn_command(unitys_3dball_config("ppo", 500_000), "3DBall", run, seed)
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, errors="replace") as trainer:
            for line in trainer.stdout or ():
                if "Step: 180000." in line:
                    time.sleep(1)  # the other stats writers come after the console's
                    for process in (*psutil.Process(trainer.pid).children(recursive=True), trainer):
                        process.kill()
        points = curve(run / "3DBall", schema.ROLLOUT_EPISODE_REWARD)
        first = first_reaching(points, 95)
        print(f"seed {seed}: {', '.join(f'{point.value:.1f}' for point in points if point.step % 12_000 == 0)}")
        print(f"  first at 95: {f'{first.step:,} steps' if first else 'never'}", flush=True)


if __name__ == "__main__":
    main()
