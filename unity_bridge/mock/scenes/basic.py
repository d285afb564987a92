"""Unity's Basic: a line of cells with a small goal near the start and a large one farther away."""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, Sensor

CELLS, START, SMALL_GOAL, LARGE_GOAL = 20, 10, 7, 17


class Basic(Agents):
    """Agents that walk left or right along a line until they reach a goal."""

    behavior = "Basic"
    sensors = (Sensor("Basic", (CELLS,)),)
    branches = (3,)

    def set_up(self) -> None:
        """Create each agent's position."""
        self.cell = np.zeros(self.count, int)

    def begin(self, rows: np.ndarray) -> None:
        """Put these agents on the starting cell."""
        self.cell[rows] = START

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return each agent's cell, one-hot."""
        return [np.eye(CELLS)[self.cell[rows]]]

    def act(self, rows: np.ndarray) -> None:
        """Move at a cost of 0.01. The small goal pays 0.1 and the large one 1, and both end the episode."""
        self.cell += np.array([0, -1, 1])[self.discrete[:, 0]]
        self.reward += -0.01 + 0.1 * (self.cell == SMALL_GOAL) + (self.cell == LARGE_GOAL)
        if len(arrived := np.flatnonzero((self.cell == SMALL_GOAL) | (self.cell == LARGE_GOAL))):
            # Unity reloads the scene here, which gives the agent a new id.
            self.disable(arrived)
            self.enable(arrived)
