"""Unity's 3DBall and 3DBallHard."""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, Sensor, vector
from unity_bridge.mock.scenes import ball_physics
from unity_bridge.mock.scenes.ball_physics import X, Z

_SMALLEST_SCALE = 0.01


class Ball(Agents):
    behavior = "3DBall"
    sensors: tuple[Sensor, ...] = (vector(8),)
    continuous_size = 2
    max_step = 5000
    period = 5

    def set_up(self) -> None:
        self.rotations = np.zeros((self.count, 4))
        self.balls = np.zeros((self.count, 9))
        self.radii = np.zeros(self.count)
        self.gravity = 9.81
        self.world.register_callback("gravity", lambda value: setattr(self, "gravity", value))
        self.read_parameters(self.all)

    def read_parameters(self, rows: np.ndarray) -> None:
        """`mass` needs no reading: the ball's motion on a platform that cannot be pushed does not depend on it."""
        for row in rows:
            self.radii[row] = max(abs(self.world.parameter("scale", 1.0)), _SMALLEST_SCALE) / 2

    def begin(self, rows: np.ndarray) -> None:
        self.read_parameters(rows)
        self.drop_balls(rows)

    def drop_balls(self, rows: np.ndarray) -> None:
        for row, (about_x, about_z, x, z) in zip(
            rows, self.random.uniform(-1, 1, (len(rows), 4)).tolist(), strict=True
        ):
            self.rotations[row] = 0, 0, 0, 1
            ball_physics.turn(self.rotations[row], X, 10 * about_x)
            ball_physics.turn(self.rotations[row], Z, 10 * about_z)
            self.balls[row, :6] = 1.5 * x, 4, 1.5 * z, 0, 0, 0  # Unity leaves the spin as it was

    def observe(self, rows: np.ndarray) -> list[Any]:
        return [np.concatenate([self.rotations[:, Z::-2], self.balls[:, :6]], axis=1).take(rows, axis=0)]

    def act(self, rows: np.ndarray) -> None:
        ball_physics.tilt(self.rotations, self.continuous)
        self.reward.fill(0.1)  # set, not added: so it is per decision and not per tick
        if len(fallen := ball_physics.fallen(self.balls)):
            self.reward[fallen] = -1
            self.end(fallen)

    def physics(self) -> None:
        ball_physics.advance(self.rotations, self.balls, self.radii, self.gravity)


class HardBall(Ball):
    behavior = "3DBallHard"
    sensors = (
        Sensor("StackingSensor_size9_ObservableAttribute:Ball3DHardAgent.PositionDelta", (3,), stacks=9),
        Sensor("StackingSensor_size9_ObservableAttribute:Ball3DHardAgent.Rotation", (2,), stacks=9),
    )

    def begin(self, rows: np.ndarray) -> None:
        self.drop_balls(rows)  # this one reads its parameters at start-up only

    def observe(self, rows: np.ndarray) -> list[Any]:
        return [self.balls[rows, :3], self.rotations[rows, Z::-2]]
