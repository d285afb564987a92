"""Train MAPPO and MASAC on Breach with each scheme, and print the share of episodes that are solved at the end.

uv run python benchmarks/teams.py --seeds 2 --jobs 2
"""

from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

from harness import curve, hardware, learn, sample, seeds_of, seeds_parser

SOLVED, LEVEL = "diagnostics/env/solved", 0.9
SCHEMES = ("ctde", "dtde", "ctce")


def _breach(trainer: str, scheme: str, seed: int, results: Path) -> float:
    """Return the share of episodes solved in the last window. `ctce` needs a fixed team, so its fallen agents stay."""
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


def main() -> None:
    parser = seeds_parser(__doc__, "teams", seeds=5)
    parser.add_argument("--schemes", nargs="+", choices=SCHEMES, default=SCHEMES)
    arguments = parser.parse_args()
    print(hardware())
    with ThreadPoolExecutor(arguments.jobs) as pool:
        schemes(seeds_of(arguments), arguments.results, pool, arguments.schemes)


if __name__ == "__main__":
    main()
