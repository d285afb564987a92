"""Two behaviours whose agents come, go and decide at random times.

Cranes first appear well into the run.

A decision's reward arrives with that agent's next entry, so a trainer learns only if it pairs entries correctly.
"""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, vector
from unity_bridge.mock.world import World

DECISION_CHANCE, RETURN_CHANCE = 0.6, 0.3
FEWEST_JOBS, MOST_JOBS = 2, 6
BERTHS = 3


class _Visitors(Agents):
    """Agents that enter the scene at random, do a few jobs, and leave."""

    first_tick = 0

    def set_up(self) -> None:
        self.enabled = self.all[:0]
        self.order = np.zeros(self.count)
        self.jobs, self.jobs_done = np.zeros(self.count, int), np.zeros(self.count, int)

    def begin(self, rows: np.ndarray) -> None:
        self.jobs[rows], self.jobs_done[rows] = self.random.integers(FEWEST_JOBS, MOST_JOBS + 1, len(rows)), 0
        self.order[rows] = self.random.random(len(rows))

    def deciding(self, academy_step: int) -> np.ndarray:
        return self.enabled[self.random.random(len(self.enabled)) < DECISION_CHANCE]

    def acting(self, decided: np.ndarray) -> np.ndarray:
        return decided

    def quality(self, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def act(self, rows: np.ndarray) -> None:
        self.reward[rows] += self.quality(rows) / self.jobs[rows]
        self.jobs_done[rows] += 1
        self.order[rows] = self.random.random(len(rows))
        self.disable(rows[self.jobs_done[rows] == self.jobs[rows]])

    def physics(self) -> None:
        if self.world.ticks >= self.first_tick:
            away = np.setdiff1d(self.all, self.enabled)
            self.enable(away[self.random.random(len(away)) < RETURN_CHANCE])


class Tugs(_Visitors):
    """Agents whose continuous action must match the order that they observe."""

    behavior = "Tug"
    sensors = (vector(1),)
    continuous_size = 1

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the order, a number from 0 to 1."""
        return [self.order[rows, None]]

    def quality(self, rows: np.ndarray) -> np.ndarray:
        """Return a score from 0 to 1 for how near the action is to the order, once that is scaled to ±0.8."""
        return np.maximum(1 - np.abs(self.continuous[rows, 0] - (1.6 * self.order[rows] - 0.8)), 0)


class Cranes(_Visitors):
    """Agents whose discrete action must name the berth that they observe."""

    behavior = "Crane"
    sensors = (vector(BERTHS),)
    branches = (BERTHS,)
    first_tick = 200

    def _berth(self, rows: np.ndarray) -> np.ndarray:
        return (self.order[rows] * BERTHS).astype(int)

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the berth, one-hot."""
        return [np.eye(BERTHS)[self._berth(rows)]]

    def quality(self, rows: np.ndarray) -> np.ndarray:
        """Return whether each agent chose the right berth."""
        return self.discrete[rows, 0] == self._berth(rows)


def harbor(world: World, count: int) -> list[Agents]:
    """Build the scene with `count` tugs and as many cranes."""
    return [Tugs(world, count), Cranes(world, count)]
