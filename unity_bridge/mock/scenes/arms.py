"""Two arms: one pays 0.5 for certain, and the other pays 2 three times in four and costs 2 otherwise."""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, vector

SAFE = 0


class Arms(Agents):
    """Agents that play a two-armed bandit, with one pull per episode."""

    behavior = "Arms"
    sensors = (vector(1),)
    branches = (2,)

    def begin(self, rows: np.ndarray) -> None:
        """Do nothing, because a bandit has no state."""

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return a constant observation."""
        return [np.ones((len(rows), 1))]

    def act(self, rows: np.ndarray) -> None:
        """Pay each agent for its arm, record the share that chose the safe one, and end the episodes."""
        safe = self.discrete[:, 0] == SAFE
        self.world.record("Safe arm", safe.mean())
        self.reward += np.where(safe, 0.5, np.where(self.random.random(self.count) < 0.75, 2, -2))
        self.end(rows)
