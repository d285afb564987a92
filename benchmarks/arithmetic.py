"""The steps per second that this machine would make if only the networks' matrix products took time."""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
import torch
from harness import env_of, next_port
from torch.utils.flop_counter import FlopCounterMode

import unity_bridge
from unity_bridge.collecting.policies import TorchPolicy
from unity_bridge.learning.learner import Learner
from unity_bridge.networks.capture.capturer import SWITCH, Capturer

OFF_POLICY_STEPS = 1200  # This many steps are counted, after the warm-up.


def peak_speed() -> float:
    """Return the floating-point operations per second of a large matrix product, in float32 on all cores."""
    torch.set_num_threads(psutil.cpu_count(logical=False))
    left, right, seconds = torch.ones(2048, 512), torch.ones(512, 512), []
    result, play = Capturer(torch.device("cpu")).capture(lambda: left @ right)  # A capture takes the faster library.
    for _ in range(100):
        start = time.perf_counter()
        play()
        seconds.append(time.perf_counter() - start)
    return 2 * result.numel() * len(right) / min(seconds)


def operations_per_step(config: dict[str, Any], scene: str, env_args: tuple[str, ...], run: Path) -> float:
    """Count the operations per step in a short run: those of acting, value estimates and gradient steps."""
    (settings,) = config["behaviors"].values()
    own, counted = settings["hyperparameters"], []
    warm_up, steps = (own["batch_size"], OFF_POLICY_STEPS) if "steps_per_update" in own else (0, own["buffer_size"])
    settings |= {"max_steps": warm_up + steps, "threaded": False}

    def counting(owner: type, name: str) -> Any:
        method: Callable[..., Any] = getattr(owner, name)

        def wrapped(*arguments: Any) -> Any:
            with FlopCounterMode(display=False) as counter:
                result = method(*arguments)
            counted.append(counter.get_total_flops())
            return result

        return mock.patch.object(owner, name, wrapped)

    logging.disable(logging.WARNING)
    torch.backends.mkldnn.enabled = False  # The counter cannot see into oneDNN's LSTM.
    with (
        mock.patch.dict(os.environ, {SWITCH: "0"}),
        counting(Learner, "_update"),
        counting(TorchPolicy, "act"),
    ):
        where = {"results_dir": run.parent, "run_id": run.name, "force": True, "base_port": next_port()}
        quiet = {"bridge": {"wandb": False, "playoff": False}}
        unity_bridge.train(config | quiet, env_of(scene), env_args=list(env_args), **where)
    return sum(counted) / steps
