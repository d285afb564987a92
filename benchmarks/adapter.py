"""The docs' stable-baselines3 listing, run as it stands but for its seed, and then scored on new episodes.

uv run python benchmarks/adapter.py [--seeds 1 2 3]
"""

import argparse
import contextlib
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from harness import hardware

import unity_bridge

PAGE = (Path(__file__).parents[1] / "docs" / "reference" / "python.md").read_text("utf-8")
LISTING = next(block for block in PAGE.split("```") if "stable_baselines3" in block).removeprefix("python")
AGENTS = 100


def score(model: Any) -> float:
    """Return the mean reward of each agent's first episode, played with the most likely actions."""
    with contextlib.closing(unity_bridge.envs.to_gymnasium("mock:3DBall", env_args=["--agents", AGENTS])) as env:
        observations, returns, is_over = env.reset(seed=1000)[0], np.zeros(AGENTS), np.zeros(AGENTS, bool)
        while not is_over.all():
            actions = model.predict(observations, deterministic=True)[0]
            observations, rewards, terminated, truncated, _ = env.step(actions)
            returns, is_over = returns + rewards * ~is_over, is_over | terminated | truncated
    return float(returns.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    torch.set_num_threads(1)
    print(hardware())
    for seed in parser.parse_args().seeds:
        names: dict[str, Any] = {}
        start = time.perf_counter()
        exec(LISTING.replace("seed=1,", f"seed={seed},"), names)
        seconds = time.perf_counter() - start
        print(f"seed {seed}: {score(names['model']):.1f} after {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
