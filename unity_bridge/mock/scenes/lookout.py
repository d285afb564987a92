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
    behavior = "Lookout"
    sensors = (
        Sensor("CameraSensor", CAMERA),
        Sensor("Crowd-OneHot", CROWD, grid=True),
        Sensor("StackingSensor_size2_Tags-OneHot", TAGS, stacks=2, grid=True),
        Sensor("VectorSensor", (0,)),  # as a VectorSensorComponent is by default
    )
    branches = (CAMERA[0], 3, 1 + TAGS[0])

    def set_up(self) -> None:
        self.answers, self.tag = np.zeros((self.count, 3), int), np.zeros(self.count, int)

    def _draw(self, rows: np.ndarray) -> None:
        self.answers[rows, :2] = self.random.integers(3, size=(len(rows), 2))
        self.tag[rows] = self.random.integers(TAGS[0], size=len(rows))

    def begin(self, rows: np.ndarray) -> None:
        self.answers[rows, 2] = 0
        self._draw(rows)

    def _one_cell(self, shape: tuple[int, int, int], channels: np.ndarray) -> np.ndarray:
        images, count = np.zeros((len(channels), *shape)), len(channels)
        row, column = self.random.integers(shape[1:], size=(count, 2)).T
        images[np.arange(count), channels, row, column] = 1
        return images

    def observe(self, rows: np.ndarray) -> list[Any]:
        crowd = self.random.permuted(np.arange(4) <= self.answers[rows, 1:2], axis=1).reshape(-1, *CROWD)
        camera, tags = self._one_cell(CAMERA, self.answers[rows, 0]), self._one_cell(TAGS, self.tag[rows])
        return [camera, crowd.astype(float), tags, np.zeros((len(rows), 0))]

    def act(self, rows: np.ndarray) -> None:
        if not self.step_count.any():
            return  # the rest of a tick in which the trainer reset the scene
        self.reward += (self.discrete == self.answers).mean(axis=1) / DECISIONS
        self.answers[:, 2] = 1 + self.tag
        self._draw(rows)
        self.end(np.flatnonzero(self.step_count >= DECISIONS))
