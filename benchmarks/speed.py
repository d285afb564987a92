"""Steps per second of each contender, in turn, on the same mock player with the same network and settings.

    uv run python benchmarks/speed.py [CASE ...] [--rounds 3] [--unity FOLDER]

The players' own tallies are the clock. A measurement spans whole cycles of collecting and updating, and leaves the
start-up out. The learning rate is next to 0: the work is the same, and so are the episodes' lengths, which decide how
many messages a step takes. A second table has the limit that each case's arithmetic sets.

The cases that are named after Unity's games read its configs from FOLDER, as `games.py` does.
"""

import argparse
import statistics
import sys
from pathlib import Path
from typing import Any, NamedTuple

import arithmetic
import games
import harness
import yaml
from harness import EDITOR, curve, hardware, learn_command, next_port, share_own_tasks
from watching import TALLY, watching, whole_cycles

from unity_bridge.metrics import schema

CONTENDERS = Path(__file__).parent / "contenders"
WALKER = "gym:walker_sized:Walker-v0"
CONFIGS = {
    "3DBall": harness.unitys_3dball_config,
    "GridWorld": harness.unitys_gridworld_config,
    "Forage": harness.unitys_hallway_config,
    WALKER: harness.unitys_walker_config,
}
OURS_FOR = {stock: ours for ours, stock in games.CONFIG_OF.items()}
STOCK, SB3, OURS, IN_TURNS, LIMIT = "stock", "sb3", "ours", "ours, in turns", "limit"


class Case(NamedTuple):
    contenders: tuple[str, ...] = (STOCK, IN_TURNS, OURS, LIMIT)
    trainer: str = "ppo"
    scene: str = "3DBall"
    cycle: int = 12_000  # This is the number of decisions from one update to the next, or a multiple of it.
    env_args: tuple[str, ...] = ()
    players: int = 1
    threaded: bool = False
    teams: int = 1  # Under self-play, only one team's decisions count as steps.


CASES = {
    "ppo": Case((STOCK, SB3, IN_TURNS, OURS, LIMIT)),
    "ppo-256": Case(env_args=("--agents", "256")),
    "sac": Case((STOCK, OURS), "sac", cycle=1200),
    "sac-threaded": Case((STOCK, OURS), "sac", cycle=1200, threaded=True),
    "editor": Case(env_args=EDITOR),
    "editor-4": Case(env_args=EDITOR, players=4),
    "editor-8": Case(env_args=EDITOR, players=8),
    "editor-Hallway": Case(scene="Hallway", cycle=1024, env_args=EDITOR),
    "editor-Pyramids": Case(scene="Pyramids", cycle=2048, env_args=EDITOR),
    "camera": Case(scene="GridWorld", cycle=1024),
    "walker": Case(scene=WALKER, cycle=20_480, env_args=("--agents", "10")),
    "walker-sac": Case(trainer="sac", scene=WALKER, cycle=3000, env_args=("--agents", "10")),
    "lstm": Case(scene="Forage", cycle=1024),
    "PushBlock": Case(scene="PushBlock", cycle=2048),
    "Hallway": Case(scene="Hallway", cycle=1024),
    "Pyramids": Case(scene="Pyramids", cycle=2048),
    "DungeonEscape": Case(trainer="poca", scene="DungeonEscape", cycle=10_240),
    "SoccerTwos": Case(trainer="poca", scene="SoccerTwos", cycle=20_480, teams=2),
}


class Measurement(NamedTuple):
    steps: float  # This is per second.
    messages: float
    start_up: float  # This is the time in seconds from the launch until every player has had ten answers.
    work: str  # This is read from the trainer's last summary.


def config_for(case: Case, contender: str, unity: Path = games.UNITY) -> dict[str, Any]:
    trainer = OURS_FOR[case.trainer] if contender in (OURS, IN_TURNS) else case.trainer
    is_game = case.scene in games.GAMES
    config = games.config_for(case.scene, trainer, unity) if is_game else CONFIGS[case.scene](trainer, max_steps=0)
    (settings,) = config["behaviors"].values()
    settings |= {"max_steps": 10**8, "checkpoint_interval": 500_000}
    settings["hyperparameters"]["learning_rate"] = 1e-9
    if case.threaded or contender == IN_TURNS:
        settings["threaded"] = contender != IN_TURNS
    return config


def command_for(case: Case, contender: str, config: dict[str, Any], run: Path, seed: int) -> list[str]:
    env_args = (*case.env_args, *TALLY)
    if contender not in (SB3, LIMIT):
        return learn_command(config, case.scene, run, seed, "--num-envs", str(case.players), "--env-args", *env_args)
    run.parent.mkdir(parents=True, exist_ok=True)
    run.with_suffix(".yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
    given = case.players if contender == LIMIT else run.with_suffix(".yaml")
    return [*map(str, (sys.executable, CONTENDERS / f"{contender}.py", case.scene, run, next_port(), given)), *env_args]


def measure(case: Case, contender: str, run: Path, seed: int, seconds: float, unity: Path) -> Measurement:
    config = config_for(case, contender, unity)
    with watching(command_for(case, contender, config, run, seed), run, case.players) as watched:
        while (speeds := whole_cycles(tallies := watched.tallies() / (1, 1, case.teams), case.cycle, seconds)) is None:
            watched.wait(2)
    (behavior,) = config["behaviors"]
    counts = curve(run / behavior, schema.TRAIN_UPDATES) if contender not in (SB3, LIMIT) else []
    work = f", {counts[-1].value:,.0f} gradient steps by step {counts[-1].step:,}" if counts else ""
    return Measurement(*speeds, tallies[0, 0] - watched.launched, work)


def table(results: dict[str, dict[str, list[Measurement]]]) -> str:
    lines = ["| Case | Contender | Steps/s | Ours over it | Messages/s | Start-up, s |", "|---|---|---|---|---|---|"]
    for name, contenders in results.items():
        ours = statistics.median(each.steps for each in contenders[OURS])
        for contender, measured in contenders.items():
            steps, messages, start_up, _ = zip(*measured, strict=True)
            cells = (
                f"{statistics.median(steps):,.0f} ({min(steps):,.0f} to {max(steps):,.0f})",
                "" if contender == OURS else f"{ours / statistics.median(steps):.2f}",
                f"{statistics.median(messages):,.0f}",
                f"{statistics.median(start_up):.1f}",
            )
            lines.append(f"| {name} | {contender} | {' | '.join(cells)} |")
    return "\n".join(lines)


def arithmetic_table(names: list[str], folder: Path, unity: Path) -> str:
    peak = arithmetic.peak_speed()
    lines = [f"| Case | Million operations per step | Steps/s at {peak / 1e9:.0f} GFLOPS |", "|---|---|---|"]
    for name, case in ((name, CASES[name]) for name in names if "editor" not in name and not CASES[name].threaded):
        run = folder / f"{name}-counted"
        each = arithmetic.operations_per_step(config_for(case, OURS, unity), case.scene, case.env_args, run)
        lines.append(f"| {name} | {each / 1e6:.3g} | {peak / each:,.0f} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=10, help="the least that a measurement spans")
    parser.add_argument("--without", nargs="+", default=[], choices=(STOCK, SB3, IN_TURNS, LIMIT))
    parser.add_argument("--results", type=Path, default=Path("results/speed"))
    parser.add_argument("--unity", type=Path, default=games.UNITY, metavar="FOLDER")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"{unknown.pop()} is none of {', '.join(CASES)}")
    share_own_tasks()
    print(hardware())
    results: dict[str, dict[str, list[Measurement]]] = {}
    for name in arguments.cases:
        results[name] = {each: [] for each in CASES[name].contenders if each not in arguments.without}
        for seed in range(1, arguments.rounds + 1):
            for index, (contender, measured) in enumerate(results[name].items()):
                run = arguments.results.resolve() / f"{name}-{index}-{seed}"
                measured.append(last := measure(CASES[name], contender, run, seed, arguments.seconds, arguments.unity))
                print(f"{name}, {contender}: {last.steps:,.0f} steps/s{last.work}", flush=True)
    print(table(results), flush=True)
    if LIMIT not in arguments.without:
        print(arithmetic_table(arguments.cases, arguments.results.resolve(), arguments.unity))


if __name__ == "__main__":
    main()
