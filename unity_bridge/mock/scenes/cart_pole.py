"""The pole on a cart of Barto, Sutton and Anderson 1983, with the limits of Gym's CartPole-v1."""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, vector

GRAVITY, FORCE, TICK = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
TRACK, LEAN = 2.4, np.radians(12)


class CartPole(Agents):
    """Carts that are each pushed left or right to keep a pole upright."""

    behavior = "CartPole"
    sensors = (vector(4),)
    branches = (2,)
    max_step = 500

    def set_up(self) -> None:
        """Create each cart's state."""
        self.state = np.zeros((self.count, 4))

    def begin(self, rows: np.ndarray) -> None:
        """Start these carts near the centre, almost at rest and upright."""
        self.state[rows] = self.random.uniform(-0.05, 0.05, (len(rows), 4))

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the cart's position and speed, and the pole's angle and angular speed."""
        return [self.state[rows]]

    def act(self, rows: np.ndarray) -> None:
        """Push the carts and pay 1. End an episode when the cart leaves the track or the pole leans too far."""
        _, speed, angle, turning = self.state.T
        sine, cosine = np.sin(angle), np.cos(angle)
        pull = (FORCE * (2 * self.discrete[:, 0] - 1) + POLE_MASS * HALF_LENGTH * turning**2 * sine) / TOTAL_MASS
        angular = (GRAVITY * sine - cosine * pull) / (HALF_LENGTH * (4 / 3 - POLE_MASS * cosine**2 / TOTAL_MASS))
        linear = pull - POLE_MASS * HALF_LENGTH * angular * cosine / TOTAL_MASS
        self.state += TICK * np.stack([speed, linear, turning, angular], axis=1)
        self.reward += 1
        self.end(np.flatnonzero((np.abs(self.state[:, 0]) > TRACK) | (np.abs(self.state[:, 2]) > LEAN)))
