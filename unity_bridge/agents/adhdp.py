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
from unity_bridge.networks.value_scale import ValueScale


@dataclass(frozen=True)
class ADHDPSettings(AdaptiveCriticSettings):
    """ADHDP's settings default to `tau: 1`, which makes the critic its own target."""

    tau: float = with_default(AdaptiveCriticSettings, "tau", 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.utility and self.n_step != 1:
            raise SettingsConflict("n_step", "with a utility, n_step must be 1, as only one step's cost is known.")


class ADHDP(AdaptiveCritic):
    """ADHDP learns the cost-to-go J(x, u) of a state and an action, and needs no model of the plant."""

    Settings = ADHDPSettings
    critic: ActionCritic

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.critic = ActionCritic(blueprint.spec, blueprint.network, copies=1)
        self.critic_optimizer = self.optimizer_for(self.critic)
        self.target = Target(self.critic)
        self.value_scale = ValueScale(self.target.with_source("last"))

    def critic_step(self, batch: ReplayBatch, rate: Tensor) -> Update:
        """Fit J(x, u) to the cost plus the discounted J of the next state under the current policy."""
        nothing, unit = self.one_hot(batch.action.discrete), self.value_scale.unit
        with torch.no_grad():
            critic, action = self.target.network, self.actor(batch.later).mode().continuous
            later = critic(critic.features(batch.later), action, nothing)[0, :, 0]
            target = self.cost(batch) / unit + batch.discount * later
        predicted = self.critic(self.critic.features(batch.now), batch.action.continuous, nothing)[0, :, 0]
        loss = (batch.weight * (predicted - target).square()).mean()
        self.critic_optimizer.step(loss, rate)
        return Update(
            lambda: {
                **self.measure_errors(batch, -predicted * unit, -target * unit),
                schema.LOSS_CRITIC: loss * unit.square(),
            },
            priorities=target - predicted.detach(),
        )

    def actor_step(self, batch: ReplayBatch, rate: Tensor) -> Update:
        """Move the actor toward actions with a lower J(x, u)."""
        with torch.no_grad():
            features = self.critic.features(batch.now)
        policy = self.actor(batch.now)
        loss = self.critic(features, policy.mode().continuous, self.one_hot(batch.action.discrete)).mean()
        self.actor_optimizer.step(policy.unsaturated(loss), rate)
        return Update(lambda: {schema.LOSS_ACTOR: loss * self.value_scale.unit})
