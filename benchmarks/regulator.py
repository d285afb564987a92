"""The adaptive critics against the Riccati equation, on mock:Regulator.

uv run python benchmarks/regulator.py [--seeds 3] [--jobs 2]
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import hardware, learn, sample

from unity_bridge.export import tensor_names
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.mock.scenes import regulator as plant

DESIGNS = ("adhdp", "hdp", "dhp", "gdhp", "addhp", "adgdhp")
STARTS = 2000


class Errors(NamedTuple):
    """Both as shares of the undiscounted optimum."""

    cost: float
    gain: float


def measure(model_path: Path) -> Errors:
    """Runs the exported model on the plant's equations. Its gain is the least-squares one over the starting states."""
    model, (best_gain, best_cost) = OnnxModel(model_path.read_bytes()), plant.riccati()

    def act(x: np.ndarray) -> np.ndarray:
        return model.run({tensor_names.observation(0): x.astype(np.float32)})[tensor_names.CONTINUOUS]

    x = starts = np.random.default_rng(1000).uniform(-plant.START, plant.START, (STARTS, 2))
    cost = 0.0
    for _ in range(plant.LENGTH):
        u = act(x)
        cost += (x @ plant.Q * x).sum() + (u @ plant.R * u).sum()
        x = x @ plant.A.T + u @ plant.B.T
    cost += (x @ best_cost * x).sum()  # the least that the rest of time would cost
    gain = -np.linalg.lstsq(starts, act(starts), rcond=None)[0].T
    return Errors(cost / (starts @ best_cost * starts).sum() - 1, float(np.abs(gain / best_gain - 1).max()))


def trial(design: str, seed: int, results: Path) -> Errors:
    config = sample("regulator/adhdp" if design == "adhdp" else f"regulator/adp:design={design}")
    learn(config, "Regulator", results / f"{design}-{seed}", seed)
    return measure(results / f"{design}-{seed}" / "Regulator.onnx")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=DESIGNS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time; nothing here is timed")
    parser.add_argument("--results", type=Path, default=Path("results/regulator"))
    arguments = parser.parse_args()
    print(f"{hardware()}\n| Design | Cost above the optimum | Largest error of a gain |\n|---|---|---|")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        seeds = range(1, arguments.seeds + 1)
        started = {
            name: [pool.submit(trial, name, seed, arguments.results) for seed in seeds] for name in arguments.designs
        }
        for name, trials in started.items():
            columns = zip(*(each.result() for each in trials), strict=True)
            print(f"| {name} | {' | '.join(', '.join(f'{x:.1%}' for x in column) for column in columns)} |", flush=True)


if __name__ == "__main__":
    main()
