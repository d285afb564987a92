"""Action-dependent heuristic dynamic programming (Werbos 1992; Si and Wang 2001): a critic J(x, u), and no model.

    critic: J(x, u) -> U + gamma J(x', policy(x'))        actor: down dJ/du

Unlike DDPG it has no target actor, it learns in phases, and by default the critic is its own target (`tau: 1`).
Departure: it learns from batches of the latest `buffer_size` decisions and not from one at a time, as a scene's many
agents send theirs all at once.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from unity_bridge.agents.adaptive_critic import AdaptiveCritic, AdaptiveCriticSettings
from unity_bridge.agents.base import Blueprint, Update
from unity_bridge.agents.off_policy import ReplayBatch
from unity_bridge.common.settings import SettingsConflict, with_default
from unity_bridge.metrics import schema
from unity_bridge.networks.action_critics import ActionCritic, Target


@dataclass(frozen=True)
class ADHDPSettings(AdaptiveCriticSettings):
    tau: float = with_default(AdaptiveCriticSettings, "tau", 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.utility and self.n_step != 1:
            raise SettingsConflict("n_step", "with a utility, n_step must be 1: replay keeps no cost between.")


class ADHDP(AdaptiveCritic):
    Settings = ADHDPSettings
    critic: ActionCritic

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.critic = ActionCritic(blueprint.spec, blueprint.network, copies=1)
        self.critic_optimizer = self.optimizer_for(self.critic)
        self.target = Target(self.critic)

    def _cost(self, batch: ReplayBatch) -> Tensor:
        if self.utility is None:
            return -batch.reward
        cost = self.utility(self.actor.normalizer, batch.now.picked_sensors(), batch.action.continuous)
        return cost + self.utility.ending_cost * (batch.discount == 0)

    def critic_step(self, batch: ReplayBatch, rate: Tensor) -> Update:
        nothing = self.one_hot(batch.action.discrete)
        with torch.no_grad():
            critic, action = self.target.network, self.actor(batch.later).mode().continuous
            target = self._cost(batch) + batch.discount * critic(critic.features(batch.later), action, nothing)[0, :, 0]
        predicted = self.critic(self.critic.features(batch.now), batch.action.continuous, nothing)[0, :, 0]
        loss = (batch.weight * (predicted - target).square()).mean()
        self.critic_optimizer.step(loss, rate)
        return Update(
            lambda: {**self.measure_errors(batch, -predicted, -target), schema.LOSS_CRITIC: loss},
            priorities=target - predicted.detach(),
        )

    def actor_step(self, batch: ReplayBatch, rate: Tensor) -> Update:
        with torch.no_grad():
            features = self.critic.features(batch.now)
        action = self.actor(batch.now).mode().continuous
        loss = self.critic(features, action, self.one_hot(batch.action.discrete)).mean()
        self.actor_optimizer.step(loss, rate)
        return Update(lambda: {schema.LOSS_ACTOR: loss})
