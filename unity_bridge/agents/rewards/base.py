"""What the learned rewards share."""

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
    return {"strength": "strength is below 0, so this reward is avoided."} if strength < 0 else {}


@dataclass(frozen=True)
class LearnedRewardSettings:
    gamma: float = setting(0.99, "Discount per decision.", at_least=0, at_most=1)
    strength: float = setting(1.0, "Weight of this reward.")
    learning_rate: float = setting(3e-4, "Adam's step size for this signal's networks.", at_least=0, at_most=1)
    network_settings: NetworkSettings | None = setting(
        None, "This signal's networks: the keys and defaults of a behaviour's. `memory` has no effect."
    )
    encoding_size: int | None = setting(
        None, "The old name of `hidden_units`; it counts if there are no `network_settings`.", at_least=1, at_most=8192
    )

    # Novelty does not stop at an episode's end, and an agent that thought so would shun every risk (Burda et al. 2018).
    episodic: ClassVar[bool] = False

    @property
    def network(self) -> NetworkSettings:
        network = self.network_settings or NetworkSettings(hidden_units=self.encoding_size or 128)
        return dataclasses.replace(network, memory=None)

    def doubts(self) -> dict[str, str]:
        doubts = doubts_of_strength(self.strength)
        if self.network.critic_only:
            doubts["network_settings"] = (
                "critic_only has no effect here. It belongs in the behaviour's network_settings."
            )
        return doubts

    def signal(self, name: str) -> Signal:
        return Signal(name, self.gamma, self.strength, self.episodic)


class LearnedReward(nn.Module):
    def __init__(self, agent: Agent, settings: LearnedRewardSettings) -> None:
        super().__init__()
        self.settings, self.spec, self.device = settings, agent.blueprint.spec, agent.device
        self.action_size = self.spec.actions.continuous + self.spec.actions.mask_size
        self.normalizer = Normalizer(self.spec.sensors, settings.network.normalize).to(self.device)
        self._make_optimizer, self._to_unity = agent.blueprint.make_optimizer, agent.actor.head.to_unity

    def new_body(self) -> Body:
        return Body(self.spec, self.settings.network).to(self.device)

    def create_optimizer(self, *modules: nn.Module) -> None:
        parameters = [parameter for module in modules for parameter in module.to(self.device).parameters()]
        self.optimizer = self._make_optimizer(parameters, MAX_GRAD_NORM)

    def to_tensors(self, steps: StepBatch, in_unity_range: bool = False) -> StepBatch:
        now, later, action, terminated = tables.map_arrays(lambda array: torch.from_numpy(array).to(self.device), steps)
        action = action if in_unity_range else self._to_unity(action)
        return StepBatch(self._scaled(now), self._scaled(later), action, terminated.float())

    def flat_action(self, steps: StepBatch) -> Tensor:
        return torch.cat([steps.action.continuous, one_hot(steps.action.discrete, self.spec.actions.branches)], dim=1)

    def _scaled(self, sensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return self.normalizer([x / 255 if x.dtype == torch.uint8 else x for x in sensors])

    def reward(self, steps: StepBatch) -> Tensor:
        """[rows], before `strength`."""
        raise NotImplementedError

    def update(self, steps: StepBatch, random: np.random.Generator) -> Update:
        raise NotImplementedError
