"""What DSAC's own parts do: CAPS on 3DBall, and CVaR on the two arms.

uv run python benchmarks/dsac.py [--seeds 3] [--jobs 2]
"""

import argparse
import contextlib
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from harness import CONFIGS, curve, evaluate, hardware, learn

from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.policies import OnnxPolicy
from unity_bridge.experience import transitions
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.mock.launcher import write_launcher
from unity_bridge.wire.builds import find_build
from unity_bridge.wire.players import LaunchOptions, Players
from unity_bridge.wire.ports import any_free_port

DECISIONS = 12_000


def sample_with(scene: str, **changes: Any) -> dict[str, Any]:
    config = yaml.safe_load((CONFIGS / scene.lower() / "dsac.yaml").read_bytes())
    config["behaviors"][scene]["hyperparameters"].update(changes)
    return config


def action_change(model_path: Path) -> float:
    """The mean size of the change in the exported model's deterministic action from one decision to the next."""
    model, chunks = OnnxModel(model_path.read_bytes()), []
    with tempfile.TemporaryDirectory() as folder:
        launch = LaunchOptions(
            find_build(str(write_launcher("3DBall", Path(folder)))), base_port=any_free_port(), seed=1000
        )
        with contextlib.closing(Players(launch)) as players:
            collector = Collector(players, lambda spec, team: OnnxPolicy(model, spec, deterministic=True))
            while sum(chunk.size for chunk in chunks) < DECISIONS:
                chunks += collector.collect({}).transitions.values()
    data = transitions.join(chunks).in_episode_order()
    return float(np.abs(np.diff(data.action.continuous, axis=0))[data.followed()[:-1]].mean())


def caps(run: Path, seed: int, **changes: Any) -> str:
    learn(sample_with("3DBall", **changes), "3DBall", run, seed)
    flags = ("--deterministic", "--episodes", "50", "--seed", "1000", "--env-args", "--agents", "50")
    reward = evaluate(run / "3DBall.onnx", "3DBall", *flags)["mean_reward"]
    return f"action change {action_change(run / '3DBall.onnx'):.4f}, reward {reward:.1f}"


def arms(run: Path, seed: int, **changes: Any) -> str:
    learn(sample_with("Arms", **changes), "Arms", run, seed)
    return f"safe arm {curve(run / 'Arms', 'diagnostics/env/safe_arm')[-1].value:.0%} of the last window"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time; nothing here is timed")
    parser.add_argument("--results", type=Path, default=Path("results/dsac"))
    arguments = parser.parse_args()
    print(hardware())
    cases = {
        "caps-on": (caps, {}),
        "caps-off": (caps, {"caps_spatial": 0, "caps_temporal": 0}),
        "cvar": (arms, {}),
        "neutral": (arms, {"risk": "neutral"}),
    }
    with ThreadPoolExecutor(arguments.jobs) as pool:
        started = {
            f"{name}-{seed}": pool.submit(measure, arguments.results / f"{name}-{seed}", seed, **changes)
            for name, (measure, changes) in cases.items()
            for seed in range(1, arguments.seeds + 1)
        }
        for name, result in started.items():
            print(f"{name}: {result.result()}", flush=True)


if __name__ == "__main__":
    main()
