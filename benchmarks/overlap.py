"""Whether PPO learns as much per step when it collects during its updates, as it does by default, as in turns.

    uv run python benchmarks/overlap.py [TASK ...] --seeds 6

Each run stops while its score is still rising, because any two runs look alike once a task is solved. Its last model is
scored on fresh episodes.
"""

import statistics
from pathlib import Path
from typing import Any

from harness import env_of, next_port, sample, seeds_of, seeds_parser, unitys_3dball_config

import unity_bridge

# Each task has its scene, its sample config, and the steps. 3DBall has Unity's config, whose rollouts are long.
TASKS = {
    "3DBall": ("3DBall", None, 84_000),
    "Kart": ("Kart", "kart/ppo", 40_000),
    "Forage": ("Forage", "forage/ppo", 30_000),
    "Recall": ("Recall", "recall/ppo", 5000),
    "Breach": ("Breach", "breach/mappo", 12_000),
    "Hopper": ("gym:Hopper-v4", "hopper/ppo", 50_000),
}
EPISODES = 128


def config_for(task: str, in_turns: bool) -> dict[str, Any]:
    _, name, steps = TASKS[task]
    config = sample(name) if name else unitys_3dball_config("bridge_ppo", steps)
    for settings in config["behaviors"].values():
        settings |= {"max_steps": steps, **({"threaded": False} if in_turns else {})}
    return config | {"bridge": {"playoff": False, "wandb": False}}


def score(task: str, in_turns: bool, seed: int, results: Path) -> float:
    env, config = env_of(TASKS[task][0]), config_for(task, in_turns)
    run = unity_bridge.train(config, env, results_dir=results, force=True, seed=seed, base_port=next_port())
    (name,) = config["behaviors"]
    report = unity_bridge.evaluate(run.folder / f"{name}.onnx", env, EPISODES, env_args=["--agents", "32"])
    return report.mean_reward + (report.mean_group_reward or 0)


def main() -> None:
    parser = seeds_parser(__doc__, "overlap", seeds=6)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), metavar="TASK", help=", ".join(TASKS))
    arguments = parser.parse_args()
    print("| Task | Steps | In turns | During updates |\n|---|---|---|---|")
    for task in arguments.tasks:
        cells = []
        for in_turns in (True, False):
            scores = [score(task, in_turns, seed, arguments.results) for seed in seeds_of(arguments)]
            cells.append(f"{statistics.fmean(scores):.3g} ± {statistics.stdev(scores) / len(scores) ** 0.5:.2g}")
        print(f"| {task} | {TASKS[task][2] // 1000}k | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
