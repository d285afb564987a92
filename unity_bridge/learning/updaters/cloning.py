"""This updater runs rounds of behavioural cloning between an agent's own updates."""

from collections.abc import Iterator

import numpy as np

from unity_bridge.agents.base import Agent, Update
from unity_bridge.agents.cloning import Cloning
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.updaters.base import MEASURE_EVERY, Record, Updater, UpdaterWrapper, numbers_of

# A round goes through all demonstrations, which would swamp an agent that updates after every few decisions.
FEWEST_DECISIONS_BETWEEN = 1000


class CloningUpdater(UpdaterWrapper):
    """This wrapper follows the agent's own gradient steps with passes over the demonstrations."""

    def __init__(self, inner: Updater, agent: Agent, cloning: Cloning, random: np.random.Generator) -> None:
        super().__init__(inner)
        self._agent, self._cloning, self._random = agent, cloning, random
        self._since = FEWEST_DECISIONS_BETWEEN

    def learn(self, data: Transitions, progress: float, record: Record) -> Iterator[Update]:
        """Yield the inner updater's steps. Then run a round of cloning, if enough decisions came since the last."""
        self._since += data.size
        updated = False
        for update in self.inner.learn(data, progress, record):
            updated = True
            yield update
        # Cloning runs only after an update, so that every on-policy rollout comes from a single policy.
        if updated and self._since >= FEWEST_DECISIONS_BETWEEN:
            self._since = 0
            for index, update in enumerate(self._cloning.round(self._agent, progress, self._random)):
                if index % MEASURE_EVERY == 0:
                    record(numbers_of(update))
