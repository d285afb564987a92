"""Collectors on a local Ray against players without it. Run it alone.

uv run python benchmarks/cluster.py scaling    # a slow scene: one collector, four, and --num-envs 4
uv run python benchmarks/cluster.py learning   # PPO and SAC through four collectors, and the learner's time per step
uv run python benchmarks/cluster.py traffic    # the bytes that a step takes on the network
"""

import argparse
import json
import pickle
import statistics
from pathlib import Path
from typing import Any

from harness import curve, evaluate, hardware, learn, sample

from unity_bridge.agents.registry import agent_types
from unity_bridge.cluster.remote_collector import RemoteCollector, Request
from unity_bridge.config.document import ConfigErrors, Node
from unity_bridge.config.run_config import bind_config
from unity_bridge.metrics import schema
from unity_bridge.wire.players import LaunchOptions

SLOW = ("--env-args", "--step-ms", "20")
ROUNDS = 2


def _config(agent: str, collectors: int, steps: int | None = None) -> dict[str, Any]:
    config = sample(f"3dball/{agent}")
    if steps:
        config["behaviors"]["3DBall"] |= {"max_steps": steps, "summary_freq": steps // 4}
        # It updates but does not learn: each fall costs a message, so a better policy would also be a faster one.
        config["behaviors"]["3DBall"]["hyperparameters"]["learning_rate"] = 1e-30
    return config | {"bridge": {"wandb": False, **({"cluster": {"collectors": collectors}} if collectors else {})}}


def _steps_per_second(run: Path) -> float:
    """Of the second half, by when every player has started."""
    _, half, *_, last = curve(run / "3DBall", schema.ROLLOUT_TOTAL_STEPS)
    return (last.step - half.step) / (last.seconds - half.seconds)


def scaling(results: Path) -> None:
    cases = {"1 collector": (1, 1, 6_144), "4 collectors": (4, 1, 24_576), "--num-envs 4": (0, 4, 24_576)}
    speeds: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(ROUNDS):
        for name, (collectors, players, steps) in cases.items():
            learn(
                _config("ppo", collectors, steps), "3DBall", results / "scaling", 1, "--num-envs", str(players), *SLOW
            )
            speeds[name].append(_steps_per_second(results / "scaling"))
            print(f"{name}: {speeds[name][-1]:.0f} steps/s", flush=True)
    one, four, plain = map(statistics.median, speeds.values())
    print(f"Four collectors make {four / one:.2f} times one's, and {four / plain:.0%} of --num-envs 4.")


def learning(results: Path) -> None:
    for agent in ("ppo", "sac"):
        learn(_config(agent, 4), "3DBall", results / agent, 1, *SLOW)
        played = evaluate(
            results / agent / "3DBall.onnx",
            "3DBall",
            "--episodes",
            "50",
            "--seed",
            "1000",
            "--env-args",
            "--agents",
            "50",
        )
        lag = statistics.fmean(point.value for point in curve(results / agent / "3DBall", schema.DIAG_POLICY_LAG))
        spent = json.loads((results / agent / "run_logs" / "timers.json").read_bytes())["seconds_by_activity"]
        steps = curve(results / agent / "3DBall", schema.ROLLOUT_TOTAL_STEPS)[-1].step
        costs = ", ".join(f"{name} {1e6 * spent[name] / steps:.0f} us" for name in ("updating", "receiving"))
        print(
            f"{agent}: reward {played['mean_reward']:.1f}; mean lag {lag:.2f}; the learner's time per step: {costs}",
            flush=True,
        )


def traffic(results: Path) -> None:
    for scene in ("3DBall", "GridWorld"):
        config = bind_config(Node.of(sample(f"{scene.lower()}/ppo")), ConfigErrors(scene), [])
        collector = RemoteCollector(LaunchOptions(scene, env=f"mock:{scene}"), config, agent_types(), b"")
        steps = size = 0
        while steps < 5000:
            response = collector.collect(Request({scene: 192}, {}, None))
            steps += sum(data.size for data in response.batch.transitions.values())
            size += len(pickle.dumps(response))
        collector.close()
        print(f"{scene}: {size / steps:,.0f} bytes per step", flush=True)


def main() -> None:
    parts = {"scaling": scaling, "learning": learning, "traffic": traffic}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--results", type=Path, default=Path("results/cluster"))
    arguments = parser.parse_args()
    print(hardware(), flush=True)
    parts[arguments.part](arguments.results)


if __name__ == "__main__":
    main()
