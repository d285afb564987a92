"""GAIL on mock:Basic, from a demonstration that goes to the small goal although the large one pays more.

    uv run python benchmarks/imitation.py [--seeds 5] [--jobs 2]

The small goal's episode is worth 0.07, and the large one's 0.93.
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from harness import evaluate, hardware, learn, sample

from unity_bridge.common.files import write_atomically
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec, SensorSpec
from unity_bridge.export.exporter import export_onnx
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.heads import GaussianHead
from unity_bridge.networks.settings import NetworkSettings


def record_going_left(demo: Path) -> None:
    spec = BehaviorSpec("Basic", (SensorSpec("Basic", (20,)),), ActionSpec(0, (3,)))
    actor, model = Actor(spec, NetworkSettings(), GaussianHead), demo.with_suffix(".onnx")
    actor.get_parameter("head.logits.bias").data = torch.tensor([0.0, 100.0, 0.0])
    write_atomically(model, export_onnx(actor))
    flags = ["--env", "mock:Basic", "--out", str(demo), "--force"]
    subprocess.run([sys.executable, "-m", "unity_bridge.cli", "record", str(model), *flags], check=True)


def trial(demo: Path, seed: int) -> str:
    config, run = sample("basic/gail"), demo.with_name(f"small-goal-{seed}")
    config["behaviors"]["Basic"]["reward_signals"]["gail"]["demo_path"] = str(demo.resolve())
    learn(config, "Basic", run, seed)
    report = evaluate(
        run / "Basic.onnx", "Basic", "--episodes", "200", "--seed", "1000", "--env-args", "--agents", "50"
    )
    return f"seed {seed}: reward {report['mean_reward']:.3f} in {report['mean_length']:.2f} decisions"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time; nothing here is timed")
    parser.add_argument("--results", type=Path, default=Path("results/imitation"))
    arguments = parser.parse_args()
    print(hardware(), flush=True)
    record_going_left(demo := arguments.results / "small-goal.demo")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for result in [pool.submit(trial, demo, seed) for seed in range(1, arguments.seeds + 1)]:
            print(result.result(), flush=True)


if __name__ == "__main__":
    main()
