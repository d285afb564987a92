"""The seconds that each command and Python function takes, from its process's start, on small and large inputs.

    uv run python benchmarks/interfaces.py [ROW ...] [--rounds 3] [--before CHECKOUT]

The inputs are made once, and kept in the results folder. With --before, another checkout's package runs each row in
turn with this one's. A figure is the median of the rounds.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import yaml
from harness import CONFIGS, hardware

CHECKOUT = Path(__file__).parents[1]
MODEL, SMALL_MODEL = "runs/large/PushBlock.onnx", "runs/small/3DBall.onnx"
REPLAY_ROWS, RUNS = 300_000, 100
ADAPTER = """
import unity_bridge
env = unity_bridge.envs.to_gymnasium("mock:{}")
env.reset(seed=1)
actions = env.action_space.sample()
for _ in range(3000):
    env.step(actions)
env.close()
"""
# Both learn CartPole with stable-baselines3's default settings, and eight copies of the task.
OUR_PPO = """
import gymnasium, unity_bridge
own = {"batch_size": 64, "buffer_size": 16384, "num_epoch": 10, "max_kl": 0}
settings = {"hyperparameters": own, "network_settings": {"hidden_units": 64}, "max_steps": 65536}
config = {"default_settings": {"trainer_type": "bridge_ppo", **settings}, "bridge": {"playoff": False}}
unity_bridge.train(config, lambda: gymnasium.make("CartPole-v1"), num_envs=8, force=True, seed=1)
"""
THEIR_PPO = """
import stable_baselines3, torch
from stable_baselines3.common.env_util import make_vec_env
torch.set_num_threads(1)
stable_baselines3.PPO("MlpPolicy", make_vec_env("CartPole-v1", 8), seed=1, device="cpu").learn(65536)
"""


def cli(line: str) -> list[str]:
    return ["-m", "unity_bridge.cli", *line.split()]


INPUTS = [
    cli("train small.yaml --env mock:3DBall --results-dir runs --run-id small --seed 1"),
    cli("train large.yaml --env mock:PushBlock --results-dir runs --run-id large --seed 1"),
    cli("train replay.yaml --env mock:PushBlock --results-dir runs --run-id replay --seed 1"),
    cli(f"record {MODEL} --env mock:PushBlock --episodes 300 --out large.demo"),
]
README = [str(CONFIGS / "3dball" / "ppo.yaml"), "--env", "mock:3DBall", "--force", "--seed", "1"]
ROWS = {
    "help": cli("--help"),
    "init": cli("init --behavior Ball --force"),
    "check-config": cli("check small.yaml"),
    "check-model": cli(f"check {MODEL}"),
    "check-large-demo": cli("check large.demo"),
    "eval-small": cli(f"eval {SMALL_MODEL} --env mock:3DBall --episodes 12"),
    "eval-large": cli(f"eval {MODEL} --env mock:PushBlock --episodes 300"),
    "record-small": cli(f"record {SMALL_MODEL} --env mock:3DBall --out new.demo --force"),
    "record-large": cli(f"record {MODEL} --env mock:PushBlock --episodes 300 --out new.demo --force"),
    "report-1": cli("report runs/large --out report.html"),
    "report-100": cli("report many --out report.html"),
    "compare-100": cli("compare many"),
    "resume-and-save-replay": cli("train more.yaml --env mock:PushBlock --results-dir copy --run-id replay --resume"),
    "adapter-small": ["-c", ADAPTER.format("3DBall")],
    "adapter-large": ["-c", ADAPTER.format("PushBlock")],
    "in-process": ["-c", OUR_PPO],
    "in-process-sb3": ["-c", THEIR_PPO],
    "readme": ["-m", "mlagents.trainers.learn", *README],
}


def seconds_of(arguments: list[str], folder: Path, checkout: Path) -> float:
    environment = {**os.environ, "PYTHONPATH": str(checkout.resolve()), "PYTHONUTF8": "1"}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, encoding="utf-8"
    )
    if done.returncode:
        sys.exit(f"{' '.join(arguments)} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    return time.perf_counter() - start


def make_inputs(folder: Path) -> None:
    ppo = {"trainer_type": "bridge_ppo", "hyperparameters": {"batch_size": 128, "buffer_size": 2048}}
    filling = {"buffer_size": REPLAY_ROWS, "buffer_init_steps": REPLAY_ROWS - 100, "save_replay_buffer": True}
    sac = {"trainer_type": "bridge_sac", "hyperparameters": filling | {"steps_per_update": 100}}
    configs = {
        "small": ppo | {"max_steps": 20_000, "summary_freq": 2000},
        "large": ppo | {"max_steps": 100_000, "summary_freq": 500},
        "replay": sac | {"max_steps": REPLAY_ROWS},
        "more": sac | {"max_steps": REPLAY_ROWS + 1000},
    }
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name, settings in configs.items():
        config = {"default_settings": settings, "bridge": {"playoff": False, "wandb": False}}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
    for arguments in INPUTS:
        seconds_of(arguments, folder, CHECKOUT)
    for number in range(RUNS):
        shutil.copytree(folder / "runs" / "large", folder / "many" / f"run{number}")


def measure(name: str, folder: Path, checkout: Path) -> float:
    if "--resume" in ROWS[name]:
        shutil.rmtree(folder / "copy", ignore_errors=True)
        shutil.copytree(folder / "runs" / "replay", folder / "copy" / "replay")
    return seconds_of(ROWS[name], folder, checkout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", default=list(ROWS), metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--before", type=Path, metavar="CHECKOUT")
    parser.add_argument("--results", type=Path, default=Path("results", "interfaces"))
    arguments = parser.parse_args()
    if not (arguments.results / "many").exists():
        make_inputs(arguments.results)
    checkouts = {"Before, s": arguments.before} if arguments.before else {}
    checkouts["Seconds"] = CHECKOUT
    print(f"{hardware()}\n| Row | {' | '.join(checkouts)} |\n{'|---' * (len(checkouts) + 1)}|")
    for name in arguments.rows:
        rounds = [
            [measure(name, arguments.results, each) for each in checkouts.values()] for _ in range(arguments.rounds)
        ]
        medians = [f"{statistics.median(each):.1f}" for each in zip(*rounds, strict=True)]
        print(f"| {name} | {' | '.join(medians)} |", flush=True)


if __name__ == "__main__":
    main()
