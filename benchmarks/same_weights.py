"""Whether seeded one-player runs give the same weights, curves, files and ONNX models here as at another commit.

    python benchmarks/same_weights.py COMMIT [CASE ...]

For a change that must not alter what is learned. Exits with 1 if anything differs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from harness import learn_command, sample

from unity_bridge.metrics.stored_runs import read_behavior, rows_with_seconds

ROOT = Path(__file__).parents[1]
TIMED = ("_share", "per_second")
_CRITERIA = {"behavior": "3DBall", "measure": "reward", "threshold": 1, "min_lesson_length": 20, "require_reset": True}
_MASS = {"sampler_type": "uniform", "sampler_parameters": {"min_value": 0.5, "max_value": 2}}
_LESSONS = [{"name": "a", "value": 1, "completion_criteria": _CRITERIA}, {"name": "b", "value": _MASS}]
_SELF_PLAY = {"save_steps": 500, "team_change": 1500, "swap_steps": 300}
_UNHURRIED = {"bridge": {"playoff": {"min_seconds": 10_000}}}  # Then its counts end a play-off, and not the clock.
_FIXED_PACE = {"overrides": {"hyperparameters": {"steps_per_update": 16}}}

# By name: the sample config, the scene, changes to each behaviour, and further sections.
CASES: dict[str, tuple[str, str, dict[str, Any], dict[str, Any]]] = {
    "ppo": ("3dball/ppo", "3DBall", {}, {}),
    "sac": ("3dball/sac", "3DBall", {}, {}),
    "mappo": ("breach/mappo", "Breach", {}, {}),
    "masac": ("breach/masac", "Breach", {}, {}),
    "gail": ("basic/gail", "Basic", {}, {}),
    "two-behaviours": ("harbor/ppo", "Harbor", {}, {}),
    "self-play": ("scramble/mappo", "Scramble", {"self_play": _SELF_PLAY}, {}),
    "evaluation": (
        "cartpole/dqn",
        "CartPole",
        {},
        {"bridge": {"evaluation": True, "playoff": False, "stop": {"reward": 500}}},
    ),
    "curriculum": ("3dball/ppo", "3DBall", {}, {"environment_parameters": {"scale": {"curriculum": _LESSONS}}}),
    "auto": ("3dball/auto", "3DBall", _FIXED_PACE, {}),
    "host-loop": ("3dball/ppo", "3DBall", {}, {}),
    "camera": ("gridworld/ppo", "GridWorld", {}, {}),
    "memory": ("recall/ppo", "Recall", {}, {}),
    "play-off": ("basic/ppo", "Basic", {}, _UNHURRIED),
}


def outcome(code: Path, case: str, run: Path) -> dict[str, Any]:
    """Of a run with the package in `code`, which is stopped half way and resumed."""
    name, scene, changes, sections = CASES[case]
    for steps, flags in ((4000, ()), (8000, ("--resume",))):
        config = sample(name) | {"bridge": {"wandb": False, "playoff": False}} | sections
        for settings in config["behaviors"].values():
            settings |= {"max_steps": steps, "summary_freq": 1000, **changes}
        command = learn_command(config, scene, run, 1, *flags)
        environment = {**os.environ, "PYTHONPATH": str(code), "PYTHONUTF8": "1"}
        environment["UNITY_BRIDGE_LOOP"] = "host" if case == "host-loop" else "direct"
        done = subprocess.run(command, cwd=code, env=environment, capture_output=True, encoding="utf-8")
        if done.returncode:
            sys.exit(f"{case} failed in {code}:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    found: dict[str, Any] = {"files": sorted(path.relative_to(run).as_posix()[:60] for path in files_in(run))}
    found |= {path.name: path.read_bytes() for path in run.rglob("*.onnx")}
    for path in run.rglob("*.pt"):
        content = torch.load(path)
        for part in ("agent", "aids"):
            found[f"{part} of {path.parent.name}/{path.name}"] = {
                k: x.numpy().tobytes() for k, x in content[part].items()
            }
    for path in run.glob("*/checkpoint.pt"):
        found[f"{path.parent.name}'s curves"] = [
            (row.step, {tag: value for tag, value in row.scalars.items() if not tag.endswith(TIMED)})
            for row, _ in rows_with_seconds(read_behavior(path.parent))
        ]
    return found


def files_in(run: Path) -> list[Path]:
    """An event file's name has the time in it, so its folder stands for it."""
    return [path.parent if "tfevents" in path.name else path for path in run.rglob("*") if path.is_file()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: {', '.join(CASES)}")
    arguments, any_differs = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["git", "archive", "-o", folder / "old.zip", arguments.commit], cwd=ROOT, check=True)
        zipfile.ZipFile(folder / "old.zip").extractall(folder / "old")
        codes = (folder / "old", ROOT)
        for case in arguments.cases or CASES:
            with ThreadPoolExecutor(2) as pool:
                old, new = pool.map(outcome, codes, [case] * 2, [folder / f"runs-{n}" / case for n in range(2)])
            differing = [key for key in old | new if old.get(key) != new.get(key)]
            any_differs |= bool(differing)
            print(f"{case}: {'differs in ' + ', '.join(differing) if differing else 'the same'}", flush=True)
    sys.exit(any_differs)


if __name__ == "__main__":
    main()
