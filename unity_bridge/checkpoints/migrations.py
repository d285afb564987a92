"""Checkpoints of earlier formats, brought up to today's."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unity_bridge.agents.base import EXTRINSIC
from unity_bridge.agents.kl_control import KLControl
from unity_bridge.networks.normalizer import AdvantageScale
from unity_bridge.networks.value_scale import ValueScale

FORMAT = 4


def migrated(content: dict[str, Any]) -> dict[str, Any]:
    """Bring a checkpoint up to today's format, as far as that needs no agent. `with_newer_parts` does the rest.

    The key `written_as` keeps the file's own format.
    """
    written_as = content["format"]
    if written_as < 2:
        content |= {"aids": {}, "around": {}, "signals": [EXTRINSIC]}
    if written_as < 3 and content["trainer_type"] == "bridge_a3c":
        # Its critic learned in the rewards' own units. A count of 1 says that it has values to keep when those change.
        moments = np.repeat([1.0, 0.0, 1.0], [1, *[len(content["signals"])] * 2])
        content["agent"]["critic.scale._extra_state"] = torch.from_numpy(moments)
    if written_as < 4:
        content |= {"spec": _spec_from_words(content["design"]["the scene"]), "settings": _settings(content)}
        content |= {"best": _best_record(content)} if "record" in content else {}
    return content | {"format": FORMAT, "written_as": written_as}


def _spec_from_words(layout: str) -> dict[str, Any]:
    """Earlier formats have the scene as a text: "sensors: goal vector [2], image [3, 9, 9]; actions: 1 continuous"."""

    def numbers(text: str) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", text)))

    observed, _, actions = layout.partition("; actions: ")
    sensors = [
        {"name": f"sensor {index}", "shape": numbers(shape), "kind": kind, "goal": bool(goal)}
        for index, (goal, kind, shape) in enumerate(re.findall(r"(goal )?(\w+) \[(.*?)\]", observed))
    ]
    continuous, _, branches = actions.partition("discrete branches")
    sizes = {"continuous": sum(numbers(continuous)), "branches": numbers(branches)}
    return {"name": "Behavior", "sensors": sensors, "actions": sizes}


def _settings(content: dict[str, Any]) -> dict[str, Any]:
    """Return as much of the behaviour's settings as the checkpoint tells."""
    network = {key: value for key, value in content["design"].items() if key not in ("the scene", "memory_size")}
    if size := content["design"]["memory_size"]:
        network["memory"] = {"memory_size": size, "sequence_length": 1}
    signals = {name: {"demo_path": "unknown"} if name == "gail" else {} for name in content["signals"]}
    return {"trainer_type": content["trainer_type"], "network_settings": network, "reward_signals": signals}


def _best_record(content: dict[str, Any]) -> dict[str, Any]:
    """A best model of formats 2 and 3 has its mean score less the standard error, and in format 3 also the mean."""
    bound, step = content["record"][1], content["step"]
    if not math.isfinite(bound):
        # A win in a self-play play-off was not recorded, so such a model is treated as if it had won one.
        return {"summary": "is from before", "samples": content["samples"]} if "self_play" in content["around"] else {}
    score = f"{content['reward']:.4g}" if "reward" in content else f"at least {bound:.4g}"
    return {
        "summary": f"scored {score} in evaluation at step {step}",
        "samples": content.get("samples", False),
        "scores": [content.get("reward", bound)],
        "played_off_at": step,
    }


def with_newer_parts(weights: Mapping[str, Tensor], module: nn.Module, written_as: int) -> dict[str, Tensor]:
    """Adds the parts that earlier formats lacked, in the state in which they change nothing.

    They are found in the module, and not by trainer type, so that another package's subclass gets them too.
    """
    added: dict[str, Tensor] = {}
    for name, part in module.named_modules() if written_as < 3 else ():
        if isinstance(part, AdvantageScale | KLControl | ValueScale):
            added |= part.state_dict(prefix=f"{name}.")
        if isinstance(part, ValueScale):  # Its unit is 1, and it has values to keep when that changes.
            added[f"{name}.has_values"] = torch.tensor(True, device="cpu")
    return added | dict(weights)
