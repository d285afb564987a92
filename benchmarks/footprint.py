"""Peak memory of stock and bridge PPO, over all of a trainer's processes but its player, in whole short runs.

    uv run python benchmarks/footprint.py [--rounds 3]

What a stored camera observation costs is the rise in that peak from one large buffer to a larger one. Both must be
large, or the peak would come at another moment, such as the export.
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

from harness import hardware, learn_command, unitys_3dball_config, unitys_gridworld_config
from watching import watching

SMALL, LARGE = 8192, 16384
TRAINERS = ("ppo", "bridge_ppo")
CASES = [("3DBall", 12_000), ("GridWorld", 256), ("GridWorld", SMALL), ("GridWorld", LARGE)]


def config_for(scene: str, buffer_size: int, trainer: str) -> dict[str, Any]:
    """Return a config whose run lasts a little past its first update, or past several small ones."""
    config = (unitys_3dball_config if scene == "3DBall" else unitys_gridworld_config)(trainer, buffer_size + 1000)
    config["behaviors"][scene]["hyperparameters"] |= {"buffer_size": buffer_size, "num_epoch": 1}
    return config


def peak(config: dict[str, Any], run: Path, seed: int) -> float:
    (scene,), most = config["behaviors"], 0.0
    with watching(learn_command(config, scene, run, seed), run) as watched:
        while watched.process.poll() is None:
            most = max(most, watched.memory())
            time.sleep(0.05)
        if watched.process.returncode:
            watched.fail()
    return most


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--results", type=Path, default=Path("results/footprint"))
    arguments = parser.parse_args()
    print(f"{hardware()}\n| | Stock | Ours | Ours over stock |\n|---|---|---|---|")
    medians = {}
    for index, case in enumerate(CASES):
        peaks = [
            [peak(config_for(*case, each), arguments.results / f"{index}-{each}-{seed}", seed) for each in TRAINERS]
            for seed in range(1, arguments.rounds + 1)
        ]
        stock, ours = medians[case[1]] = [statistics.median(column) for column in zip(*peaks, strict=True)]
        print(
            f"| {case[0]}, buffer_size {case[1]:,}, MiB | {stock:,.0f} | {ours:,.0f} | {ours / stock:.2f} |", flush=True
        )
    stock, ours = (1024 * (b - a) / (LARGE - SMALL) for a, b in zip(medians[SMALL], medians[LARGE], strict=True))
    print(f"| Per stored camera decision, KiB | {stock:.1f} | {ours:.1f} | {ours / stock:.2f} |")


if __name__ == "__main__":
    main()
