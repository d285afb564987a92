"""Converts bridge behaviours' settings into stand-ins that ML-Agents' settings classes can hold."""

import dataclasses
import functools
import math
from typing import Any

import attr
import cattr
from mlagents.trainers.settings import NetworkSettings, TrainerSettings

from unity_bridge.agents.registry import agent_types
from unity_bridge.config.behavior import BehaviorSettings

_SHARED_KEYS = ("trainer_type", "init_path", "keep_checkpoints", "time_horizon", "summary_freq")
_SHARED_NETWORK_KEYS = ("normalize", "hidden_units", "num_layers", "goal_conditioning_type", "deterministic")


@functools.cache
def hyperparameter_class(trainer_type: str) -> type:
    """Return an untyped attrs copy of an agent's Settings class.

    ML-Agents' parser fills it in when that parser reads the config without ours.
    """
    defaults = dataclasses.asdict(agent_types()[trainer_type].Settings())
    fields = {key: attr.ib(default=value, type=Any) for key, value in defaults.items()}
    twin = attr.make_class(trainer_type, fields)
    twin.__module__ = __name__
    if "batch_size" not in fields:  # ML-Agents reads batch_size whenever `memory` is set.
        twin.batch_size = math.inf  # type: ignore[attr-defined]
    return twin


def __getattr__(name: str) -> type:
    """Look up a generated class by name, so that a spawned worker can unpickle it although no plugin has loaded."""
    if name in agent_types():
        return hyperparameter_class(name)
    raise AttributeError(name)


def stand_in(settings: BehaviorSettings) -> Any:
    """Return ML-Agents' TrainerSettings for a bridge behaviour, with the values that its own loop needs."""
    values = settings.as_dict()
    shared = {key: value for key, value in values["network_settings"].items() if key in _SHARED_NETWORK_KEYS}
    network = cattr.structure(shared, NetworkSettings)
    return TrainerSettings(
        hyperparameters=hyperparameter_class(settings.trainer_type)(**values["hyperparameters"]),
        network_settings=network,
        max_steps=max(settings.max_steps, 1),  # ML-Agents' curriculum divides by max_steps.
        checkpoint_interval=settings.steps_per_checkpoint,
        **{key: getattr(settings, key) for key in _SHARED_KEYS},
    )
