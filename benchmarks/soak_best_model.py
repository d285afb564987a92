"""Disturb the end of a run again and again, and check that its -best.onnx never gets worse.

    uv run python benchmarks/soak_best_model.py [--runs 12] [--trials 9] [--jobs 2]

Each run trains PPO on 3DBall, and is then resumed for a few more updates in each further trial. One trial in four
has a learning rate that ruins the last model. Half have a slow player. Each meets one of the disturbances below.
Whenever -best.onnx changes, fresh episodes in another process score it. Exits with 1 if it ever got worse.
"""

import argparse
import contextlib
import itertools
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil
from harness import evaluate, hardware, learn_command, sample

FIRST_STEPS, FURTHER_STEPS = 6000, 3100
JUDGED_EPISODES = 400
TRAINING, PLAYOFF = "Step: ", "candidates play off"


def _players(trainer: psutil.Process) -> list[psutil.Process]:
    return [each for each in trainer.children(recursive=True) if "--mlagents-port" in each.cmdline()]


def _press_twice(trainer: psutil.Process) -> None:
    trainer.send_signal(signal.SIGINT)
    time.sleep(0.3)
    trainer.send_signal(signal.SIGINT)


# By name: the line of output after which it strikes, and what it does.
DISTURBANCES: dict[str, tuple[str, Callable[[psutil.Process], object]]] = {
    "none": (PLAYOFF, lambda trainer: None),
    "Ctrl+C in training": (TRAINING, lambda trainer: trainer.send_signal(signal.SIGINT)),
    "Ctrl+C twice in training": (TRAINING, _press_twice),
    "SIGTERM in training": (TRAINING, psutil.Process.terminate),
    "Ctrl+C in the play-off": (PLAYOFF, lambda trainer: trainer.send_signal(signal.SIGINT)),
    "SIGTERM in the play-off": (PLAYOFF, psutil.Process.terminate),
    "killed in the play-off": (PLAYOFF, psutil.Process.kill),
    "player crashes in the play-off": (PLAYOFF, lambda trainer: [each.kill() for each in _players(trainer)]),
    "player hangs in the play-off": (PLAYOFF, lambda trainer: [each.suspend() for each in _players(trainer)]),
}


class Trial(NamedTuple):
    disturbance: str
    is_slow: bool
    was_replaced: bool
    change: float  # in the judged score of -best.onnx
    is_worse: bool  # The new score lies below the old one's 95% interval.
    last_is_worse: bool


def _disturbed(command: list[str], disturbance: str, delay: float) -> str:
    """Return the command's output."""
    (cue, strike), lines, timer = DISTURBANCES[disturbance], [], None
    with subprocess.Popen(
        [sys.executable, "-u", *command[1:]], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    ) as process:
        trainer = psutil.Process(process.pid)

        def strike_if_running() -> None:
            with contextlib.suppress(psutil.NoSuchProcess):
                strike(trainer)

        for line in process.stdout or ():
            lines.append(line)
            if timer is None and cue in line:
                (timer := threading.Timer(delay if cue == PLAYOFF else 0, strike_if_running)).start()
    return "".join(lines)


def _judged(model: Path) -> dict:
    return evaluate(model, "3DBall", "--episodes", str(JUDGED_EPISODES), "--env-args", "--agents", "200")


def soak(seed: int, trials: int, results: Path) -> list[Trial]:
    run, choose, done = results / str(seed), random.Random(seed), []
    shutil.rmtree(run, ignore_errors=True)
    run.mkdir(parents=True)
    best, content, score, steps = run / "3DBall-best.onnx", None, None, FIRST_STEPS
    order = itertools.cycle(choose.sample(list(DISTURBANCES), len(DISTURBANCES)))
    for number, disturbance in zip(range(trials), order, strict=False):
        config, step_ms = sample("3dball/ppo"), choose.choice([0, 0, 4, 16])
        settings, is_ruinous = config["behaviors"]["3DBall"], number and choose.random() < 0.25
        settings |= {"max_steps": steps + number * FURTHER_STEPS, "summary_freq": 3000}
        settings["hyperparameters"] |= {"learning_rate_schedule": "constant"}
        settings["hyperparameters"] |= {"learning_rate": 0.1} if is_ruinous else {}
        config["bridge"] = {"wandb": False, "playoff": {"min_seconds": 3}}
        flags = ["--resume", "--timeout-wait", "15", "--env-args", "--step-ms", str(step_ms)]
        command = [part for part in learn_command(config, "3DBall", run, seed, *flags) if part != "--force"]
        output = _disturbed(command, disturbance, choose.uniform(0, 1.5))
        (results / f"{seed}-{number}.log").write_text(f"{disturbance}\n{output}", encoding="utf-8")
        assert "Traceback" not in output and TRAINING in output, output
        assert not disturbance.startswith("player") or "because the player was lost" not in output, output
        before, old_content = score, content
        if (content := best.read_bytes() if best.exists() else None) != old_content:
            assert content is not None, "the best model is gone"
            copies = [path.read_bytes() for path in run.glob("3DBall/*-former-best-*.onnx")]
            assert old_content is None or old_content in copies, "no copy was kept"
            score = _judged(best)
        change = score["mean_reward"] - before["mean_reward"] if before and score else 0.0
        is_worse = bool(before and score and score["mean_reward"] < before["interval"][0])
        last = evaluate(run / "3DBall.onnx", "3DBall", "--episodes", "48", "--env-args", "--agents", "48")
        last_is_worse = bool(before and last["interval"][1] < before["mean_reward"])
        done.append(
            Trial(disturbance, step_ms > 0, bool(before) and content != old_content, change, is_worse, last_is_worse)
        )
        print(f"run {seed}, trial {number}: {score['mean_reward'] if score else None}; {done[-1]}", flush=True)
    return done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=12)
    parser.add_argument("--trials", type=int, default=len(DISTURBANCES), help="in each run")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--results", type=Path, default=Path("results/soak-best-model"))
    arguments = parser.parse_args()
    print(hardware(), flush=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Started in the background, trainers would ignore it.
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.runs)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        runs = pool.map(lambda seed: soak(seed, arguments.trials, arguments.results), seeds)
        trials = [trial for run in runs for trial in run]
    print(dict(Counter(each.disturbance for each in trials)))
    for name in ("is_slow", "last_is_worse", "was_replaced", "is_worse"):
        print(f"{name}: {sum(getattr(each, name) for each in trials)} of {len(trials)} trials")
    print(f"The largest fall in the judged score: {-min(each.change for each in trials):.2f}")
    sys.exit(any(each.is_worse for each in trials))


if __name__ == "__main__":
    main()
