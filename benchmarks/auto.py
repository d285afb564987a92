"""`bridge_auto` with nothing but `max_steps`, on tasks other than Unity's games, which `games.py` has.

    python benchmarks/auto.py pendulum cartpole --seeds 10
    python benchmarks/auto.py                  # only prints the table

The model that a run names as its best, and its last one, each play fresh episodes. Each result is saved with its commit
as it ends, and is then skipped unless --again is given.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from games import Result, load, save
from harness import evaluate, learn, next_port, seeds_of, seeds_parser

SAVED = Path(__file__).with_suffix(".json")
MOST_LISTED = 5  # With more seeds than this, the table gives only the worst score.


class Task(NamedTuple):
    scene: str
    steps: int
    target: float
    episodes: int
    more: dict[str, Any] | None = None  # These keys are set beside `max_steps`.


TASKS = {
    "3dball": Task("3DBall", 10_000, 95, 50),
    "3dballhard": Task("3DBallHard", 20_000, 90, 50),
    "basic": Task("Basic", 10_000, 0.92, 50),
    "cartpole": Task("CartPole", 20_000, 475, 50),
    "pendulum": Task("gym:Pendulum-v1", 15_000, -200, 100),
    "recall": Task("Recall", 15_000, 0.95, 500, {"network_settings": {"memory": {}}}),
    "workshop": Task("Workshop", 20_000, 0.9, 500),
    "forage": Task("Forage", 30_000, 0.9, 500),
    "kart": Task("Kart", 30_000, 4.5, 100),
    "maze": Task("Maze", 30_000, 0.9, 50),
    "breach": Task("Breach", 100_000, 0.9, 300),
    "gridworld": Task("GridWorld", 100_000, 0.8, 500),
    "halfcheetah": Task("gym:HalfCheetah-v4", 100_000, 7000, 20),
    "hopper": Task("gym:Hopper-v4", 100_000, 2000, 20),
    "humanoid": Task("gym:Humanoid-v4", 300_000, 2000, 20),
}


def measure(name: str, seed: int, results: Path, saved: Path) -> None:
    task, run = TASKS[name], results / f"{name}-{seed}"
    settings = {"trainer_type": "bridge_auto", "max_steps": task.steps, **(task.more or {})}
    seconds = learn({"default_settings": settings, "bridge": {"wandb": False}}, task.scene, run, seed)
    (best,) = run.glob("*-best.onnx")
    flags = ["--episodes", str(task.episodes), "--seed", "1000", "--base-port", str(next_port())]
    flags += ["--env-args", "--agents", str(min(task.episodes, 48))]
    # Each model gets a player of its own, because a reset leaves some state behind, such as a ball's spin.
    reports = [evaluate(each, task.scene, *flags) for each in (best, best.with_name(best.name.replace("-best", "")))]
    named, last = (round(each.get("scene_stats", {}).get("Solved", each["mean_reward"]), 3) for each in reports)
    print(name, seed, named, last, flush=True)
    save(saved, {"run": [name, str(seed)], "seconds": round(seconds), "named": named, "last": last})


def cell(scores: list[float], target: float) -> str:
    def short(score: float) -> str:
        return f"{score:,.0f}" if abs(score) >= 20 else f"{score:.2f}"

    if len(scores) <= MOST_LISTED:
        return "; ".join(map(short, scores))
    return f"{sum(each >= target for each in scores)} of {len(scores)} reach it; worst {short(min(scores))}"


def table(results: list[Result]) -> str:
    lines = ["| Task | Steps | Target | Best model | Last model |", "|---" * 5 + "|"]
    for name, task in TASKS.items():
        if own := [each for each in results if each["run"][0] == name]:
            models = " | ".join(cell([each[kind] for each in own], task.target) for kind in ("named", "last"))
            lines.append(f"| {task.scene.removeprefix('gym:')} | {task.steps // 1000}k | {task.target:,g} | {models} |")
    return "\n".join(lines)


def main() -> None:
    parser = seeds_parser(__doc__, "auto", seeds=3)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(TASKS))
    parser.add_argument("--saved", type=Path, default=SAVED)
    parser.add_argument("--again", action="store_true")
    arguments = parser.parse_args()
    done = [] if arguments.again else [each["run"] for each in load(arguments.saved)]
    runs = [(name, seed) for name in arguments.names for seed in seeds_of(arguments) if [name, str(seed)] not in done]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        list(pool.map(lambda run: measure(*run, arguments.results, arguments.saved), runs))
    print(table(load(arguments.saved)))


if __name__ == "__main__":
    main()
