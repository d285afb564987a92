"""`bridge_auto` with nothing but `max_steps`.

    uv run python benchmarks/auto.py scores [NAME ...]
    uv run python benchmarks/auto.py sooner [3dball hopper halfcheetah]

`scores` plays the model that a run names, and its last one. `sooner` gives it and stock PPO a player as slow as the
Editor, and finds the first exported model that is good. `sooner` goes by the clock, so run nothing beside it.
"""

import argparse
import functools
import re
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from harness import CONFIGS, curve, env_of, hardware, learn, next_port, seeds_of, seeds_parser, unitys_3dball_config
from watching import TALLY

import unity_bridge
from unity_bridge.metrics import schema


class Task(NamedTuple):
    scene: str
    behavior: str
    steps: int
    target: float
    episodes: int
    more: dict[str, Any] | None = None  # These keys are set beside `max_steps`.


DEMO = {"hyperparameters": {"demo_path": str(CONFIGS / "maze" / "corridor.demo")}}
TASKS = {
    "3dball": Task("3DBall", "3DBall", 10_000, 95, 50),
    "3dballhard": Task("3DBallHard", "3DBallHard", 20_000, 90, 50),
    "basic": Task("Basic", "Basic", 10_000, 0.92, 50),
    "cartpole": Task("CartPole", "CartPole", 20_000, 475, 50),
    "pendulum": Task("gym:Pendulum-v1", "Pendulum", 15_000, -200, 100),
    "recall": Task("Recall", "Recall", 15_000, 0.95, 500, {"network_settings": {"memory": {}}}),
    "workshop": Task("Workshop", "Workshop", 20_000, 0.9, 500),
    "gridworld": Task("GridWorld", "GridWorld", 100_000, 0.8, 500),
    "maze": Task("Maze", "Maze", 20_000, 0.9, 50),
    "maze-demo": Task("Maze", "Maze", 20_000, 0.9, 50, DEMO),
    "halfcheetah": Task("gym:HalfCheetah-v4", "HalfCheetah", 100_000, 6000, 20),
    "hopper": Task("gym:Hopper-v4", "Hopper", 100_000, 2000, 20),
    "humanoid": Task("gym:Humanoid-v4", "Humanoid", 100_000, 1500, 20),
}
# Each has stock's steps, the steps between its exports, and the steps between ours.
RACES = {"3dball": (200_000, 6000, 1000), "hopper": (300_000, 300_000, 1000), "halfcheetah": (300_000, 300_000, 1000)}
RACE_STEPS = {"3dball": 10_000, "hopper": 20_000, "halfcheetah": 20_000}
# Unity's settings for Crawler and Walker, its scenes that are nearest to these tasks.
UNITYS_LOCOMOTION = {
    "trainer_type": "ppo",
    "hyperparameters": {"batch_size": 2048, "buffer_size": 20_480, "beta": 0.005, "lambd": 0.95, "num_epoch": 3},
    "network_settings": {"normalize": True, "hidden_units": 512, "num_layers": 3},
    "reward_signals": {"extrinsic": {"gamma": 0.995}},
    "time_horizon": 1000,
}


def score(model: Path, task: Task, deterministic: bool = False) -> float:
    players = {"env_args": ["--agents", str(min(task.episodes, 50))], "base_port": next_port(), "seed": 1000}
    env = env_of(task.scene)
    return unity_bridge.evaluate(model, env, episodes=task.episodes, deterministic=deterministic, **players).mean_reward


def config_of(task: Task, **keys: Any) -> dict[str, Any]:
    settings = {"trainer_type": "bridge_auto", "max_steps": task.steps, **(task.more or {}), **keys}
    return {"behaviors": {task.behavior: settings}}


def trial(task: Task, run: Path, seed: int) -> dict[str, float]:
    learn(config_of(task) | {"bridge": {"wandb": False}}, task.scene, run, seed)
    speed = re.findall(r"([\d,]+) steps/s; ", run.with_name(f"{run.name}.log").read_text("utf-8"))[-1]
    return {
        "named": score(run / f"{task.behavior}-best.onnx", task),
        "last": score(run / f"{task.behavior}.onnx", task),
        "speed": float(speed.replace(",", "")),
        "updates": curve(run / task.behavior, schema.TRAIN_UPDATES)[-1].value,
    }


def exports(config: dict[str, Any], task: Task, every: int, run: Path, seed: int) -> list[tuple[float, str]]:
    """Train, and return each exported model with the seconds from the player's first step until it was written."""
    config["behaviors"][task.behavior] |= {"checkpoint_interval": every, "keep_checkpoints": 1000}
    learn(config, task.scene, run, seed, "--env-args", "--step-ms", "4", *TALLY)
    start = float(re.findall(r"Tally: (\S+) s", (run / "run_logs" / "Player-0.log").read_text("utf-8"))[0])
    return sorted((each.stat().st_mtime - start, str(each)) for each in run.glob("*/*.onnx"))


def race(name: str, arguments: argparse.Namespace, seed: int) -> list[list]:
    """Train stock PPO and then `bridge_auto`, and return the exported models of each."""
    task, (steps, stocks_interval, our_interval) = TASKS[name], RACES[name]
    stock = {"behaviors": {task.behavior: UNITYS_LOCOMOTION | {"max_steps": steps}}}
    # Unity's rate falls over 500,000 steps, so a shorter run keeps it constant.
    if name == "3dball":
        stock = unitys_3dball_config("ppo", steps)
        stock["behaviors"]["3DBall"]["hyperparameters"]["learning_rate_schedule"] = "constant"
    sides = []
    for side, config, every in (
        ("stock", stock, stocks_interval),
        ("auto", config_of(task, max_steps=RACE_STEPS[name]), our_interval),
    ):
        run = arguments.results / f"sooner-{name}-{side}-{seed}"
        sides.append(exports(config, task, every, run, seed))
    return sides


def finish_times(name: str, sides: list[list]) -> list[tuple[float, float | None, float | None]]:
    """Return the score to reach, stock's seconds and ours: with sampled actions, and then with the most likely ones."""
    task = TASKS[name]

    def first_good(models: list, level: float, deterministic: bool) -> float | None:
        return next((at for at, path in models if score(Path(path), task, deterministic) >= level), None)

    found = []
    for deterministic in (False, True):
        end, last = sides[0][-1]
        level = task.target if name == "3dball" else score(Path(last), task, deterministic)
        stocks = first_good(sides[0], level, deterministic) if name == "3dball" else end
        found.append((level, stocks, first_good(sides[1], level, deterministic)))
    return found


def _listed(values: Any) -> str:
    return "; ".join("never" if x is None else f"{x:,.0f}" if abs(x) >= 20 else f"{x:.2g}" for x in values)


def scores(arguments: argparse.Namespace, seeds: range, pool: ThreadPoolExecutor) -> None:
    print("| Task | Steps | Target | Named model | Last model | Steps per update | Steps/s |\n" + "|---" * 7 + "|")

    def one(name: str, seed: int) -> dict[str, float]:
        return trial(TASKS[name], arguments.results / f"{name}-{seed}", seed)

    for name, started in [(name, [pool.submit(one, name, x) for x in seeds]) for name in arguments.names or TASKS]:
        task, runs = TASKS[name], [each.result() for each in started]
        models = " | ".join(_listed(each[kind] for each in runs) for kind in ("named", "last"))
        ratio = task.steps / statistics.median(each["updates"] for each in runs)
        speeds = _listed(each["speed"] for each in runs)
        print(f"| {name} | {task.steps // 1000}k | {task.target:,g} | {models} | {ratio:.1f} | {speeds} |", flush=True)


def sooner(arguments: argparse.Namespace, seeds: range, pool: ThreadPoolExecutor) -> None:
    print("| Task | Actions | Score to reach | Stock, s | Ours, s | Times sooner, by medians |\n" + "|---" * 6 + "|")
    # The timed runs come one at a time, and only the scoring shares the cores.
    races = {name: [race(name, arguments, seed) for seed in seeds] for name in arguments.names or RACES}
    for name, raced in races.items():
        by_seed = list(pool.map(functools.partial(finish_times, name), raced))
        for manner, runs in zip(("sampled", "most likely"), zip(*by_seed, strict=True), strict=True):
            levels, *sides = zip(*runs, strict=True)
            stocks, ours = (statistics.median(float("inf") if x is None else x for x in each) for each in sides)
            print(
                f"| {name} | {manner} | {' | '.join(map(_listed, (levels, *sides)))} | {stocks / ours:.1f} |",
                flush=True,
            )


def main() -> None:
    tables = {"scores": scores, "sooner": sooner}
    parser = seeds_parser(__doc__, "auto", seeds=3)
    parser.add_argument("table", choices=tables)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"default: all of the table's, out of {', '.join(TASKS)}"
    )
    arguments = parser.parse_intermixed_args()
    print(f"{hardware()}; runs at a time: {arguments.jobs}")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        tables[arguments.table](arguments, seeds_of(arguments), pool)


if __name__ == "__main__":
    main()
