"""Team training and self-play.

uv run python benchmarks/teams.py schemes     # each trainer and scheme on Breach
uv run python benchmarks/teams.py poca        # bridge_mappo against stock poca, in wall time; run it alone
uv run python benchmarks/teams.py replay      # prioritised team replay, wrapped ten times
uv run python benchmarks/teams.py self-play   # the final model against an early one, on Scramble
"""

import argparse
import functools
import statistics
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import curve, evaluate, first_reaching, hardware, learn, sample

from unity_bridge.metrics import schema

SOLVED, LEVEL = "diagnostics/env/solved", 0.9
SCHEMES = ("ctde", "dtde", "ctce")


def _breach(trainer: str, scheme: str, seed: int, results: Path) -> float:
    """The share of episodes solved in the last window. ctce needs a fixed team, so there the fallen agent stays."""
    config = sample(f"breach/{trainer}:scheme={scheme}") | {"environment_parameters": {"stay": int(scheme == "ctce")}}
    run = results / f"breach-{trainer}-{scheme}-{seed}"
    learn(config, "Breach", run, seed)
    return curve(run / "Breach", SOLVED)[-1].value


def schemes(seeds: range, results: Path, pool: Executor, chosen: Sequence[str]) -> None:
    cases = [(trainer, scheme) for scheme in chosen for trainer in ("mappo", "masac")]
    started = {case: [pool.submit(_breach, *case, seed, results) for seed in seeds] for case in cases}
    print("| Trainer | Scheme | Seeds solved | Share of episodes solved at the end |\n|---|---|---|---|")
    for (trainer, scheme), trials in started.items():
        shares = [trial.result() for trial in trials]
        listed = ", ".join(f"{share:.2f}" for share in shares)
        print(f"| {trainer} | {scheme} | {sum(s >= LEVEL for s in shares)} of {len(shares)} | {listed} |", flush=True)


def poca(seeds: range, results: Path, pool: Executor) -> None:
    """The same settings for both, in turn. The time runs from the first step."""
    times: dict[str, list[float]] = {"poca": [], "bridge_mappo": []}
    for seed in seeds:
        for trainer, seconds in times.items():
            config, run = sample("breach/mappo"), results / f"race-{trainer}-{seed}"
            config["behaviors"]["Breach"]["trainer_type"] = trainer
            del config["behaviors"]["Breach"]["hyperparameters"]["scheme"]
            whole = learn(config, "Breach", run, seed)
            points = curve(run / "Breach", SOLVED)
            first = first_reaching(points, LEVEL)
            reached = first or points[-1]
            seconds.append(reached.seconds)
            verdict = "solved" if first else f"not solved ({reached.value:.2f})"
            print(
                f"{trainer} {seed}: {verdict} at {reached.step} steps, {reached.seconds:.1f} s; in all {whole:.0f} s",
                flush=True,
            )
    print(f"Ratio of medians: {statistics.median(times['bridge_mappo']) / statistics.median(times['poca']):.2f}")


def _wrapped(scheme: str, sensors: int, results: Path) -> str:
    config: dict[str, Any] = sample(f"rockpaperscissors/masac:scheme={scheme}")
    settings = config["behaviors"]["RockPaperScissors"]
    settings["max_steps"] = 10 * 2 * settings["hyperparameters"]["buffer_size"]  # a team step is two decisions
    config["environment_parameters"]["sensors"] = sensors
    run = results / f"replay-{scheme}-{sensors}"
    learn(config, "RockPaperScissors", run, 1)
    tags = (schema.TRAIN_UPDATES, schema.DIAG_SKIPPED_UPDATES, schema.ROLLOUT_GROUP_REWARD)
    updates, skipped, reward = (
        points[-1].value if (points := curve(run / "RockPaperScissors", tag)) else 0 for tag in tags
    )
    return f"{scheme}, {sensors} sensors: {updates:.0f} updates, {skipped:.0f} skipped, group reward {reward:.2f}"


def replay(seeds: range, results: Path, pool: Executor, chosen: Sequence[str]) -> None:
    for trial in [pool.submit(_wrapped, scheme, sensors, results) for sensors in (1, 4) for scheme in chosen]:
        print(trial.result(), flush=True)


def _against_its_past(seed: int, results: Path) -> str:
    run = results / f"self-play-{seed}"
    learn(sample("scramble/mappo"), "Scramble", run, seed)
    # The oldest that `keep_checkpoints` has left.
    early = min((run / "Runner").glob("Runner-*.onnx"), key=lambda path: int(path.stem.split("-")[1]))
    games = evaluate(run / "Runner.onnx", "Scramble", "--opponent", str(early), "--episodes", "1000", "--seed", "1000")
    wins, draws, losses = (games[key] // 2 for key in ("wins", "draws", "losses"))  # two agents play each game
    elo = curve(run / "Runner", schema.DIAG_ELO)[-1].value
    return f"seed {seed}, against {early.name}: {wins}-{draws}-{losses}, {wins / (wins + losses):.0%}; Elo {elo:.0f}"


def self_play(seeds: range, results: Path, pool: Executor) -> None:
    for trial in [pool.submit(_against_its_past, seed, results) for seed in seeds]:
        print(trial.result(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["schemes", "poca", "replay", "self-play"])
    parser.add_argument("--schemes", nargs="+", choices=SCHEMES, default=SCHEMES)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, where nothing is timed")
    parser.add_argument("--results", type=Path, default=Path("results/teams"))
    arguments = parser.parse_args()
    by_scheme = {"schemes": schemes, "replay": replay}
    parts = {name: functools.partial(part, chosen=arguments.schemes) for name, part in by_scheme.items()}
    parts |= {"poca": poca, "self-play": self_play}
    print(hardware())
    with ThreadPoolExecutor(arguments.jobs) as pool:
        parts[arguments.part](range(1, arguments.seeds + 1), arguments.results, pool)


if __name__ == "__main__":
    main()
