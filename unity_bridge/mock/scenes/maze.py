"""A winding corridor with one reward, at its far end. A random walk all but never gets there in time."""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, vector

WIDTH, LANES = 7, 4  # The lanes are joined at alternate ends.
MOVES = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])


def _open_cells() -> np.ndarray:
    """Return which cells can be entered, in a grid that is surrounded by walls."""
    cells = np.zeros((WIDTH + 2, 2 * LANES + 1), bool)
    cells[1:-1, 1::2] = True
    for lane in range(LANES - 1):
        cells[1 if lane % 2 else WIDTH, 2 * lane + 2] = True
    return cells


OPEN = _open_cells()
START, GOAL = (1, 1), (WIDTH if LANES % 2 else 1, 2 * LANES - 1)


class Maze(Agents):
    """Agents that have 50 moves to reach the end of the corridor."""

    behavior = "Maze"
    sensors = (vector(sum(OPEN.shape)),)
    branches = (len(MOVES),)
    max_step = 50

    def set_up(self) -> None:
        """Create each agent's position."""
        self.place = np.zeros((self.count, 2), int)

    def begin(self, rows: np.ndarray) -> None:
        """Put these agents at the start."""
        self.place[rows] = START

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return each agent's two coordinates, each one-hot."""
        return [np.hstack([np.eye(size)[self.place[rows, axis]] for axis, size in enumerate(OPEN.shape)])]

    def act(self, rows: np.ndarray) -> None:
        """Move unless a wall is in the way. The goal pays 1 and ends the episode."""
        ahead = self.place + MOVES[self.discrete[:, 0]]
        self.place = np.where(OPEN[ahead[:, 0], ahead[:, 1], None], ahead, self.place)
        arrived = np.flatnonzero((self.place == GOAL).all(axis=1))
        self.reward[arrived] += 1
        self.end(arrived)
