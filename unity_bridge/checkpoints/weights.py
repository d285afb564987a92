"""Taking weights out of networks, and putting saved ones back where they fit."""

import dataclasses
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unity_bridge.agents.auxiliaries import Auxiliaries
from unity_bridge.agents.base import Agent
from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.checkpoints.migrations import with_newer_parts
from unity_bridge.common.errors import BridgeError
from unity_bridge.networks.action_critics import Target

log = logging.getLogger(__name__)

PUT_BACK = "Put the settings back, or train afresh under another --run-id."


def weights_of(module: torch.nn.Module) -> dict[str, Tensor]:
    """Return a copy of a module's state on the CPU."""
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in module.state_dict().items()}


def under(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors of one submodule, without its name in front."""
    return {key.removeprefix(f"{prefix}."): tensor for key, tensor in weights.items() if key.startswith(f"{prefix}.")}


def design_of(agent: Agent) -> dict[str, Any]:
    """Return the settings that fix the meaning of the actor's weights, under the names that a user knows."""
    network = dataclasses.asdict(agent.blueprint.network)
    del network["deterministic"], network["memory"], network["critic_only"]
    network = {key: value for key, value in network.items() if value or key not in ("layer_norm", "memory_skip")}
    if agent.actor.ignored:
        network["critic_only"] = [f"sensor {index}" for index in agent.actor.ignored]
    kinds = {sensor.kind for sensor in agent.blueprint.spec.sensors}
    if "image" not in kinds:
        del network["vis_encode_type"]
    if not any(sensor.goal for sensor in agent.blueprint.spec.sensors):
        del network["goal_conditioning_type"]
    return {"the scene": agent.blueprint.spec.layout(), **network, "memory_size": agent.blueprint.network.memory_size}


def require_same(path: Path, saved: Mapping[str, Any], now: Mapping[str, Any], advice: str = PUT_BACK) -> None:
    """Raise BridgeError that names the differences between two designs, or between two sets of shapes."""
    differences = [
        f"{key} was {saved.get(key, 'absent')} and is now {now.get(key, 'absent')}"
        for key in {**saved, **now}
        if saved.get(key) != now.get(key)
    ]
    if differences:
        raise BridgeError(f"{path} does not fit this run: {'; '.join(differences[:4])}. Nothing was changed. {advice}")


def shapes_of(weights: Mapping[str, Tensor]) -> dict[str, list[int]]:
    """Return the shape of each tensor."""
    return {name: list(tensor.shape) for name, tensor in weights.items()}


def load_weights(path: Path, module: torch.nn.Module, weights: Mapping[str, Tensor], advice: str = PUT_BACK) -> None:
    """Load the weights from `path` into a module, or raise BridgeError if they do not fit."""
    require_same(path, shapes_of(weights), shapes_of(module.state_dict()), advice)
    module.load_state_dict(weights)


def copy_to_targets(agent: Agent) -> None:
    """Make each target network equal to its source, after that has been given other weights."""
    for target in (each for each in agent.modules() if isinstance(each, Target)):
        target.follow(1.0)


def fit_to_signals(content: Mapping[str, Any], agent: Agent) -> dict[str, Tensor]:
    """Return a checkpoint's weights, fitted to this agent's reward signals.

    People add or drop a signal midway, as from imitation to the scene's own reward. A critic that has one output per
    signal then gets a fresh last layer, and Adam starts afresh.
    """
    names = [signal.name for signal in agent.blueprint.signals]
    weights = with_newer_parts(content["agent"], agent, content["written_as"])
    if content["signals"] == names or not isinstance(agent, OnPolicyAgent):
        return weights
    log.warning(
        "The reward signals were %s and are now %s, so the critic's last layer starts afresh.",
        ", ".join(content["signals"]),
        ", ".join(names),
    )
    renewed = ("critic.head.", "critic.scale.", "optimizer.")
    return weights | {key: tensor for key, tensor in weights_of(agent).items() if key.startswith(renewed)}


def load_auxiliaries(path: Path, auxiliaries: Auxiliaries, content: Mapping[str, Any]) -> None:
    """Load the learned rewards and cloning. A part that the checkpoint lacks starts afresh."""
    weights = content["aids"]
    parts = {f"parts.{name}": part for name, part in auxiliaries.parts.items()}
    for name, part in parts.items():
        if saved := under(name, weights):
            load_weights(path, part, with_newer_parts(saved, part, content["written_as"]))
    # Cloning has only Adam's moments, whose length changes with the critic's last layer.
    moments = weights.get("cloning.optimizer.first_moment")
    if (
        auxiliaries.cloning is not None
        and moments is not None
        and moments.shape == auxiliaries.cloning.optimizer.flat.shape
    ):
        load_weights(path, auxiliaries.cloning, under("cloning", weights))


def load_agent(path: Path, content: Mapping[str, Any], trainer_type: str, agent: Agent, extras: Auxiliaries) -> None:
    """Load all weights for a resume, which needs the same trainer and the same design."""
    advice = f"To keep what it has learned, use a new --run-id with --initialize-from {path.parents[1].name}."
    if "format" not in content:
        raise BridgeError(f"{path} was written by a stock trainer, which {trainer_type} cannot resume. {advice}")
    saved = {"trainer_type": content["trainer_type"], **content["design"]}
    require_same(path, saved, {"trainer_type": trainer_type, **design_of(agent)}, advice)
    load_weights(path, agent, fit_to_signals(content, agent), advice)
    load_auxiliaries(path, extras, content)
