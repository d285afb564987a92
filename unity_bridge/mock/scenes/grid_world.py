"""Unity's GridWorld: reach the kind of target that the goal signal names, seen through a camera from above.

The rules are Unity's. The picture is a flat drawing of the same things, not Unity's rendering.
"""

import functools
import io
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from unity_bridge.mock.agents import Agents, Sensor

HEIGHT, WIDTH = 64, 84
MOVES = np.array([(0, 0), (0, 1), (0, -1), (-1, 0), (1, 0)])  # The moves are stay, +z, -z, -x and +x.
PLUS, EX = 0, 1
_LARGEST_GRID = 16
_BACKGROUND, _FLOOR, _AGENT = (49, 49, 49), (110, 110, 110), (40, 130, 230)
_TARGET_COLORS = ((60, 200, 90), (225, 60, 50))

Cell = tuple[int, int]


@functools.lru_cache(maxsize=20_000)
def _picture(size: int, agent: Cell | None, targets: tuple[tuple[Cell, int], ...]) -> bytes:
    image = Image.new("RGB", (WIDTH, HEIGHT), _BACKGROUND)
    if agent is not None:
        draw, side = ImageDraw.Draw(image), (HEIGHT - 4) // size
        left, top = (WIDTH - side * size) // 2, (HEIGHT - side * size) // 2
        draw.rectangle((left, top, left + side * size - 1, top + side * size - 1), _FLOOR)

        def box(cell: Cell) -> tuple[int, int, int, int]:
            x, y = left + cell[0] * side, top + (size - 1 - cell[1]) * side
            return x + 1, y + 1, x + side - 2, y + side - 2

        for cell, kind in targets:
            x0, y0, x1, y1 = box(cell)
            x, y = (x0 + x1) // 2, (y0 + y1) // 2
            for stroke in [(x0, y, x1, y), (x, y0, x, y1)] if kind == PLUS else [(x0, y0, x1, y1), (x0, y1, x1, y0)]:
                draw.line(stroke, _TARGET_COLORS[kind], max(side // 4, 1))
        draw.rectangle(box(agent), _AGENT)
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()


class GridWorld(Agents):
    """Agents that each walk a small grid with two kinds of target, a plus and an X."""

    behavior = "GridWorld"
    sensors = (Sensor("RenderTextureSensor", (3, HEIGHT, WIDTH), png=True), Sensor("VectorSensor", (2,), goal=True))
    branches = (5,)
    max_step = 100

    def set_up(self) -> None:
        """Create each agent's grid."""
        self.size = np.zeros(self.count, int)
        self.cell = np.zeros((self.count, 2), int)
        self.goal = np.zeros(self.count, int)
        self.targets: list[dict[Cell, int]] = [{} for _ in range(self.count)]

    def begin(self, rows: np.ndarray) -> None:
        """Read the parameters, put the agent and the targets on distinct cells, and choose the goal."""
        read = self.world.parameter
        for row in rows:
            size = self.size[row] = min(max(int(read("gridSize", 5)), 2), _LARGEST_GRID)
            kinds = [PLUS] * int(read("numPlusGoals", 1)) + [EX] * int(read("numExGoals", 1))
            cells = [divmod(place, size) for place in self.random.permutation(size * size).tolist()]
            self.cell[row], self.targets[row] = cells[0], dict(zip(cells[1:], kinds, strict=False))
            self.goal[row] = self.random.integers(2)

    def _cell(self, row: int) -> Cell:
        return int(self.cell[row, 0]), int(self.cell[row, 1])

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return a PNG of each grid, and the one-hot goal."""
        if self.world.graphics:
            pictures = [
                _picture(int(self.size[row]), self._cell(row), tuple(self.targets[row].items())) for row in rows
            ]
        else:  # Under -nographics, Unity's cameras render nothing.
            pictures = [_picture(1, None, ())] * len(rows)
        return [pictures, np.eye(2)[self.goal[rows]]]

    def forbidden(self, rows: np.ndarray) -> np.ndarray:
        """Forbid the moves that would leave the grid."""
        reached = self.cell[rows, None] + MOVES
        return ((reached < 0) | (reached >= self.size[rows, None, None])).any(axis=2)

    def act(self, rows: np.ndarray) -> None:
        """Move at a cost of 0.01. A target ends the episode, and pays 1 if it is the goal and -1 otherwise."""
        self.reward -= 0.01
        self.cell = np.clip(self.cell + MOVES[self.discrete[:, 0]], 0, self.size[:, None] - 1)
        arrived = [row for row in rows if self._cell(row) in self.targets[row]]
        for row in arrived:
            self.reward[row] = 1 if self.targets[row][self._cell(row)] == self.goal[row] else -1
        self.end(np.array(arrived, int))
