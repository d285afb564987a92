"""Memory over a long run, and the cost of ten times the agents or the buffer.

uv run python benchmarks/scale.py memory [--steps 5000000]   # not timed; its two runs go side by side
uv run python benchmarks/scale.py growth                     # timed: run it alone
"""

import argparse
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil
from harness import curve, hardware, learn_command

from unity_bridge.metrics import schema

MARKS = 10


def _settings(agent: str, steps: int, buffer_size: int) -> dict[str, Any]:
    keys = (
        {"batch_size": 1024, "num_epoch": 1}
        if agent == "ppo"
        else {"steps_per_update": 500, "prioritized_replay": True}
    )
    return {
        "trainer_type": f"bridge_{agent}",
        "hyperparameters": {"buffer_size": buffer_size, **keys},
        "network_settings": {"hidden_units": 32, "normalize": True},
        "max_steps": steps,
        "summary_freq": steps // MARKS // 10,
        "checkpoint_interval": steps // MARKS,
    }


def _mebibytes(run: Path, scene: str, settings: dict[str, Any], agents: int) -> list[float]:
    """The trainer's resident memory in the middle of each tenth of the run."""
    command = learn_command({"behaviors": {scene: settings}}, scene, run, 1, "--env-args", "--agents", str(agents))
    sizes = []
    with subprocess.Popen([sys.executable, "-u", *command[1:]], stdout=subprocess.PIPE, errors="replace") as trainer:
        for line in trainer.stdout or ():
            if (step := re.search(r"Step: (\d+)\.", line)) and int(step[1]) // settings["summary_freq"] % 10 == 5:
                sizes.append(psutil.Process(trainer.pid).memory_info().rss / 2**20)
    if trainer.returncode:
        sys.exit(f"{' '.join(command)} failed.")
    return sizes


def memory(steps: int, results: Path) -> None:
    """Basic's agents get a new id each episode. Replay is full within the first tenth."""
    cases = [("3DBall", "ppo"), ("Basic", "dqn")]
    with ThreadPoolExecutor(len(cases)) as pool:
        runs = [
            pool.submit(_mebibytes, results / scene, scene, _settings(agent, steps, 10_240), 256)
            for scene, agent in cases
        ]
        for (scene, agent), run in zip(cases, runs, strict=True):
            print(f"{scene}, {agent}, MiB by tenths: {', '.join(f'{size:.1f}' for size in run.result())}", flush=True)


def growth(steps: int, results: Path) -> None:
    print("| Agent | Agents | buffer_size | Microseconds per step | MiB |\n|---|---|---|---|---|")
    for agent, small in (("ppo", 10_240), ("dqn", 30_000)):
        for agents, buffer_size in ((100, small), (1000, small), (100, 10 * small)):
            run = results / f"{agent}-{agents}-{buffer_size}"
            sizes = _mebibytes(run, "3DBall", _settings(agent, 330_000, buffer_size), agents)
            first, *_, last = curve(run / "3DBall", schema.ROLLOUT_TOTAL_STEPS)
            cost = 1e6 * (last.seconds - first.seconds) / (last.step - first.step)
            print(f"| {agent} | {agents} | {buffer_size:,} | {cost:.0f} | {max(sizes):.0f} |", flush=True)


def main() -> None:
    parts = {"memory": memory, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--steps", type=int, default=5_000_000, help="of each memory run")
    parser.add_argument("--results", type=Path, default=Path("results/scale"))
    arguments = parser.parse_args()
    print(hardware(), flush=True)
    parts[arguments.part](arguments.steps, arguments.results)


if __name__ == "__main__":
    main()
