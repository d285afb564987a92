"""Choosing the device on which an agent computes, and the number of threads that torch uses."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterator

import numpy as np
import psutil
import torch

from unity_bridge.common.errors import BridgeError, ConfigError
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.networks.capture.parallel import second_thread
from unity_bridge.networks.default_device import cpu_by_default
from unity_bridge.networks.settings import NetworkSettings

log = logging.getLogger(__name__)

WIDE = 512
MAX_THREADS = 8


def is_heavy(spec: BehaviorSpec, network: NetworkSettings) -> bool:
    """Return whether the network is so large that arithmetic, and not the overhead of each call, limits its speed."""
    return network.hidden_units >= WIDE or any(sensor.kind == "image" for sensor in spec.sensors)


def require_numpy_support() -> None:
    """Raise BridgeError if torch was built for NumPy 1 and NumPy 2 is installed, which no installer prevents."""
    try:
        torch.from_numpy(np.zeros(1))
    except RuntimeError as error:
        raise BridgeError(
            f"PyTorch {torch.__version__} does not work with NumPy {np.__version__}. "
            'Run pip install "numpy<2", or install PyTorch 2.5 or later.'
        ) from error


def device_fault(name: str) -> str | None:
    """Return why torch cannot compute on this device, or None if it can.

    torch also lists a card that its build has no kernels for. Its own kernels, cuBLAS and cuDNN each drop old cards
    at their own time, so all three are tried.
    """
    try:
        image = torch.ones(1, 1, 2, 2, device=torch.device(name))
        torch.nn.functional.conv2d(image @ image, image).cpu()
    except Exception as error:  # The errors of torch's back ends share no base class.
        return (str(error).strip() or type(error).__name__).splitlines()[0][:200]
    return None


def require_device(name: str) -> torch.device:
    """Return the device that the user asked for, or raise ConfigError if it does not work."""
    if fault := device_fault(name):
        raise ConfigError(
            f"--torch-device {name} cannot be used: {fault}\nUse cpu, or install a PyTorch build for your GPU."
        )
    return torch.device(name)


def choose_device(requested: str | None, heavy: bool) -> torch.device:
    """Return the requested device. By default a heavy network gets an NVIDIA GPU, if there is one that works."""
    if requested:
        return require_device(requested)
    if heavy and torch.cuda.is_available():
        if (fault := device_fault("cuda")) is None:
            return torch.device("cuda")
        log.warning(
            "PyTorch lists a GPU but cannot use it (%s), so the CPU is used. To use the GPU, install a PyTorch build "
            "for that card and driver. --torch-device cpu skips this test.",
            fault,
        )
    return torch.device("cpu")


@functools.cache
def _cores() -> int:
    return psutil.cpu_count(logical=False) or 1


@contextlib.contextmanager
def torch_for_a_run() -> Iterator[None]:
    """Use as few threads as ML-Agents. The caller gets its own threads, random numbers and default device back."""
    require_numpy_support()
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, max(min((os.cpu_count() or 1) // 2, 4), 1)))
    try:
        with torch.random.fork_rng(devices=[]), cpu_by_default():
            yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def update_threads(heavy: bool, running_players: int, in_parallel: bool = False) -> Iterator[None]:
    """Set torch's threads for an update. A heavy one gets all cores, or all but one while players are running.

    If it plays on two threads, each gets half. There is no second one while there is a running player for every core.
    """
    before = wanted = torch.get_num_threads()
    has_room = running_players < _cores()
    if heavy:
        wanted = max(min((_cores() - bool(running_players)) // (1 + (in_parallel and has_room)), MAX_THREADS), 1)
    if wanted != before:  # Setting the threads empties oneDNN's cache.
        torch.set_num_threads(wanted)
    try:
        with second_thread(has_room):
            yield
    finally:
        if wanted != before:
            torch.set_num_threads(before)
