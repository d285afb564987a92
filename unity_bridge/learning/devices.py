"""Where an agent computes."""

import contextlib
import functools
import os
from collections.abc import Iterator

import psutil
import torch

from unity_bridge.common.errors import ConfigError
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.networks.capture.lanes import second_lane
from unity_bridge.networks.settings import NetworkSettings

WIDE = 512
MAX_THREADS = 8


def is_heavy(spec: BehaviorSpec, network: NetworkSettings) -> bool:
    """Whether arithmetic, and not the cost of each call, sets the pace."""
    return network.hidden_units >= WIDE or any(sensor.kind == "image" for sensor in spec.sensors)


def require_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.ones(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0][:200]
        raise ConfigError(
            f"--torch-device {name} cannot be used: {reason}\nUse cpu, or install a PyTorch build for your GPU."
        ) from error
    return device


def choose_device(requested: str | None, heavy: bool) -> torch.device:
    return require_device(requested or ("cuda" if heavy and torch.cuda.is_available() else "cpu"))


@functools.cache
def _cores() -> int:
    return psutil.cpu_count(logical=False) or 1


@contextlib.contextmanager
def torch_for_a_run() -> Iterator[None]:
    """As few threads as ML-Agents takes. The caller gets its own threads and random numbers back."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, max(min((os.cpu_count() or 1) // 2, 4), 1)))
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def update_threads(heavy: bool, running_players: int, in_lanes: bool = False) -> Iterator[None]:
    """A heavy update has all the cores, or all but one if players go on. Two lanes have half of those each.

    There is no second lane while there is a running player for every core.
    """
    before = wanted = torch.get_num_threads()
    has_room = running_players < _cores()
    if heavy:
        wanted = max(min((_cores() - bool(running_players)) // (1 + (in_lanes and has_room)), MAX_THREADS), 1)
    if wanted != before:  # setting them empties oneDNN's cache
        torch.set_num_threads(wanted)
    try:
        with second_lane(has_room):
            yield
    finally:
        if wanted != before:
            torch.set_num_threads(before)
