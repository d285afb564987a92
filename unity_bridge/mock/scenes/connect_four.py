"""Connect Four on 6 rows and 7 columns. Only the side to move asks for a decision, and either side may begin.

A win pays 1, a loss -1 and a draw 0. Full columns are masked. An agent sees its own discs and then the other's, as 84
values or, with `image: 1`, as a 2 x 6 x 7 image. With `opponent: 1` the second side is played by a script, and the
trainer never sees it. The script wins if it can, else blocks a win, and otherwise moves at random.
"""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, Sensor, end_together, vector
from unity_bridge.mock.world import World

ROWS, COLUMNS = 6, 7
# This has the four cells of every line that wins, as [lines, 4]. Cells are numbered row by row, from the bottom.
LINES = np.array(
    [
        [(row + step * up) * COLUMNS + column + step * right for step in range(4)]
        for row, column in np.ndindex(ROWS, COLUMNS)
        for up, right in ((0, 1), (1, 0), (1, 1), (1, -1))
        if row + 3 * up < ROWS and 0 <= column + 3 * right < COLUMNS
    ]
)
_CELLS_OF_LINES = np.eye(ROWS * COLUMNS, dtype=np.float32)[LINES].sum(axis=1)


class Side(Agents):
    """One team's players, one at each board."""

    behavior = "ConnectFour"
    branches = (COLUMNS,)

    def __init__(self, world: World, boards: "Boards", team: int) -> None:
        self.boards = boards
        is_image = world.parameter("image", 0) > 0
        self.sensors = (Sensor("BoardGrid", (2, ROWS, COLUMNS)) if is_image else vector(2 * ROWS * COLUMNS),)
        super().__init__(world, boards.count, team)

    def begin(self, rows: np.ndarray) -> None:
        """Clear these boards. The first team does that for both."""
        if self.team == 0:
            self.boards.clear(rows)

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the agent's own discs, and then the other side's."""
        return [self.boards.discs[rows][:, [self.team, 1 - self.team]].reshape(len(rows), *self.sensors[0].shape)]

    def forbidden(self, rows: np.ndarray) -> np.ndarray:
        """Return the columns that are full."""
        return self.boards.heights[rows] == ROWS

    def deciding(self, academy_step: int) -> np.ndarray:
        """Return the agents whose turn it is."""
        rows = np.flatnonzero(self.boards.turn == self.team)
        self.boards.is_asked[rows] = True
        return rows

    def acting(self, decided: np.ndarray) -> np.ndarray:
        """Return the agents that have just decided, unless the trainer has reset their boards instead of answering."""
        return decided[self.boards.is_asked[decided]]

    def act(self, rows: np.ndarray) -> None:
        """Drop each agent's disc, and let the script answer if there is one."""
        self.boards.drop(rows, self.discrete[rows, 0])
        self.boards.let_script_move(rows)


class Boards:
    """The state of all games, which the teams share."""

    def __init__(self, world: World, count: int) -> None:
        self.count, self._random = count, world.random
        self.discs = np.zeros((count, 2, ROWS * COLUMNS), np.float32)
        self.heights, self.turn = np.zeros((count, COLUMNS), int), np.zeros(count, int)
        self.is_asked = np.zeros(count, bool)
        self._has_script = world.parameter("opponent", 0) > 0
        self.sides = [Side(world, self, team) for team in range(1 if self._has_script else 2)]

    def clear(self, boards: np.ndarray) -> None:
        """Begin new games, and draw the side that moves first in each."""
        self.discs[boards], self.heights[boards], self.is_asked[boards] = 0, 0, False
        self.turn[boards] = self._random.integers(2, size=len(boards))
        self.let_script_move(boards)

    def drop(self, boards: np.ndarray, columns: np.ndarray) -> None:
        """Make one move on each of these boards, and end the games that are won or drawn."""
        movers = self.turn[boards]
        self.discs[boards, movers, self.heights[boards, columns] * COLUMNS + columns] = 1
        self.heights[boards, columns] += 1
        self.turn[boards] = 1 - movers
        has_won = (self.discs[boards, movers] @ _CELLS_OF_LINES.T == 4).any(axis=1)
        for side in self.sides:
            side.reward[boards] += has_won * np.where(movers == side.team, 1, -1)
        if len(over := boards[has_won | (self.heights[boards] == ROWS).all(axis=1)]):
            end_together(self.sides, [over] * len(self.sides))

    def let_script_move(self, boards: np.ndarray) -> None:
        """Play the second side's move on those of the boards where it is due, if a script has that side."""
        if not self._has_script or not len(boards := boards[self.turn[boards] == 1]):
            return
        heights = self.heights[boards]
        completing = (self.discs[boards] @ _CELLS_OF_LINES.T == 3) @ _CELLS_OF_LINES > 0
        urgency = completing[:, 0] + 2 * completing[:, 1]
        next_cells = np.minimum(heights, ROWS - 1) * COLUMNS + np.arange(COLUMNS)
        merit = np.take_along_axis(urgency, next_cells, axis=1) + self._random.random(heights.shape)
        self.drop(boards, np.where(heights < ROWS, merit, -1).argmax(axis=1))


def connect_four(world: World, count: int) -> list[Agents]:
    """Build the scene with a board for every two agents."""
    return list(Boards(world, max(count // 2, 1)).sides)
