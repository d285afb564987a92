"""An actor's tensors between ML-Agents' names and ours. Only the actor means the same on both sides."""

import contextlib
import re
import typing
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from unity_bridge.checkpoints.weights import require_same, shapes_of
from unity_bridge.common.errors import SceneError
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.heads import GaussianHead, SquashedHead
from unity_bridge.networks.settings import ImageEncoderType, MemorySettings, NetworkSettings

_SENSOR = r"network_body\.observation_encoder\.processors\.(\d+)\."
_NAMES = {
    _SENSOR + r"conv_layers\.": r"body.senses.images.\1.convolutions.",
    _SENSOR + r"dense\.": r"body.senses.images.\1.dense.",
    r"network_body\._body_endoder\.seq_layers\.": "body.layers.",  # ML-Agents spells it so.
    r"network_body\.lstm\.": "body.memory.",
    r"action_model\._continuous_distribution\.mu\.": "head.mean.",
    r"action_model\._continuous_distribution\.log_sigma": "head.log_std",
}


def _renamed(policy: Mapping[str, Tensor]) -> dict[str, str]:
    return {name: re.sub(old, new, name) for name in policy for old, new in _NAMES.items() if re.match(old, name)}


def _normalizers(policy: Mapping[str, Tensor]) -> dict[str, str]:
    """Return the prefix of each stock normaliser's tensors, with the prefix of ours."""
    matches = [re.fullmatch(rf"({_SENSOR}normalizer\.)running_mean", name) for name in policy if policy[name].numel()]
    return {match[1]: f"normalizer.scales.{match[2]}." for match in matches if match}


def _branches(policy: Mapping[str, Tensor]) -> dict[str, list[str]]:
    """Return the tensors of our one layer for all branches, each with the stock tensors that it joins."""
    found = {
        f"head.logits.{part}": [name for name in policy if re.search(rf"_distribution\.branches\.\d+\.{part}", name)]
        for part in ("weight", "bias")
    }
    return {ours: names for ours, names in found.items() if names}


def from_stock(policy: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return a stock policy's tensors under the names of our actor's."""
    weights = {ours: policy[theirs] for theirs, ours in _renamed(policy).items()}
    weights |= {ours: torch.cat([policy[name] for name in names]) for ours, names in _branches(policy).items()}
    for theirs, ours in _normalizers(policy).items():
        mean, count = policy[theirs + "running_mean"], policy[theirs + "normalization_steps"].reshape(1).double()
        variance = policy[theirs + "running_variance"].double() / count
        weights[ours + "mean"], weights[ours + "deviation"] = mean, variance.sqrt().float()
        weights[ours + "_extra_state"] = torch.cat([count, mean.double(), variance])
    return weights


def stock_actions(policy: Mapping[str, Tensor]) -> ActionSpec:
    """Return the actions of a stock policy."""
    branches = tuple(len(policy[name]) for name in _branches(policy).get("head.logits.bias", ()))
    return ActionSpec(len(from_stock(policy).get("head.mean.bias", ())), branches)


def stock_actor(policy: Mapping[str, Tensor], spec: BehaviorSpec) -> Actor | None:
    """Return a stock policy as our actor, or None if it is for other sensors or has layers that ours lack."""
    weights = from_stock(policy)
    layers = [len(tensor) for name, tensor in weights.items() if re.fullmatch(r"body\.layers\.\d+\.bias", name)]
    memory_size = len(weights.get("body.memory.lstm.bias_ih_l0", ())) // 2
    memory = MemorySettings(memory_size=memory_size) if memory_size else None
    head = SquashedHead if "head.log_std.weight" in weights else GaussianHead
    for encoder in typing.get_args(ImageEncoderType) if layers else ():
        network = NetworkSettings(
            bool(_normalizers(policy)), layers[0], len(layers), encoder, memory, goal_conditioning_type="none"
        )
        with contextlib.suppress(SceneError), torch.random.fork_rng(devices=[]):  # An image may be too small for it.
            if shapes_of((actor := Actor(spec, network, head)).state_dict()) == shapes_of(weights):
                actor.load_state_dict(weights)
                return actor
    return None


def to_stock(path: Path, weights: Mapping[str, Tensor], fresh: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the `fresh` stock policy with our actor's `weights` in it. `path` is their file, for messages."""
    require_same(path, shapes_of(weights), shapes_of(from_stock(fresh)))
    policy = {**fresh, **{theirs: weights[ours] for theirs, ours in _renamed(fresh).items()}}
    for ours, names in _branches(fresh).items():
        policy |= zip(names, weights[ours].split([len(fresh[name]) for name in names]), strict=True)
    for theirs, ours in _normalizers(fresh).items():
        count = weights[ours + "_extra_state"][0].clamp(min=1).long()
        policy[theirs + "normalization_steps"], policy[theirs + "running_mean"] = count, weights[ours + "mean"]
        policy[theirs + "running_variance"] = weights[ours + "deviation"].square() * count
    return policy
