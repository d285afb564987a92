"""Gives a value to the keys that shape a behaviour's networks, where its config leaves them unset.

A new PPO run with memory gets the layers with which an LSTM learns soonest. Any other run keeps the layers of the
weights that it starts from, so that those fit.
"""

import dataclasses
from typing import Any

from unity_bridge.agents.ppo import PPO
from unity_bridge.agents.registry import agent_types
from unity_bridge.checkpoints.files import newest_of_ours
from unity_bridge.checkpoints.warm_start import source_of
from unity_bridge.config.behavior import BehaviorSettings
from unity_bridge.learning.run import Run

_FOR_MEMORY = {
    "network_settings": {"layer_norm": True, "memory_skip": True},
    # A critic that shares the LSTM teaches it what to remember, long before the policy gains from that.
    "hyperparameters": {"shared_critic": True},
}


def with_network_defaults(behavior: str, settings: BehaviorSettings, run: Run) -> BehaviorSettings:
    """Return the settings with `layer_norm`, `memory_skip` and `shared_critic` turned on where that is the default."""
    agent_type, network = agent_types()[settings.trainer_type], settings.network_settings
    if (model := _earlier_settings(behavior, settings, run)) is None:
        model = _FOR_MEMORY if network.memory and issubclass(agent_type, PPO) else {}
    unfit = {"memory_skip": not network.memory, "shared_critic": network.critic_only or agent_type.for_teams}
    sections = {}
    for section, keys in _FOR_MEMORY.items():
        own, wanted = getattr(settings, section), model.get(section, {})
        unset = [key for key in keys if getattr(own, key, False) is None and not unfit.get(key)]
        sections[section] = dataclasses.replace(own, **{key: True for key in unset if wanted.get(key)})
    return dataclasses.replace(settings, **sections)


def _earlier_settings(behavior: str, settings: BehaviorSettings, run: Run) -> dict[str, Any] | None:
    """Return the settings of the weights that the behaviour starts from, or None if it starts from nothing."""
    if run.resume and (resumed := newest_of_ours(run.checkpoints_of(behavior).folder)):
        return resumed["settings"]
    source = source_of(behavior, settings, run.initialize_from)
    return source and source[1].get("settings", {})  # A stock trainer stores none, and has none of these layers.
