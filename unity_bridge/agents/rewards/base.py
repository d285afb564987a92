"""This module holds the base class and the common settings of the learned rewards."""

import dataclasses
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from unity_bridge.agents.base import Agent, Signal, Update
from unity_bridge.common.settings import setting
from unity_bridge.experience import tables
from unity_bridge.experience.step_batch import StepBatch
from unity_bridge.networks.body import Body
from unity_bridge.networks.layers import one_hot
from unity_bridge.networks.normalizer import Normalizer
from unity_bridge.networks.settings import NetworkSettings

MAX_GRAD_NORM = 10.0


def doubts_of_strength(strength: float) -> dict[str, str]:
    """Return a warning, by key, if a reward's `strength` is negative."""
    return {"strength": "strength is below 0, so this reward is avoided."} if strength < 0 else {}


@dataclass(frozen=True)
class LearnedRewardSettings:
    """Every learned reward has these keys under its entry in `reward_signals`."""

    gamma: float = setting(0.99, "Discount per decision.", at_least=0, at_most=1)
    strength: float = setting(1.0, "Weight of this reward.")
    learning_rate: float = setting(3e-4, "Adam's step size for this signal's networks.", at_least=0, at_most=1)
    network_settings: NetworkSettings | None = setting(
        None, "This signal's networks: the keys and defaults of a behaviour's. `memory` has no effect."
    )
    encoding_size: int | None = setting(
        None, "The old name of `hidden_units`; it counts if there are no `network_settings`.", at_least=1, at_most=8192
    )

    # Novelty continues past an episode's end. Otherwise the agent would avoid every risk (Burda et al. 2018).
    episodic: ClassVar[bool] = False

    @property
    def network(self) -> NetworkSettings:
        """The settings of this reward's networks, which never have memory."""
        network = self.network_settings or NetworkSettings(hidden_units=self.encoding_size or 128)
        return dataclasses.replace(network, memory=None)

    def doubts(self) -> dict[str, str]:
        """Return a warning, by key, for a negative strength and for network settings that have no effect."""
        doubts = doubts_of_strength(self.strength)
        if self.network.critic_only:
            doubts["network_settings"] = (
                "critic_only has no effect here. It belongs in the behaviour's network_settings."
            )
        return doubts

    def signal(self, name: str) -> Signal:
        """Return this reward's discount and weight as a `Signal` with the given name."""
        return Signal(name, self.gamma, self.strength, self.episodic)


class LearnedReward(nn.Module):
    """A learned reward scores single steps with networks that train alongside the agent."""

    def __init__(self, agent: Agent, settings: LearnedRewardSettings) -> None:
        super().__init__()
        self.settings, self.spec, self.device = settings, agent.blueprint.spec, agent.device
        self.may_capture = agent.may_capture
        self.action_size = self.spec.actions.continuous + self.spec.actions.mask_size
        self.normalizer = Normalizer(self.spec.sensors, settings.network.normalize).to(self.device)
        self._make_optimizer, self._to_unity = agent.blueprint.make_optimizer, agent.actor.head.to_unity

    def new_body(self) -> Body:
        """Build an observation encoder with this reward's network settings."""
        return Body(self.spec, self.settings.network).to(self.device)

    def create_optimizer(self, *modules: nn.Module) -> None:
        """Move the modules to the device, and set `self.optimizer` to train them."""
        parameters = [parameter for module in modules for parameter in module.to(self.device).parameters()]
        self.optimizer = self._make_optimizer(parameters, MAX_GRAD_NORM)

    def to_tensors(self, steps: StepBatch, in_unity_range: bool = False) -> StepBatch:
        """Return the steps as `reward` and `update` take them: normalised tensors, with actions in Unity's range."""
        now, later, action, terminated = tables.map_arrays(lambda array: torch.from_numpy(array).to(self.device), steps)
        action = action if in_unity_range else self._to_unity(action)
        return StepBatch(self._scaled(now), self._scaled(later), action, terminated.float())

    def flat_action(self, steps: StepBatch) -> Tensor:
        """Return each step's continuous actions, followed by its discrete ones as one-hot columns."""
        return torch.cat([steps.action.continuous, one_hot(steps.action.discrete, self.spec.actions.branches)], dim=1)

    def _scaled(self, sensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return self.normalizer([x / 255 if x.dtype == torch.uint8 else x for x in sensors])

    def reward(self, steps: StepBatch) -> Tensor:
        """Return the reward of each step, [rows], before `strength` is applied."""
        raise NotImplementedError

    def update(self, steps: StepBatch, random: np.random.Generator) -> Update:
        """Take one gradient step on this reward's networks."""
        raise NotImplementedError
