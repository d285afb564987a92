"""How many steps and seconds a trainer needs to learn Unity's example games, on Unity's own configs.

    python benchmarks/games.py PushBlock:ppo PushBlock:bridge_ppo --seeds 2 --unity FOLDER
    python benchmarks/games.py                 # only prints the table

FOLDER holds ML-Agents' `config` folder as `configs`, and its trained models anywhere. A run changes the trainer's type,
and exports at the same steps whatever that is. `bridge_auto` gets only a tenth of `max_steps`, and none of the tuning.
 Each exported file is scored while the run is paused. Seconds count from
the command's start, without those pauses. A run ends at the game's highest level, at `max_steps`, or at the first
export after --minutes.

Each score is saved with its commit. A run that has ended is skipped, unless --again is given. One that was stopped, or
is given more --minutes, is resumed if its folder is still there, and is otherwise started again.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import yaml
from filelock import FileLock
from harness import EDITOR, hardware, learn_command, seeds_of, seeds_parser
from watching import TALLY, Watched, watching, whole_cycles

import unity_bridge

SAVED = Path(__file__).with_suffix(".json")
UNITY = Path("..", "shared", "data", "unity")
AGENTS, EPISODES = 32, 400  # Each agent plays one episode, and only a model that looks good in those plays them all.
PACE_SECONDS = 15
LONGEST_AUTO_ROLLOUT = 8192
CONFIG_OF = {"bridge_ppo": "ppo", "bridge_sac": "sac", "bridge_mappo": "poca"}
Result = dict[str, Any]
Curve = list[tuple[int, float, float]]  # Each point has a step, seconds and a score.


class Game(NamedTuple):
    export_steps: int
    levels: tuple[float, ...]  # These are Unity's benchmark score and 90% of its model's score, in rising order.
    trainer: str = "ppo"  # `bridge_auto` takes this trainer's config.
    score: Callable[[Any], float] = lambda report: report.mean_reward
    has_opponent: bool = False


def _share_won(report: Any) -> float:
    return report.wins / max(report.wins + report.losses, 1)


GAMES = {
    "PushBlock": Game(20_000, (4.5,)),
    "Hallway": Game(100_000, (0.7, 0.84)),
    "Pyramids": Game(100_000, (1.63, 1.75)),
    # Unity's benchmark score is 1, which its own model does not reach.
    "DungeonEscape": Game(100_000, (0.84,), "poca", lambda report: report.scene_stats.get("Escaped", 0)),
    "SoccerTwos": Game(100_000, (0.5,), "poca", _share_won, has_opponent=True),
}


def _only_the_task(unitys: dict[str, Any]) -> dict[str, Any]:
    """Return what `bridge_auto` is given: a tenth of the steps, and the bare keys for memory and self-play."""
    memory = {"network_settings": {"memory": {}}} if unitys["network_settings"].get("memory") else {}
    return {"max_steps": unitys["max_steps"] // 10, **memory, **({"self_play": {}} if "self_play" in unitys else {})}


def config_for(name: str, trainer: str, unity: Path) -> dict[str, Any]:
    stock = CONFIG_OF.get(trainer, GAMES[name].trainer) if trainer.startswith("bridge_") else trainer
    config = yaml.safe_load((unity / "configs" / stock / f"{name}.yaml").read_bytes())
    if trainer == "bridge_auto":
        config = {"behaviors": {name: _only_the_task(config["behaviors"][name])}}
    changes = {"trainer_type": trainer, "checkpoint_interval": GAMES[name].export_steps, "keep_checkpoints": 1000}
    config["behaviors"][name] |= changes
    return config


def score_of(model: Path, name: str, unity: Path, step: int) -> float:
    game = GAMES[name]
    opponent = next(unity.rglob(f"{name}.onnx")) if game.has_opponent else None
    for episodes in (AGENTS, EPISODES):
        player = {"seed": step + episodes, "env_args": ["--agents", str(AGENTS)]}
        report = unity_bridge.evaluate(model, f"mock:{name}", episodes, opponent=opponent, **player)
        if game.score(report) < 0.7 * game.levels[0]:
            break
    return game.score(report)


def exports(run: Path, name: str) -> dict[int, Path]:
    return {int(path.stem.rpartition("-")[2]): path for path in (run / name).glob("*-[0-9]*.onnx")}


def follow(watched: Watched, run: Path, name: str, unity: Path, minutes: float, curve: Curve) -> Iterator[None]:
    """Add each model that a run exports to `curve`, and yield after each, until the run has ended."""
    launched, pauses = watched.launched - (curve[-1][1] if curve else 0), list[tuple[float, float]]()

    def seconds_at(moment: float) -> float:
        return moment - launched - sum(end - start for start, end in pauses if start < moment)

    while not is_finished(curve, name, minutes):
        has_ended = watched.process.poll() is not None
        exported = exports(run, name)
        step = min((each for each in exported if not curve or each > curve[-1][0]), default=None)
        if step is None and has_ended:
            break
        time.sleep(0.5)  # A file that has just appeared may still be being written.
        if step is not None:
            seconds, start = seconds_at(exported[step].stat().st_mtime), time.time()
            with watched.paused():
                curve.append((step, round(seconds, 1), round(score_of(exported[step], name, unity, step), 3)))
            pauses.append((start, time.time()))
            print(run.name, *curve[-1], flush=True)
            yield
    if watched.process.poll():
        watched.fail()


def is_finished(curve: Curve, name: str, minutes: float) -> bool:
    return bool(curve) and (curve[-1][2] >= GAMES[name].levels[-1] or curve[-1][1] >= 60 * minutes)


def measure(name: str, trainer: str, seed: int, earlier: Result, arguments: argparse.Namespace) -> None:
    """Train and save the result as it grows, unless the earlier result needs no more."""
    config, run = config_for(name, trainer, arguments.unity), arguments.results / f"{name}-{trainer}-{seed}"
    curve, max_steps = earlier.get("curve", []), config["behaviors"][name]["max_steps"]
    if is_finished(curve, name, arguments.minutes) or (curve and curve[-1][0] >= max_steps):
        return
    # A model that was exported but never scored has lost its time, so such a run cannot go on.
    if not curve or max(exports(run, name), default=None) != curve[-1][0]:
        curve, earlier = [], {}
    flags, cpu_seconds = ["--timeout-wait", "600", *["--resume"] * bool(curve)], 0
    with watching(learn_command(config, name, run, seed, *flags), run) as watched:
        for _ in follow(watched, run, name, arguments.unity, arguments.minutes, curve):
            # On one core, CPU seconds that fall well short of the clock's show that something else was running.
            # A run that has ended reports none, so the last reading then stands.
            cpu_seconds = max(cpu_seconds, earlier.get("cpu_seconds", 0) + round(watched.cpu_seconds()))
            save(arguments.saved, {"run": [name, trainer, str(seed)], "cpu_seconds": cpu_seconds, "curve": curve})


def editors_pace(config: dict[str, Any], name: str, run: Path) -> float:
    """Return a trainer's steps per second, with a player that takes as long over each message as the Editor."""
    settings, sides = config["behaviors"][name], 2 if GAMES[name].has_opponent else 1  # Only one side's steps count.
    rollout = settings.get("hyperparameters", {}).get("buffer_size", LONGEST_AUTO_ROLLOUT)
    cycle = sides * (1000 if settings["trainer_type"].endswith("sac") else rollout)
    with watching(learn_command(config, name, run, 0, "--env-args", *EDITOR, *TALLY), run) as watched:
        while (speeds := whole_cycles(watched.tallies(), cycle, PACE_SECONDS)) is None:
            watched.wait(2)
    return round(speeds[0] / sides)


def load(saved: Path) -> list[Result]:
    return json.loads(saved.read_bytes()) if saved.exists() else []


def save(saved: Path, result: Result) -> None:
    git = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.run(git, cwd=SAVED.parent, capture_output=True, encoding="utf-8", check=True).stdout.strip()
    with FileLock(f"{saved}.lock"):
        results = [each for each in load(saved) if each["run"] != result["run"]]
        results.append({"commit": commit, "hardware": hardware(), **result})
        lines = ",\n".join(map(json.dumps, sorted(results, key=lambda each: each["run"])))
        saved.write_text(f"[\n{lines}\n]\n", encoding="utf-8")


def row(curves: list[Curve], level: float, pace: float | None) -> list[str]:
    """Return the steps, the seconds and the seconds at the Editor's pace in which each seed reached a level."""
    ends = [next((("", *each) for each in curve if each[2] >= level), ("more than ", *curve[-1])) for curve in curves]
    columns = [
        [f"{more}{round(step, -4) / 1000:,.0f}k" for more, step, _, _ in ends],
        [f"{more}{seconds:,.0f}" for more, _, seconds, _ in ends],
        # The pace is that of a run's start. Stock slows down as episodes shorten, so its seconds may be more.
        [f"{more}{max(step / pace, seconds):,.0f}" for more, step, seconds, _ in ends] if pace else [],
        [f"{statistics.fmean(max(each[2] for each in curve) for curve in curves):.2f}"],
    ]
    return ["; ".join(column) for column in columns]


def table(results: list[Result]) -> str:
    lines = ["| Game | Level | Trainer | Steps | Seconds | At the Editor's pace | Best score |", "|---" * 7 + "|"]
    for name, game in GAMES.items():
        for level in game.levels:
            for trainer in dict.fromkeys(each["run"][1] for each in results if each["run"][0] == name):
                own = [each for each in results if each["run"][:2] == [name, trainer]]
                pace = next((each["pace"] for each in own if "pace" in each), None)
                if curves := [each["curve"] for each in own if each.get("curve")]:
                    lines.append(f"| {' | '.join([name, str(level), f'`{trainer}`', *row(curves, level, pace)])} |")
    return "\n".join(lines)


def main() -> None:
    parser = seeds_parser(__doc__, "games", seeds=2)
    parser.add_argument("runs", nargs="*", metavar="GAME:TRAINER")
    parser.add_argument("--unity", type=Path, default=UNITY, metavar="FOLDER")
    parser.add_argument("--minutes", type=float, default=60, help="about the most that one run may take")
    parser.add_argument("--core", type=int, help="keep each run and its player on this one core")
    parser.add_argument("--saved", type=Path, default=SAVED)
    parser.add_argument("--again", action="store_true")
    arguments = parser.parse_args()
    if arguments.core is not None:
        psutil.Process().cpu_affinity([arguments.core])
    for name, trainer in (each.split(":") for each in arguments.runs):
        saved = {} if arguments.again else {tuple(each["run"]): each for each in load(arguments.saved)}
        for seed in seeds_of(arguments):
            measure(name, trainer, seed, saved.get((name, trainer, str(seed)), {}), arguments)
        if (name, trainer, "pace") not in saved:
            pace = editors_pace(config_for(name, trainer, arguments.unity), name, arguments.results / "pace")
            save(arguments.saved, {"run": [name, trainer, "pace"], "pace": pace})
    print(table(load(arguments.saved)))


if __name__ == "__main__":
    main()
