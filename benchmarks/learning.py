"""Train sample configs on their mock scenes over several seeds, and play the model that each run names, and its last.

    uv run python benchmarks/learning.py 3dball/ppo cartpole/ppo --seeds 5

A seed succeeds if the named model, played as Unity does by default, reaches the scene's target.
"""

import argparse
import re
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import curve, evaluate, first_reaching, hardware, learn, sample, seeds_of, seeds_parser

from unity_bridge.metrics import schema

A3C_PLAYERS = 2
# The reward that counts as solved, and the episodes over which the model is played.
TARGETS = {
    "3dball": (95, 50),
    "3dballhard": (90, 50),
    "basic": (0.92, 200),
    "cartpole": (475, 50),
    "gridworld": (0.8, 500),
    "recall": (0.95, 1000),
    "workshop": (0.9, 500),
    "auction": (0.9, 1000),
    "maze": (0.9, 200),
    "harbor": (0.9, 500),
}


def _listed(values: list[float | None], show: str) -> str:
    return ", ".join("never" if value is None else show.format(value) for value in values)


def _trial(config: dict[str, Any], scene: str, run: Path, seed: int, plain: bool) -> dict[str, dict[str, Any]]:
    """Train one seed. Return, by behaviour, `eval`'s reports of the named and the last model, and the printed score."""
    is_a3c = any(settings["trainer_type"] == "bridge_a3c" for settings in config["behaviors"].values())
    learn(config | {"bridge": {"wandb": False}}, scene, run, seed, "--num-envs", str(A3C_PLAYERS if is_a3c else 1))
    flags = () if plain else ("--episodes", str(TARGETS[scene][1]), "--seed", "1000", "--env-args", "--agents", "50")
    output, found = run.with_name(f"{run.name}.log").read_text("utf-8"), {}
    for name in config["behaviors"]:
        models = {"named": run / f"{name}-best.onnx", "last": run / f"{name}.onnx"}
        reports = {each["model"]: each for each in evaluate(list(models.values()), scene, "--behavior", name, *flags)}
        printed = re.search(rf"{re.escape(name)}-best\.onnx\. It scored (\S+)", output)
        found[name] = {kind: reports[str(path)] for kind, path in models.items()}
        found[name]["printed"] = printed and float(printed[1])
    return found


def _is_within(printed: float | None, report: dict[str, Any]) -> bool:
    """Tell whether the printed score lies in the report's interval, to the four digits that a run prints."""
    low, high = (float(f"{each:.4g}") for each in report["interval"])
    return printed is not None and low <= printed <= high


def rows(name: str, arguments: argparse.Namespace, pool: Executor) -> Iterator[str]:
    """Start all of this config's runs, and return its rows of the table, which wait for those runs."""
    scene = name.split("/")[0]
    target = arguments.target or TARGETS[scene][0]
    config = sample(name)
    for settings in config["behaviors"].values():
        for key in arguments.without:
            settings.pop(key, None)
            settings["network_settings"].pop(key, None)
        settings["threaded"] = arguments.threaded
        if arguments.demo:
            settings["reward_signals"]["gail"]["demo_path"] = str(arguments.demo.resolve())
        settings["max_steps"] = arguments.max_steps or settings["max_steps"]
    label = name + "".join(f" without {key}" for key in arguments.without)
    label += f" on {arguments.demo.name}" if arguments.demo else ""
    label += f", {arguments.max_steps} steps" if arguments.max_steps else ""
    label += ", threaded" * arguments.threaded
    seeds = seeds_of(arguments)
    runs = [arguments.results / f"{re.sub(r'[^a-z0-9]+', '-', label)}-{seed}" for seed in seeds]
    trials = [
        pool.submit(_trial, config, scene, run, seed, arguments.plain_eval)
        for run, seed in zip(runs, seeds, strict=True)
    ]

    def row(behavior: str) -> str:
        played = [trial.result()[behavior] for trial in trials]
        firsts = [first_reaching(curve(run / behavior, schema.ROLLOUT_EPISODE_REWARD), target) for run in runs]
        cells = (
            label + (f" ({behavior})" if len(config["behaviors"]) > 1 else ""),
            f"{target:g}",
            f"{sum(each['named']['mean_reward'] >= target for each in played)} of {len(runs)}",
            *(_listed([each[kind]["mean_reward"] for each in played], "{:.3g}") for kind in ("named", "last")),
            f"{sum(_is_within(each['printed'], each['named']) for each in played)} of {len(runs)}",
            _listed([first and first.step / 1000 for first in firsts], "{:.0f}k"),
        )
        return f"| {' | '.join(cells)} |"

    return map(row, config["behaviors"])


def main() -> None:
    parser = seeds_parser(__doc__, "learning", seeds=5)
    parser.add_argument("configs", nargs="+", metavar="SCENE/AGENT[:KEY=VALUE,...]")
    parser.add_argument("--without", nargs="+", default=[], metavar="KEY", help="drop keys such as memory")
    parser.add_argument("--target", type=float, help="instead of the scene's own")
    parser.add_argument("--max-steps", type=int, help="instead of the config's own")
    parser.add_argument("--demo", type=Path, help="instead of the config's own")
    parser.add_argument("--threaded", action="store_true", help="learn while the players go on")
    parser.add_argument("--plain-eval", action="store_true", help="play with unity-bridge eval's own defaults")
    arguments = parser.parse_args()
    print(f"{hardware()}; runs at a time: {arguments.jobs}")
    print("| Config | Target | Solved | Named model | Last model | Printed score holds | Training reached it |")
    print("|---|---|---|---|---|---|---|")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for table in [rows(name, arguments, pool) for name in arguments.configs]:
            print(*table, sep="\n", flush=True)


if __name__ == "__main__":
    main()
