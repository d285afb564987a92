"""Gymnasium's tasks, scored by the player's own count: against the stock trainers, and against published figures.

    uv run python benchmarks/outside.py stock --jobs 2
    uv run python benchmarks/outside.py published --jobs 2
    uv run python benchmarks/outside.py scaled --jobs 2
    uv run python benchmarks/outside.py defaults --jobs 2
    uv run python benchmarks/outside.py precision --jobs 2

`stock` gives both trainers one config, which differs in `trainer_type` alone. `published` trains the sample configs,
and `scaled` does so with the rewards multiplied. `defaults` sets nothing but the trainer and its steps.
`precision` trains a network of 3 x 512 in float32 and in bfloat16.
"""

import re
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from harness import evaluate, hardware, learn, sample, seeds_of, seeds_parser, share_own_tasks

TASKS = {
    "cartpole": "CartPole-v1",
    "pendulum": "Pendulum-v1",
    "hopper": "Hopper-v4",
    "halfcheetah": "HalfCheetah-v4",
    "humanoid": "Humanoid-v4",
    "widehumanoid": "wide_humanoid:WideHumanoid-v0",
}
STOCK_STEPS = {
    "cartpole/ppo": 40_000,
    "pendulum/ppo": 80_000,
    "hopper/ppo": 80_000,
    "humanoid/ppo": 40_000,
    "widehumanoid/ppo": 40_000,
    "cartpole/sac": 16_000,
    "pendulum/sac": 16_000,
    "hopper/sac": 24_000,
}
STOCK_SETTINGS = {
    "ppo": {"batch_size": 256, "buffer_size": 2048, "num_epoch": 5, "learning_rate": 1e-3, "beta": 1e-3},
    "sac": {"batch_size": 128, "steps_per_update": 4, "learning_rate": 1e-3, "init_entcoef": 0.5},
}
# These figures hold at the samples' own `max_steps`. They are from results/stateRL_cpusim/baseline/PPO.csv in
# Holiday-Robot/FlashSAC (Hopper), results/baseline/sac.csv in dojeon-ai/SimbaV2 (HalfCheetah), and benchmark.md in
# DLR-RM/rl-baselines3-zoo (Pendulum-v0 and CartPole-v1).
PUBLISHED = {
    "hopper/ppo": 726,
    "halfcheetah/sac": 6156,
    "pendulum/sac": -157,
    "pendulum/ddpg": None,
    "cartpole/ppo": 500,
    "cartpole/dqn": 500,
    **dict.fromkeys(f"cartpole/{agent}" for agent in ("a2c", "a3c", "vpg", "sac", "dsac")),
}
SCALES = (0.01, 1, 100)
SCALED = [
    *(f"cartpole/{agent}" for agent in ("ppo", "a2c", "a3c", "vpg", "dqn", "sac", "dsac")),
    *(f"pendulum/{agent}" for agent in ("sac", "ddpg", "adhdp", "adp")),
]
DEFAULT_STEPS = {"cartpole/a2c": 200_000, "cartpole/dqn": 60_000, "pendulum/ddpg": 20_000}
PLAYED = {"cartpole": 30, "pendulum": 100}  # The exported model plays this many episodes, or 20 on any other task.
_EPISODE = re.compile(r"^Episode: agent (\d+), step (\d+), length \d+, reward (\S+)$", re.MULTILINE)


class Episode(NamedTuple):
    agent: int
    step: int
    reward: float


def counted(log: Path) -> list[Episode]:
    return [Episode(int(a), int(s), float(r)) for a, s, r in _EPISODE.findall(log.read_text("utf-8"))]


def mean_of_first(episodes: list[Episode]) -> float:
    """Return the mean reward of each agent's first episode. Taking the first to end would favour short ones."""
    return statistics.fmean({each.agent: each.reward for each in reversed(episodes)}.values())


def trial(name: str, config: dict[str, Any], run: Path, seed: int, reward_scale: float = 1) -> dict[str, float]:
    """Train one seed, and return the rewards at the start, in the last tenth of training, and of the exported model.

    All are in the task's own units.
    """
    task, ((behavior, settings),) = name.split("/")[0], config["behaviors"].items()
    env, players = f"gym:{TASKS[task]}", 2 if settings["trainer_type"] == "bridge_a3c" else 1
    flags = ("--num-envs", str(players), "--env-args", "--reward-scale", str(reward_scale))
    seconds = learn(config, env, run, seed, *flags)
    episodes, log, count = counted(run / "run_logs" / "Player-0.log"), run / "played.log", str(PLAYED.get(task, 20))
    playing = ("--episodes", count, "--seed", "1000", "--env-args", "--agents", count, "-logFile", str(log))
    evaluate(run / f"{behavior}.onnx", env, *playing)
    return {
        "start": mean_of_first(episodes),
        "training": statistics.fmean(each.reward for each in episodes if each.step >= 0.9 * episodes[-1].step),
        "model": mean_of_first(counted(log)),
        "seconds": seconds,
    }


def behavior_of(task: str) -> str:
    return TASKS[task].split(":")[-1].split("-")[0]


def one_config_for_both(name: str, trainer_type: str) -> dict[str, Any]:
    task, agent = name.split("/")
    settings = {
        "trainer_type": trainer_type,
        "hyperparameters": STOCK_SETTINGS[agent],
        "network_settings": {"normalize": True, "hidden_units": 64 if task in PLAYED else 128, "num_layers": 2},
        "reward_signals": {"extrinsic": {"gamma": 0.95 if name == "pendulum/ppo" else 0.99}},
        "max_steps": STOCK_STEPS[name],
        "time_horizon": 64,
        "summary_freq": 10_000,
    }
    return {"behaviors": {behavior_of(task): settings}}


# This starts all seeds, and returns a function that waits for one of their figures.
Start = Callable[..., Callable[[str], list[float]]]


def _listed(values: list[float]) -> str:
    return f"**{statistics.fmean(values):,.0f}** ({'; '.join(f'{value:,.0f}' for value in values)})"


def against_stock(names: list[str], start: Start) -> None:
    print("| Task | Steps | At the start | Stock's model | Ours | Our gain over stock's | In training: stock, ours |")
    print("|---|---|---|---|---|---|---|")
    started = {
        name: [start(name, side, one_config_for_both(name, side)) for side in (agent, f"bridge_{agent}")]
        for name in names or STOCK_STEPS
        for agent in name.split("/")[1:]
    }
    for name, sides in started.items():
        first = statistics.fmean(sides[0]("start") + sides[1]("start"))
        stock, ours = (statistics.fmean(side("model")) - first for side in sides)
        models = " | ".join(_listed(side("model")) for side in sides)
        training = "; ".join(f"{statistics.fmean(side('training')):,.0f}" for side in sides)
        print(f"| {name} | {STOCK_STEPS[name] // 1000}k | {first:,.0f} | {models} | {ours / stock:.2f} | {training} |")


def by_precision(names: list[str], start: Start) -> None:
    print("| Task | Steps | float32 | bfloat16 |\n|---|---|---|---|")

    def wide(name: str, precision: str) -> dict[str, Any]:
        config = one_config_for_both(name, "bridge_ppo")
        (settings,) = config["behaviors"].values()
        settings["hyperparameters"] = {**settings["hyperparameters"], "learning_rate": 3e-4, "precision": precision}
        settings["network_settings"] |= {"hidden_units": 512, "num_layers": 3}
        return config

    started = {
        name: [start(name, precision, wide(name, precision)) for precision in ("float32", "bfloat16")]
        for name in names or ("hopper/ppo", "widehumanoid/ppo")
    }
    for name, sides in started.items():
        print(f"| {name} | {STOCK_STEPS[name] // 1000}k | {' | '.join(_listed(side('model')) for side in sides)} |")


def against_published(names: list[str], start: Start) -> None:
    print("| Config | Steps | Exported model | Last tenth of training | Published |\n|---|---|---|---|---|")
    for name, runs in [(name, start(name, "sample", sample(name))) for name in names or PUBLISHED]:
        (settings,) = sample(name)["behaviors"].values()
        published = "" if PUBLISHED.get(name) is None else f"{PUBLISHED[name]:,}"
        scores = f"{_listed(runs('model'))} | {statistics.fmean(runs('training')):,.0f}"
        print(f"| {name} | {settings['max_steps'] // 1000}k | {scores} | {published} |")


def with_scaled_rewards(names: list[str], start: Start) -> None:
    print(f"| Config | {' | '.join(f'Rewards times {scale:g}' for scale in SCALES)} |\n|---|---|---|---|")
    started = {
        name: [start(name, "sample" if scale == 1 else f"times-{scale:g}", sample(name), scale) for scale in SCALES]
        for name in names or SCALED
    }
    for name, columns in started.items():
        print(f"| {name} | {' | '.join(_listed(runs('model')) for runs in columns)} |")


def on_defaults(names: list[str], start: Start) -> None:
    print("| Task | Steps | Exported model |\n|---|---|---|")
    started = {}
    for name in names or DEFAULT_STEPS:
        task, agent = name.split("/")
        settings = {"trainer_type": f"bridge_{agent}", "max_steps": DEFAULT_STEPS[name]}
        started[name] = start(name, "defaults", {"behaviors": {behavior_of(task): settings}})
    for name, runs in started.items():
        print(f"| {name} | {DEFAULT_STEPS[name] // 1000}k | {_listed(runs('model'))} |")


def main() -> None:
    tables = {
        "stock": against_stock,
        "published": against_published,
        "scaled": with_scaled_rewards,
        "defaults": on_defaults,
        "precision": by_precision,
    }
    parser = seeds_parser(__doc__, "outside", seeds=3)
    parser.add_argument("table", choices=tables)
    parser.add_argument("names", nargs="*", metavar="TASK/AGENT", help="default: all of the table's")
    arguments = parser.parse_args()
    share_own_tasks()
    print(hardware())
    with ThreadPoolExecutor(arguments.jobs) as pool:

        def one(name: str, label: str, config: dict[str, Any], seed: int, *scale: float) -> dict[str, float]:
            run = arguments.results.resolve() / re.sub(r"[^\w.]+", "-", f"{name}-{label}-{seed}")
            return trial(name, config, run, seed, *scale)

        def start(name: str, label: str, config: dict[str, Any], *scale: float) -> Callable[[str], list[float]]:
            trials = [pool.submit(one, name, label, config, seed, *scale) for seed in seeds_of(arguments)]
            return lambda figure: [each.result()[figure] for each in trials]

        tables[arguments.table](arguments.names, start)


if __name__ == "__main__":
    main()
