"""Milliseconds per gradient step, on each device, and captured on the CPU. It needs no ML-Agents and no player.

    uv run python benchmarks/updates.py [--devices cpu cuda]

A step is timed through its updater, so picking its rows and moving them to the device count too.
"""

import argparse
import platform
import statistics
import time

import numpy as np
import torch

from unity_bridge.agents import Blueprint, OnPolicyAgent
from unity_bridge.agents.registry import agent_types
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec, SensorSpec
from unity_bridge.experience.steps import Actions, Observations
from unity_bridge.experience.transitions import Groups, Transitions
from unity_bridge.learning import devices
from unity_bridge.learning.updaters.choice import updater_for
from unity_bridge.networks.capture import steps
from unity_bridge.networks.settings import NetworkSettings

BALL = BehaviorSpec("Ball", (SensorSpec("state", (8,)),), ActionSpec(2))
CHEETAH = BehaviorSpec("Cheetah", (SensorSpec("state", (17,)),), ActionSpec(6))
WALKER = BehaviorSpec("Walker", (SensorSpec("state", (243,)),), ActionSpec(39))
CAMERA = BehaviorSpec("Grid", (SensorSpec("camera", (3, 64, 84), "image"),), ActionSpec(0, (5,)))
CASES = {  # Each case has the agent, its scene, hidden units, layers and batch size.
    "PPO, 2 x 128, batch 64": ("ppo", BALL, 128, 2, 64),
    "SAC, 2 x 64, batch 64": ("sac", BALL, 64, 2, 64),
    "Auto, 2 x 128, batch 128": ("auto", CHEETAH, 128, 2, 128),
    "DQN, 2 x 128, batch 128": ("dqn", BALL, 128, 2, 128),
    "PPO, 3 x 512, batch 2,048": ("ppo", WALKER, 512, 3, 2048),
    "SAC, 3 x 256, batch 1,024": ("sac", WALKER, 256, 3, 1024),
    "PPO, camera, batch 32": ("ppo", CAMERA, 128, 1, 32),
    "SAC, camera, batch 128": ("sac", CAMERA, 128, 1, 128),
}
WARM_UP = 32  # The captures are made during these steps.
BATCHES = 8  # Each delivery of experience holds this many.


def experience(spec: BehaviorSpec, rows: int, random: np.random.Generator) -> Transitions:
    """Return episodes that each consist of one random decision."""
    (sensor,), shape = spec.sensors, (rows + 1, *spec.sensors[0].shape)
    seen = random.integers(256, size=shape, dtype=np.uint8) if sensor.kind == "image" else random.random(shape, "f4")
    observations = Observations(
        (seen,), np.ones((rows + 1, spec.actions.mask_size), bool), np.zeros((rows + 1, 0), np.float32)
    )
    choices = np.zeros((rows, len(spec.actions.branches)), np.int64)
    action, reward = Actions(random.random((rows, spec.actions.continuous), "f4"), choices), random.random(rows, "f4")
    index, zeros = np.arange(rows), np.zeros(rows, np.int64)
    return Transitions(
        index,
        zeros,
        observations,
        index,
        index + 1,
        action,
        -reward,
        reward,
        reward,
        zeros + 1,
        zeros,
        zeros,
        Groups.none(rows),
    )


def milliseconds(case: str, device: torch.device, seconds: float) -> float:
    name, spec, width, depth, batch_size = CASES[case]
    agent_type, network = agent_types()[f"bridge_{name}"], NetworkSettings(True, hidden_units=width, num_layers=depth)
    rows = BATCHES * batch_size
    pace = {"buffer_size": rows} if issubclass(agent_type, OnPolicyAgent) else {"steps_per_update": batch_size}
    pace |= {"critic_units": width} if name == "auto" else {}
    settings = agent_type.Settings(batch_size=batch_size, learning_rate=1e-6, **{"buffer_size": 4 * rows, **pace})
    random = np.random.default_rng(0)
    agent = agent_type.build(Blueprint(spec, settings, network, device=device))
    updater = updater_for(agent, random)
    data = experience(spec, rows, random)

    def deliver() -> int:
        with devices.update_threads(devices.is_heavy(spec, network), 0, steps.mostly_plays_captures(agent)):
            count = sum(1 for _ in updater.learn(data, 0.0, lambda measured: None))
        torch.ones(1, device=device).item()  # Reading a value waits for the device.
        return count

    warm = 0
    while warm < WARM_UP:
        warm += deliver()
    count, start = 0, time.perf_counter()
    while (spent := time.perf_counter() - start) < seconds:
        count += deliver()
    return 1000 * spent / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--devices", nargs="+", default=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="the least that a measurement spans")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    gpu = torch.cuda.get_device_name() if "cuda" in arguments.devices else "no GPU"
    print(f"{platform.system()} {platform.machine()}, {gpu}, torch {torch.__version__}")
    modes = {"plain": 10**18, "captured": steps.PATIENCE}
    columns = [(device, mode) for device in arguments.devices for mode in modes if device == "cpu" or mode == "plain"]
    print(f"| ms per step | {' | '.join(map(', '.join, columns))} |\n|{'---|' * (len(columns) + 1)}")
    for case in CASES:
        found: dict[tuple[str, str], list[float]] = {column: [] for column in columns}
        for device, mode in columns * arguments.rounds:
            steps.PATIENCE = modes[mode]
            found[device, mode].append(milliseconds(case, torch.device(device), arguments.seconds))
        print(f"| {case} | {' | '.join(f'{statistics.median(each):.3g}' for each in found.values())} |", flush=True)


if __name__ == "__main__":
    main()
