"""The intrinsic curiosity module (Pathak et al. 2017): the reward is a forward model's error.

It predicts features that an inverse model shapes, so they hold what the agent can affect. Sizes, weights and the
bound on the reward are ML-Agents'. Departures: only the inverse model trains the features, and the forward model
predicts their change once they are standardised (Burda et al. 2019). Otherwise its error is largest where the features
have grown largest, which is where the agent has been most.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from unity_bridge.agents.base import Agent, Update
from unity_bridge.agents.rewards.base import LearnedReward, LearnedRewardSettings
from unity_bridge.experience.step_batch import StepBatch
from unity_bridge.metrics import schema
from unity_bridge.networks.capture.steps import captured
from unity_bridge.networks.layers import hidden_layers, linear

WIDTH = 256
FORWARD_SHARE = 0.2


@dataclass(frozen=True)
class CuriositySettings(LearnedRewardSettings):
    """Curiosity has only the keys that all learned rewards have."""


class Curiosity(LearnedReward):
    """Curiosity rewards the steps whose outcome a forward model predicts badly."""

    def __init__(self, agent: Agent, settings: CuriositySettings) -> None:
        super().__init__(agent, settings)
        self.encoder = self.new_body()
        size = self.encoder.size
        self.inverse_model = nn.Sequential(hidden_layers(2 * size, WIDTH, 1), linear(WIDTH, self.action_size))
        self.forward_model = nn.Sequential(hidden_layers(size + self.action_size, WIDTH, 1), linear(WIDTH, size))
        self.create_optimizer(self.encoder, self.inverse_model, self.forward_model)

    def _features(self, steps: StepBatch) -> tuple[Tensor, ...]:
        """Return the features before and after each step. One pass for both costs less than two."""
        return self.encoder.encode([torch.cat(pair) for pair in zip(steps.now, steps.later, strict=True)]).chunk(2)

    def _surprise(self, features: tuple[Tensor, ...], steps: StepBatch) -> Tensor:
        now, later = (nn.functional.layer_norm(each.detach(), each.shape[1:]) for each in features)
        change = self.forward_model(torch.cat([now, self.flat_action(steps)], dim=1))
        return (now + change - later).square().mean(dim=1)

    def reward(self, steps: StepBatch) -> Tensor:
        """Return the forward model's error on each step, capped so that it is at most 1 after `strength`."""
        surprise = self._surprise(self._features(steps), steps)
        return surprise.clamp(max=1 / max(self.settings.strength, 1e-8))

    def update(self, steps: StepBatch, random: np.random.Generator) -> Update:
        """Train the inverse model to predict the action, and the forward model to predict the next features."""
        return self._step(steps)

    @captured
    def _step(self, steps: StepBatch) -> Update:
        features, actions = self._features(steps), self.spec.actions
        guessed = self.inverse_model(torch.cat(features, dim=1))
        continuous, *branches = guessed.split([actions.continuous, *actions.branches], dim=1)
        inverse_loss = (continuous - steps.action.continuous).square().sum(dim=1).mean()
        for index, logits in enumerate(branches):
            inverse_loss = inverse_loss + nn.functional.cross_entropy(logits, steps.action.discrete[:, index])
        forward_loss = self._surprise(features, steps).mean()
        loss = FORWARD_SHARE * forward_loss + (1 - FORWARD_SHARE) * inverse_loss
        self.optimizer.step(loss, self.settings.learning_rate)
        return Update(
            lambda: {schema.LOSS_CURIOSITY_FORWARD: forward_loss, schema.LOSS_CURIOSITY_INVERSE: inverse_loss}
        )
