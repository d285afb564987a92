"""A trained actor from its checkpoint alone, with no scene and no config."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from unity_bridge.agents.registry import agent_types
from unity_bridge.checkpoints.files import read_checkpoint
from unity_bridge.checkpoints.weights import load_weights, under
from unity_bridge.common.errors import BridgeError
from unity_bridge.config.behavior import bind_behavior
from unity_bridge.config.document import ConfigErrors, Node
from unity_bridge.config.stored import stored_behavior
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.networks.actor import Actor


def load_actor(path: str | os.PathLike) -> Actor:
    """Return the actor of a bridge trainer's checkpoint, on the CPU. Its `spec` describes the scene that it is for.

    Before format 4, checkpoints had no names of sensors, so those are called "sensor 0" and so on.
    """
    content = read_checkpoint(path := Path(path))
    if "format" not in content:
        raise BridgeError(f"{path} is a stock trainer's checkpoint, which does not describe its scene.")
    return actor_of(path, content)


def actor_of(path: Path, content: Mapping[str, Any]) -> Actor:
    """Return the actor in a bridge checkpoint's `content`, which was read from `path`."""
    spec, values = BehaviorSpec.from_dict(content["spec"]), content["settings"]
    if content["written_as"] < 4:  # A few hyperparameters shape the actor, and only the run's folder has those.
        values = values | {"hyperparameters": stored_behavior(path.parent).get("hyperparameters") or {}}
    settings = bind_behavior(Node.of(values), spec.name, errors := ConfigErrors(str(path)), ())
    errors.raise_if_any()
    assert settings is not None
    with torch.random.fork_rng(devices=[]):
        actor = agent_types()[settings.trainer_type].build(settings.blueprint(spec, torch.device("cpu"))).actor
    load_weights(path, actor, under("actor", content["agent"]))
    return actor
