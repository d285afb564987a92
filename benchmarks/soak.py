"""Kill the trainer at random moments, and hold each resume to its promises.

    uv run python benchmarks/soak.py [--kills 200]

Four runs share the kills. On each loop, PPO goes through a curriculum, and SAC saves its replay; on the direct loop it
also plays itself. Checkpoints are so frequent that much of their time goes to saving. Most kills come at a random time
after the first summary; one in five comes during the start.
"""

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil
from harness import hardware, learn_command

from unity_bridge.checkpoints.files import read_checkpoint
from unity_bridge.export.unity_rules import check_model
from unity_bridge.metrics.event_files import event_files, read_rows

INTERVAL = 500
_SHARED = {
    "network_settings": {"hidden_units": 32},
    "max_steps": 10**9,
    "summary_freq": 50,
    "checkpoint_interval": INTERVAL,
}


def _lessons(count: int) -> dict[str, Any]:
    def criteria(number: int) -> dict[str, Any]:
        return {"measure": "progress", "behavior": "Scripted", "threshold": 2e-6 * (number + 1)}

    lessons = [{"name": str(n), "value": n, "completion_criteria": criteria(n)} for n in range(count)]
    return {"curriculum": [*lessons, {"name": "last", "value": count}]}


CONFIGS = {
    "ppo": {
        "behaviors": {
            "Scripted": {
                "trainer_type": "bridge_ppo",
                "hyperparameters": {"batch_size": 100, "buffer_size": 200},
                **_SHARED,
            }
        },
        "environment_parameters": {"pay": _lessons(300)},
    },
    "sac": {
        "behaviors": {
            "Scripted": {
                "trainer_type": "bridge_sac",
                "hyperparameters": {"steps_per_update": 50, "save_replay_buffer": True},
                "self_play": {"save_steps": 300},
                **_SHARED,
            }
        },
        "environment_parameters": {"teams": 2},
    },
}
_ALONE = {key: value for key, value in CONFIGS["sac"]["behaviors"]["Scripted"].items() if key != "self_play"}
RUNS = {
    "ppo-direct": CONFIGS["ppo"],
    "sac-direct": CONFIGS["sac"],
    "ppo-host": CONFIGS["ppo"],
    "sac-host": {"behaviors": {"Scripted": _ALONE}},
}


def _killed(command: list[str], loop: str, choose: random.Random) -> str:
    """Run the trainer, kill it, and return its output. Fail if it ends by itself, or if any process outlives it."""
    lines, under_way = [], threading.Event()
    with subprocess.Popen(
        [sys.executable, "-u", *command[1:]],
        env={**os.environ, "UNITY_BRIDGE_LOOP": loop},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as trainer:

        def listen() -> None:
            for line in trainer.stdout or ():
                lines.append(line)
                if "Step: " in line:
                    under_way.set()
            under_way.set()

        (listener := threading.Thread(target=listen)).start()
        if choose.random() < 0.2:
            under_way.wait(choose.uniform(1, 8))
        else:
            under_way.wait()
            time.sleep(choose.uniform(0, 2))
        assert trainer.poll() is None, "".join(lines)
        children = psutil.Process(trainer.pid).children(recursive=True)
        trainer.kill()
        listener.join()
    left = psutil.wait_procs(children, timeout=10)[1]
    assert not [each for each in left if each.status() != psutil.STATUS_ZOMBIE], f"outlived the trainer: {left}"
    return "".join(lines)


def soak(name: str, kills: int, results: Path) -> str:
    run, choose, saved, most_lost = results / name, random.Random(name), 0, 0
    lesson = 0
    shutil.rmtree(run, ignore_errors=True)
    run.mkdir(parents=True)
    for _ in range(kills):
        command = [part for part in learn_command(RUNS[name], "Scripted", run, 1, "--resume") if part != "--force"]
        output = _killed(command, name.split("-")[1], choose)
        assert not re.search("cannot be read|damaged|Traceback", output), output
        steps = [int(step) for step in re.findall(r"Step: (\d+)\.", output)]
        assert not steps or saved < steps[0] <= saved + _SHARED["summary_freq"], (
            f"it did not go on from {saved}:\n{output}"
        )
        if (latest := run / "Scripted" / "checkpoint.pt").exists():
            content = read_checkpoint(latest)
            assert content["step"] >= saved, "the checkpoint went back"
            told = [int(number) for number in re.findall(r"is in lesson '(\d+)'", output)]
            assert min(told, default=lesson) >= lesson, f"it fell back from lesson {lesson}:\n{output}"
            saved, lesson = content["step"], content["around"]["lessons"].get("pay", 0)
        if (model := run / "Scripted.onnx").exists():
            assert not check_model(model.read_bytes()).objections
        most_lost = max(most_lost, max(steps, default=0) - saved)
        assert most_lost <= INTERVAL, f"{most_lost} steps were lost"
        curves = _curves(run / "Scripted")
        for tag, points in curves.items():
            assert [step for step, _ in points] == sorted({step for step, _ in points}), f"{tag} doubles back"
    return (
        f"{name}: {kills} kills in {saved:,} steps and {lesson} lessons; at most {most_lost} steps were done again; "
        f"none of {len(curves)} curves doubles back"
    )


def _curves(folder: Path) -> dict[str, list[tuple[int, float]]]:
    """Return our curves and ML-Agents', in the order in which TensorBoard reads them."""
    curves: dict[str, list[tuple[int, float]]] = {}
    for path in (*event_files(folder), *event_files(folder / "canonical")):
        for row in read_rows(path)[1]:
            for tag, value in row.scalars.items():
                curves.setdefault(tag, []).append((row.step, value))
    return curves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--results", type=Path, default=Path("results/soak"))
    arguments = parser.parse_args()
    print(hardware(), flush=True)
    with ThreadPoolExecutor(2) as pool:
        for run in [pool.submit(soak, name, arguments.kills // len(RUNS), arguments.results) for name in RUNS]:
            print(run.result(), flush=True)


if __name__ == "__main__":
    main()
