"""A cue is shown once, and asked for five decisions later. Actions leave no trace, so the agent needs memory."""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, vector

DELAY = 5


class Recall(Agents):
    """Agents that must remember one of two cues."""

    behavior = "Recall"
    sensors = (vector(2),)
    branches = (2,)

    def set_up(self) -> None:
        """Create each agent's cue and its count of decisions."""
        self.cue, self.age = np.zeros(self.count, int), np.zeros(self.count, int)

    def begin(self, rows: np.ndarray) -> None:
        """Draw a new cue for each of these agents."""
        self.cue[rows], self.age[rows] = self.random.integers(2, size=len(rows)), 0

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the cue as -1 or 1 on the first decision and 0 after it, and whether it is being asked for."""
        age = self.age[rows]
        return [np.stack([(2.0 * self.cue[rows] - 1) * (age == 0), age == DELAY], axis=1)]

    def act(self, rows: np.ndarray) -> None:
        """On the last decision, pay 1 for the right cue and end the episode."""
        if not self.step_count.any():
            return  # The trainer reset the scene earlier in this tick, and nobody has seen the new cue yet.
        asked = np.flatnonzero(self.age == DELAY)
        self.age += 1
        self.reward[asked] = self.discrete[asked, 0] == self.cue[asked]
        self.end(asked)
