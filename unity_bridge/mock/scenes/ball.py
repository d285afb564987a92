"""Unity's 3DBall and 3DBallHard."""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, Sensor, vector
from unity_bridge.mock.scenes import ball_physics
from unity_bridge.mock.scenes.ball_physics import X, Z

_SMALLEST_SCALE = 0.01


class Ball(Agents):
    """Platforms that each tilt to keep a ball from falling off."""

    behavior = "3DBall"
    sensors: tuple[Sensor, ...] = (vector(8),)
    continuous_size = 2
    max_step = 5000
    period = 5

    def set_up(self) -> None:
        """Create the platforms and balls, and register the callback for `gravity`."""
        self.rotations = np.zeros((self.count, 4))
        self.balls = np.zeros((self.count, 9))
        self.radii = np.zeros(self.count)
        self.gravity = 9.81
        self.world.register_callback("gravity", lambda value: setattr(self, "gravity", value))
        self.read_parameters(self.all)

    def read_parameters(self, rows: np.ndarray) -> None:
        """Set these balls' radii from the parameter `scale`.

        `mass` is not read, because it does not affect a ball's motion on a platform that cannot be pushed.
        """
        for row in rows:
            self.radii[row] = max(abs(self.world.parameter("scale", 1.0)), _SMALLEST_SCALE) / 2

    def begin(self, rows: np.ndarray) -> None:
        """Read the parameters again, and drop new balls."""
        self.read_parameters(rows)
        self.drop_balls(rows)

    def drop_balls(self, rows: np.ndarray) -> None:
        """Tilt these platforms at random, and put each ball at a random place above its platform."""
        draws = self.random.uniform(-1, 1, (len(rows), 4)).tolist()
        for row, (about_x, about_z, x, z) in zip(rows, draws, strict=True):
            self.rotations[row] = 0, 0, 0, 1
            ball_physics.turn(self.rotations[row], X, 10 * about_x)
            ball_physics.turn(self.rotations[row], Z, 10 * about_z)
            self.balls[row, :6] = 1.5 * x, 4, 1.5 * z, 0, 0, 0  # Unity leaves the spin as it was.

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the platform's rotation about z and x, and the ball's position and velocity."""
        return [np.concatenate([self.rotations[:, Z::-2], self.balls[:, :6]], axis=1).take(rows, axis=0)]

    def act(self, rows: np.ndarray) -> None:
        """Tilt the platforms and pay 0.1. If a ball has fallen, pay -1 and end its episode."""
        ball_physics.tilt(self.rotations, self.continuous)
        self.reward.fill(0.1)  # The reward is set and not added, so it counts once per decision and not per tick.
        if len(fallen := ball_physics.fallen(self.balls)):
            self.reward[fallen] = -1
            self.end(fallen)

    def physics(self) -> None:
        """Move the balls by one tick."""
        ball_physics.advance(self.rotations, self.balls, self.radii, self.gravity)


class HardBall(Ball):
    """The same platforms, which see no velocity and must infer it from nine stacked frames."""

    behavior = "3DBallHard"
    sensors = (
        Sensor("StackingSensor_size9_ObservableAttribute:Ball3DHardAgent.PositionDelta", (3,), stacks=9),
        Sensor("StackingSensor_size9_ObservableAttribute:Ball3DHardAgent.Rotation", (2,), stacks=9),
    )

    def begin(self, rows: np.ndarray) -> None:
        """Drop new balls. Unlike 3DBall, this scene reads its parameters only at start-up."""
        self.drop_balls(rows)

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the ball's position and the platform's rotation as two sensors."""
        return [self.balls[rows, :3], self.rotations[rows, Z::-2]]
