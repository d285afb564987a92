"""Three questions, each on a sensor that some version of Unity's package sends wrongly.

Which colour is the camera's one lit pixel? How many cells of the one-tag grid are taken? Which tag did the stacked grid
show a decision ago, if any? An episode has two decisions, and each right answer pays a sixth.
"""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, Sensor

CAMERA, CROWD, TAGS = (3, 2, 4), (1, 2, 2), (4, 2, 2)
DECISIONS = 2


class Lookout(Agents):
    """Agents that answer three questions per decision, with one action branch for each."""

    behavior = "Lookout"
    sensors = (
        Sensor("CameraSensor", CAMERA),
        Sensor("Crowd-OneHot", CROWD, grid=True),
        Sensor("StackingSensor_size2_Tags-OneHot", TAGS, stacks=2, grid=True),
        Sensor("VectorSensor", (0,)),  # A VectorSensorComponent is empty by default.
    )
    branches = (CAMERA[0], 3, 1 + TAGS[0])

    def set_up(self) -> None:
        """Create each agent's right answers and current tag."""
        self.answers, self.tag = np.zeros((self.count, 3), int), np.zeros(self.count, int)

    def _draw(self, rows: np.ndarray) -> None:
        self.answers[rows, :2] = self.random.integers(3, size=(len(rows), 2))
        self.tag[rows] = self.random.integers(TAGS[0], size=len(rows))

    def begin(self, rows: np.ndarray) -> None:
        """Draw the first questions. The stacked grid has shown no tag yet."""
        self.answers[rows, 2] = 0
        self._draw(rows)

    def _one_cell(self, shape: tuple[int, int, int], channels: np.ndarray) -> np.ndarray:
        images, count = np.zeros((len(channels), *shape)), len(channels)
        row, column = self.random.integers(shape[1:], size=(count, 2)).T
        images[np.arange(count), channels, row, column] = 1
        return images

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the camera, the two grids and the empty sensor, with the lit cells at random places."""
        crowd = self.random.permuted(np.arange(4) <= self.answers[rows, 1:2], axis=1).reshape(-1, *CROWD)
        camera, tags = self._one_cell(CAMERA, self.answers[rows, 0]), self._one_cell(TAGS, self.tag[rows])
        return [camera, crowd.astype(float), tags, np.zeros((len(rows), 0))]

    def act(self, rows: np.ndarray) -> None:
        """Pay for the right answers, draw new questions, and end the episodes that have had two decisions."""
        if not self.step_count.any():
            return  # The trainer reset the scene earlier in this tick.
        self.reward += (self.discrete == self.answers).mean(axis=1) / DECISIONS
        self.answers[:, 2] = 1 + self.tag
        self._draw(rows)
        self.end(np.flatnonzero(self.step_count >= DECISIONS))
