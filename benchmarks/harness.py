"""Runs the real commands for the benchmarks, and reads what they leave behind."""

import argparse
import itertools
import json
import os
import platform
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import yaml

from unity_bridge.metrics.stored_runs import read_behavior, rows_with_seconds

CONFIGS = Path(__file__).parents[1] / "trainer_configs"
DEMO_SECTIONS = ("hyperparameters", "behavioral_cloning")
EDITOR = ("--step-ms", "4")  # The real Editor takes 4 to 6 ms over each message of 3DBall.
_PORTS = itertools.count(10_000 + os.getpid() % 10 * 1000, 10)  # Runs may overlap, and each may have several players.


class Point(NamedTuple):
    step: int
    seconds: float
    value: float


def unitys_3dball_config(trainer_type: str, max_steps: int, summary_freq: int = 12_000) -> dict[str, Any]:
    """Return the settings that Unity publishes for 3DBall, for `ppo`, `sac` or their bridge versions."""
    if trainer_type.endswith("sac"):
        hidden_units = 64
        hyperparameters = {
            "learning_rate_schedule": "constant",
            "buffer_size": 200_000,
            "buffer_init_steps": 0,
            "tau": 0.005,
            "steps_per_update": 10.0,
            "init_entcoef": 0.5,
        }
    else:
        hidden_units = 128
        hyperparameters = {
            "learning_rate_schedule": "linear",
            "buffer_size": 12_000,
            "beta": 0.001,
            "epsilon": 0.2,
            "lambd": 0.99,
            "num_epoch": 3,
        }
    settings = {
        "trainer_type": trainer_type,
        "hyperparameters": {"batch_size": 64, "learning_rate": 3e-4, **hyperparameters},
        "network_settings": {"normalize": True, "hidden_units": hidden_units, "num_layers": 2},
        "max_steps": max_steps,
        "time_horizon": 1000,
        "summary_freq": summary_freq,
    }
    return {"behaviors": {"3DBall": settings}}


def unitys_gridworld_config(trainer_type: str, max_steps: int, summary_freq: int = 20_000) -> dict[str, Any]:
    """Return Unity's settings for GridWorld. The goal is a plain input, since the two hypernetworks differ in size."""
    settings = {
        "trainer_type": trainer_type,
        "hyperparameters": {"batch_size": 32, "buffer_size": 256, "learning_rate": 3e-4, "beta": 0.005, "num_epoch": 3},
        "network_settings": {"hidden_units": 128, "num_layers": 1, "goal_conditioning_type": "none"},
        "reward_signals": {"extrinsic": {"gamma": 0.9}},
        "max_steps": max_steps,
        "time_horizon": 5,
        "summary_freq": summary_freq,
    }
    return {"behaviors": {"GridWorld": settings}}


def unitys_walker_config(trainer_type: str, max_steps: int, summary_freq: int = 30_000) -> dict[str, Any]:
    """Return Unity's settings for Walker. PPO has Crawler's 512 units, the widest network of Unity's scenes."""
    if trainer_type.endswith("sac"):
        hidden_units, hyperparameters = 256, {"batch_size": 1024, "buffer_size": 2_000_000, "steps_per_update": 30.0}
    else:
        hidden_units, hyperparameters = 512, {"batch_size": 2048, "buffer_size": 20_480, "num_epoch": 3}
    settings = {
        "trainer_type": trainer_type,
        "hyperparameters": hyperparameters,
        "network_settings": {"normalize": True, "hidden_units": hidden_units, "num_layers": 3},
        "reward_signals": {"extrinsic": {"gamma": 0.995}},
        "max_steps": max_steps,
        "time_horizon": 1000,
        "summary_freq": summary_freq,
    }
    return {"behaviors": {"Walker": settings}}


def unitys_hallway_config(trainer_type: str, max_steps: int, summary_freq: int = 10_000) -> dict[str, Any]:
    """Return Unity's settings for Hallway, which has rays and memory, for the mock's scene with rays."""
    memory = {"sequence_length": 64, "memory_size": 128}
    settings = {
        "trainer_type": trainer_type,
        "hyperparameters": {"batch_size": 128, "buffer_size": 1024, "beta": 0.03, "num_epoch": 3},
        "network_settings": {"hidden_units": 128, "num_layers": 2, "memory": memory},
        "max_steps": max_steps,
        "time_horizon": 64,
        "summary_freq": summary_freq,
    }
    return {"behaviors": {"Forage": settings}}


def share_own_tasks() -> None:
    """Let trainers and their players import the Gymnasium tasks in this folder."""
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parent)]))


def sample(name: str) -> dict[str, Any]:
    """Load a sample config. `3dball/adp:design=hdp,tau=1` is that sample with those hyperparameters changed."""
    name, _, changes = name.partition(":")
    path = CONFIGS / f"{name}.yaml"
    config = yaml.safe_load(path.read_bytes())
    for settings in config["behaviors"].values():
        for key, value in (change.split("=") for change in changes.split(",") if change):
            settings["hyperparameters"][key] = yaml.safe_load(value)
        sections = (settings.get("reward_signals", {}).get("gail"), *map(settings.get, DEMO_SECTIONS))
        for section in (each for each in sections if each and "demo_path" in each):
            # The config will be written to another folder.
            section["demo_path"] = str(path.parent / section["demo_path"])
    return config


def env_of(scene: str) -> str:
    return scene if scene.startswith("gym:") else f"mock:{scene}"


def seeds_parser(description: str | None, results: str, seeds: int) -> argparse.ArgumentParser:
    """Return a parser with the flags of every benchmark that trains over several seeds."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=seeds, help="how many, counting from --first-seed")
    parser.add_argument("--first-seed", type=int, default=1, help="tune on seeds other than those that are reported")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time; each needs a core, and its player some")
    parser.add_argument("--results", type=Path, default=Path("results", results))
    return parser


def seeds_of(arguments: argparse.Namespace) -> range:
    """Return the seeds that the flags of `seeds_parser` ask for."""
    return range(arguments.first_seed, arguments.first_seed + arguments.seeds)


def next_port() -> int:
    return next(_PORTS)


def learn_command(config: dict[str, Any], scene: str, run: Path, seed: int, *flags: str) -> list[str]:
    run.parent.mkdir(parents=True, exist_ok=True)
    path = run.with_name(f"{run.name}.yaml")
    path.write_text(yaml.safe_dump({"bridge": {"wandb": False, "playoff": False}, **config}), encoding="utf-8")
    where = ["--results-dir", str(run.parent), "--run-id", run.name, "--base-port", str(next_port())]
    where += [] if "--resume" in flags else ["--force"]
    return [
        sys.executable,
        "-m",
        "mlagents.trainers.learn",
        str(path),
        "--env",
        env_of(scene),
        "--seed",
        str(seed),
        *where,
        *flags,
    ]


def _output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env={**os.environ, "PYTHONUTF8": "1"})
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    return done.stdout


def learn(config: dict[str, Any], scene: str, run: Path, seed: int, *flags: str) -> float:
    """Train through the real command, and return its whole wall time in seconds."""
    start = time.perf_counter()
    output = _output_of(learn_command(config, scene, run, seed, *flags))
    run.with_name(f"{run.name}.log").write_text(output, encoding="utf-8")
    return time.perf_counter() - start


def evaluate(models: Path | list[Path], scene: str, *flags: str) -> Any:
    """Run `unity-bridge eval`, and return its report, or a list of reports for a list of models."""
    paths = map(str, models if isinstance(models, list) else [models])
    command = [sys.executable, "-m", "unity_bridge.cli", "eval", *paths, "--env", env_of(scene), "--json", *flags]
    return json.loads(_output_of(command))


def curve(behavior_folder: Path, tag: str) -> list[Point]:
    rows = rows_with_seconds(read_behavior(behavior_folder))
    return [Point(row.step, seconds, row.scalars[tag]) for row, seconds in rows if tag in row.scalars]


def first_reaching(points: list[Point], level: float) -> Point | None:
    return next((point for point in points if point.value >= level), None)


def hardware() -> str:
    return f"{platform.system()} {platform.machine()}, {psutil.cpu_count()} cores, Python {platform.python_version()}"
