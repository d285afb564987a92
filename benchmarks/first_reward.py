"""Seconds from the first step to a mean reward of 95 on 3DBall: each trainer, with Unity's settings and with ours.

    uv run python benchmarks/first_reward.py [--rounds 3]

So what the code gains can be told from what the settings gain.
"""

import argparse
import re
import statistics
import time
from pathlib import Path
from typing import Any

from harness import hardware, learn_command, sample, unitys_3dball_config
from watching import TALLY, watching

TARGET, SUMMARY_FREQ = 95, 3000


def config_for(trainer: str, settings: str) -> dict[str, Any]:
    config = sample("3dball/ppo") if settings == "ours" else unitys_3dball_config(trainer, 500_000)
    config["behaviors"]["3DBall"] |= {"trainer_type": trainer, "summary_freq": SUMMARY_FREQ}
    return config


def reach(config: dict[str, Any], run: Path, seed: int) -> tuple[float, int]:
    """The seconds and the steps that it took. The console is read ten times a second."""
    with watching(learn_command(config, "3DBall", run, seed, "--env-args", *TALLY), run) as watched:
        while True:
            for step, reward in re.findall(r"Step: (\d+)\..*?Mean Reward: (-?\d+\.\d+)\.", watched.console()):
                if float(reward) >= TARGET:
                    return time.time() - watched.first_step, int(step)
            watched.wait(0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--results", type=Path, default=Path("results/first-reward"))
    arguments = parser.parse_args()
    print(hardware())
    found: dict[tuple[str, str], list[tuple[float, int]]] = {
        (trainer, settings): [] for settings in ("Unity's", "ours") for trainer in ("ppo", "bridge_ppo")
    }
    for seed in range(1, arguments.rounds + 1):
        for index, (contender, reached) in enumerate(found.items()):
            reached.append(reach(config_for(*contender), arguments.results / f"{index}-{seed}", seed))
            print(f"seed {seed}, {', '.join(contender)}: {reached[-1][0]:.1f} s, {reached[-1][1]:,} steps", flush=True)
    medians = {contender: statistics.median(seconds for seconds, _ in each) for contender, each in found.items()}
    print("| Trainer | Settings | Steps | Seconds | Times sooner, by medians |\n|---|---|---|---|---|")
    for contender, reached in found.items():
        steps, seconds = ", ".join(f"{s // 1000}k" for _, s in reached), ", ".join(f"{s:.1f}" for s, _ in reached)
        sooner = next(iter(medians.values())) / medians[contender]
        print(f"| {' | '.join(contender)} | {steps} | {seconds} | {sooner:.1f} |")


if __name__ == "__main__":
    main()
