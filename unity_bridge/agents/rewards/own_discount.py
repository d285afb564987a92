"""This module lets a critic with one output and one discount learn a reward signal that has another discount.

With d the signal's own discount and D the critic's, r + d V' = [r + (d - D) V'] + D V'. So if the signal's V is learned
here and the bracket is paid as reward, the critic learns the sum of all signals' values, each under its own discount.
This is the split of Romoff et al. 2019, Separating value functions across time-scales.
"""

import torch
from torch import Tensor, nn

from unity_bridge.agents.base import Signal
from unity_bridge.agents.off_policy import OffPolicyAgent, ReplayBatch
from unity_bridge.networks.action_critics import ActionCritic, Target
from unity_bridge.networks.value_scale import ValueScale


class OwnDiscount(nn.Module):
    """This extra critic learns the value of one reward signal under that signal's own discount."""

    def __init__(self, agent: OffPolicyAgent) -> None:
        super().__init__()
        self.critic = ActionCritic(agent.blueprint.spec, agent.blueprint.network, copies=1)
        self.optimizer = agent.optimizer_for(self.critic)
        self.target = Target(self.critic)
        self.value_scale = ValueScale(self.target.with_source("last"))

    @staticmethod
    def is_needed(agent: OffPolicyAgent, signal: Signal) -> bool:
        """Return True if the signal continues past endings, or has another discount than the agent's critic."""
        return not signal.episodic or signal.gamma != agent.blueprint.signals[0].gamma

    def learn(
        self, agent: OffPolicyAgent, batch: ReplayBatch, reward: Tensor, discount: Tensor, progress: float
    ) -> tuple[Tensor, Tensor]:
        """Take one gradient step. Return the corrected reward for the agent's critic, and this critic's estimates."""
        self.value_scale.follow(reward, discount)
        unit = self.value_scale.unit
        with torch.no_grad():
            continuous, discrete = agent.actor.head.to_unity(agent.actor(batch.later).sample())
            critic = self.target.network
            later = critic(critic.features(batch.later), continuous, agent.one_hot(discrete))[0, :, 0]
        features = self.critic.features(batch.now)
        predicted = self.critic(features, batch.action.continuous, agent.one_hot(batch.action.discrete))[0, :, 0]
        loss = (batch.weight * (predicted - reward / unit - discount * later).square()).mean()
        self.optimizer.step(loss, agent.settings.learning_rate_at(progress))
        self.target.follow(agent.settings.tau)
        return reward + (discount - batch.discount) * later * unit, predicted.detach() * unit
