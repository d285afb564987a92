"""Random network distillation (Burda et al. 2018): novelty is the error in predicting a fixed random network.

As in ML-Agents the reward is the summed squared error, with no running scale, so that `strength` carries over.
Departure from it: the reward is for the observation that an action leads to, as in the paper.
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from unity_bridge.agents.base import Agent, Update
from unity_bridge.agents.rewards.base import LearnedReward, LearnedRewardSettings
from unity_bridge.common.settings import with_default
from unity_bridge.experience.step_batch import StepBatch
from unity_bridge.metrics import schema
from unity_bridge.networks.capture.steps import captured
from unity_bridge.networks.layers import linear


@dataclass(frozen=True)
class RNDSettings(LearnedRewardSettings):
    """RND has the keys of all learned rewards, with a lower default learning rate."""

    learning_rate: float = with_default(LearnedRewardSettings, "learning_rate", 1e-4)


class RND(LearnedReward):
    """RND rewards observations on which a trained network still fails to imitate a fixed random one."""

    def __init__(self, agent: Agent, settings: RNDSettings) -> None:
        super().__init__(agent, settings)
        self.random = self.new_body().requires_grad_(False)
        self.predictor = self.new_body()
        self.guess = linear(self.predictor.size, self.random.size)
        # The first errors then come from the random network, and not from this layer's noise.
        nn.init.zeros_(self.guess.weight)
        self.create_optimizer(self.predictor, self.guess)

    def errors(self, sensors: tuple[Tensor, ...]) -> Tensor:
        """Return the summed squared prediction error on each observation."""
        return (self.guess(self.predictor.encode(sensors)) - self.random.encode(sensors)).square().sum(dim=1)

    def reward(self, steps: StepBatch) -> Tensor:
        """Return the error on each step's next observation."""
        return self.errors(steps.later)

    def update(self, steps: StepBatch, random: np.random.Generator) -> Update:
        """Train the predictor on these steps, which lowers their reward."""
        return self.fit(steps.later)

    @captured
    def fit(self, sensors: tuple[Tensor, ...]) -> Update:
        """Take one gradient step that lowers the error on these observations."""
        loss = self.errors(sensors).mean()
        self.optimizer.step(loss, self.settings.learning_rate)
        return Update(lambda: {schema.LOSS_RND: loss})
