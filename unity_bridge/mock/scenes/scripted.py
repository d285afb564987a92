"""Episodes that no action changes, so that every metric has a known value.

Agents form groups of two. In even groups an episode has 4 decisions and truly ends; in odd ones it has 8 and is
interrupted. Each decision pays `pay` (0.25; the negative of it to team 1), and each episode pays its group 2.
Team 1 stays away for the first `late` ticks.
"""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, vector
from unity_bridge.mock.world import AVERAGE, HISTOGRAM, MOST_RECENT, SUM, World

SHORT, LONG = 4, 8
GROUP_REWARD = 2.0


class Scripted(Agents):
    """One team's agents, whose rewards and episode lengths are fixed."""

    behavior = "Scripted"
    sensors = (vector(2),)
    continuous_size = 1
    branches = (2,)

    def set_up(self) -> None:
        """Group the agents in pairs, and give the groups short and long episodes in turn."""
        self.group = 1 + self.all // 2 + self.team * self.count
        self.length = np.where(self.all // 2 % 2, LONG, SHORT)
        self.age = np.zeros(self.count, int)

    def begin(self, rows: np.ndarray) -> None:
        """Restart these agents' counts of decisions."""
        self.age[rows] = 0

    def deciding(self, academy_step: int) -> np.ndarray:
        """Return every agent, or none while the team is still away."""
        return self.enabled[:0] if self._is_away else self.enabled

    @property
    def _is_away(self) -> bool:
        return bool(self.team) and self.world.ticks <= self.world.parameter("late", 0)

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the episode's number of decisions so far and its length, both scaled to at most 1."""
        return [np.column_stack([self.age[rows], self.length[rows]]) / LONG]

    def act(self, rows: np.ndarray) -> None:
        """Pay the fixed rewards, record a statistic of each aggregation, and end the episodes that are due."""
        if self._is_away or not self.step_count.any():
            return  # The team is away, or the trainer reset the scene earlier in this tick.
        self.age += 1
        self.reward += self.world.parameter("pay", 0.25) * (-1 if self.team else 1)
        over = self.age == self.length
        self.group_reward[over] += GROUP_REWARD
        if self.team == 0:
            for value in (1.0, 3.0):
                self.world.record("Scripted/Average", value, AVERAGE)
                self.world.record("Scripted/MostRecent", value, MOST_RECENT)
                self.world.record("Scripted/Histogram", value, HISTOGRAM)
            self.world.record("Scripted/Sum", self.count, SUM)
            # This name has the same snake case as "Scripted/Average".
            self.world.record("scripted average", 7.0, AVERAGE)
        self.end(np.flatnonzero(over & (self.length == SHORT)))
        self.end(np.flatnonzero(over & (self.length == LONG)), interrupted=True)


def scripted(world: World, count: int) -> list[Agents]:
    """Build the scene with one team, or with two if the parameter `teams` is above 1."""
    return [Scripted(world, count, team) for team in range(2 if world.parameter("teams", 1) > 1 else 1)]
