"""Random play, the baseline that is the same in every scene."""

import numpy as np

from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import Actions, Observations
from unity_bridge.networks.actor import Decisions


class RandomPolicy:
    """Draws each continuous action evenly from -1 to 1, and each branch's choice evenly among those that are allowed.

    `state_size` is that of the policies that play the same behaviour beside it.
    """

    version = team_size = 0

    def __init__(self, spec: BehaviorSpec, random: np.random.Generator, role: int, state_size: int = 0) -> None:
        self._actions, self._random = spec.actions, random
        self.role, self.state_size = role, state_size

    def act(self, observations: Observations) -> Decisions:
        """Return random actions, and leave the memory as it is."""
        rows, branches = len(observations.mask), self._actions.branches
        continuous = self._random.uniform(-1, 1, (rows, self._actions.continuous)).astype(np.float32)
        lots = np.split(observations.mask + self._random.random(observations.mask.shape), np.cumsum(branches), axis=1)
        discrete = np.array([each.argmax(axis=1) for each in lots[:-1]], np.int64).reshape(len(branches), rows).T
        actions = Actions(continuous, discrete)
        return Decisions(actions, actions, np.zeros(rows, np.float32), observations.memory)
