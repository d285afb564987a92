"""Three agents in a corridor, with a pit at one end and an exit behind a gate at the other.

The gate opens only when one of them has walked into the pit, which takes it out of the scene. The group earns 1 when
both others stand at the exit, and there is no other reward. A second fall ends the episode. With `stay: 1`, the fallen
agent stays in its group and can do nothing, so that the team keeps its size.
"""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, vector
from unity_bridge.mock.world import World

TEAM, PIT, GATE, EXIT, DECISIONS = 3, 0, 5, 7, 25


class Breach(Agents):
    """Teams of three that share a group reward, each in a corridor of its own."""

    behavior = "Breach"
    sensors = (vector(5),)
    branches = (3,)  # The actions are to stay, to go toward the pit, and to go toward the exit.

    def set_up(self) -> None:
        """Group the agents in threes, and read the parameter `stay`."""
        self.group = 1 + self.all // TEAM
        self.cell = np.zeros((self.count // TEAM, TEAM), int)
        self.age = np.zeros(len(self.cell), int)
        self.stays = self.world.parameter("stay", 0) > 0

    def _members(self, teams: np.ndarray) -> np.ndarray:
        return (teams[:, None] * TEAM + np.arange(TEAM)).ravel()

    def begin(self, rows: np.ndarray) -> None:
        """Put these agents' teams on distinct random cells, and bring back their fallen members."""
        teams = np.unique(rows // TEAM)
        self.age[teams] = 0
        self.cell[teams] = self.random.random((len(teams), GATE - 1)).argsort(axis=1)[:, :TEAM] + 2
        if len(fallen := np.setdiff1d(self._members(teams), self.enabled)):
            self.enable(fallen)

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the agent's cell, its teammates' cells, whether the gate is open, and whether it is at the exit."""
        cells, seat = self.cell[rows // TEAM], rows % TEAM
        own, *others = (cells[np.arange(len(rows)), (seat + turn) % TEAM] / EXIT for turn in range(TEAM))
        is_open = (cells == PIT).any(axis=1)
        return [np.column_stack([own, np.minimum(*others), np.maximum(*others), is_open, own == 1])]

    def act(self, rows: np.ndarray) -> None:
        """Move the agents, remove those that fall, and end the episodes that are won, lost or out of time."""
        if not self.step_count.any():
            return  # The trainer reset the scene earlier in this tick.
        before, farthest = self.cell, np.where((self.cell == PIT).any(axis=1), EXIT, GATE)[:, None]
        moves = np.array([0, -1, 1])[self.discrete[:, 0]].reshape(before.shape) * (before != PIT) * (before != EXIT)
        self.cell = np.minimum(before + moves, farthest)
        self.age += 1
        if not self.stays and len(falling := np.flatnonzero((self.cell == PIT) & (before != PIT))):
            self.disable(falling)
        solved = (self.cell == EXIT).sum(axis=1) == TEAM - 1
        over = solved | ((self.cell == PIT).sum(axis=1) > 1)
        late = ~over & (self.age == DECISIONS)
        for team in np.flatnonzero(over | late):
            self.world.record("Solved", float(solved[team]))
        self.group_reward[np.intersect1d(self._members(np.flatnonzero(solved)), self.enabled)] += 1
        for teams, interrupted in ((np.flatnonzero(over), False), (np.flatnonzero(late), True)):
            if len(teams):
                self.report_end(np.intersect1d(self._members(teams), self.enabled), interrupted)
                self.restart(self._members(teams))


def breach(world: World, count: int) -> list[Agents]:
    """Build the scene with a whole number of teams."""
    return [Breach(world, TEAM * max(count // TEAM, 1))]
