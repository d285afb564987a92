"""Bridge behaviours in the form that the host's settings can hold."""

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


@functools.cache
def hyperparameter_class(trainer_type: str) -> type:
    """An untyped twin of an agent's Settings. The host's parser fills it when it, and not we, read the config."""
    defaults = dataclasses.asdict(agent_types()[trainer_type].Settings())
    fields = {key: attr.ib(default=value, type=Any) for key, value in defaults.items()}
    twin = attr.make_class(trainer_type, fields)
    twin.__module__ = __name__
    if "batch_size" not in fields:  # the host reads it whenever `memory` is set
        twin.batch_size = math.inf  # type: ignore[attr-defined]
    return twin


def __getattr__(name: str) -> type:
    """Lets a spawned worker, where no plugin has loaded, unpickle the twins."""
    if name in agent_types():
        return hyperparameter_class(name)
    raise AttributeError(name)


def stand_in(settings: BehaviorSettings) -> Any:
    values = settings.as_dict()
    shared = {key: value for key, value in values["network_settings"].items() if key not in ("memory", "critic_only")}
    network = cattr.structure(shared, NetworkSettings)
    return TrainerSettings(
        hyperparameters=hyperparameter_class(settings.trainer_type)(**values["hyperparameters"]),
        network_settings=network,
        max_steps=max(settings.max_steps, 1),  # its curricula divide by it
        checkpoint_interval=settings.steps_per_checkpoint,
        **{key: getattr(settings, key) for key in _SHARED_KEYS},
    )
