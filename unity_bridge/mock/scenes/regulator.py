"""A linear plant with a quadratic cost: x' = Ax + Bu, and the reward is -(x'Qx + u'Ru).

It is an upright pendulum near its top, so it falls if left alone. From every start, the best action is within ±1.
"""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, vector

A = np.array([[1.005, 0.1], [0.1, 1.005]])
B = np.array([[0.02], [0.4]])
Q, R = np.eye(2), np.eye(1)
START, BOUND, LENGTH = 0.4, 1.5, 30


def riccati(gamma: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Return the optimal gain K, where u = -Kx, and the matrix P, where the cost to go is x'Px."""
    cost = Q
    for _ in range(1000):
        gain = np.linalg.solve(R + gamma * B.T @ cost @ B, gamma * B.T @ cost @ A)
        cost = Q + gamma * A.T @ cost @ (A - B @ gain)
    return gain, cost


class Regulator(Agents):
    """Agents that each push a linear plant toward its rest position."""

    behavior = "Regulator"
    sensors = (vector(2),)
    continuous_size = 1
    max_step = LENGTH

    def set_up(self) -> None:
        """Create each plant's state."""
        self.state = np.zeros((self.count, 2))

    def begin(self, rows: np.ndarray) -> None:
        """Start these plants in random states near rest."""
        self.state[rows] = self.random.uniform(-START, START, (len(rows), 2))

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the plant's whole state."""
        return [self.state[rows]]

    def act(self, rows: np.ndarray) -> None:
        """Charge the quadratic cost, step the plants, and interrupt those that are out of bounds."""
        x, u = self.state, self.continuous.clip(-1, 1)
        self.reward -= (x @ Q * x).sum(axis=1) + (u @ R * u).sum(axis=1)
        self.state = x @ A.T + u @ B.T
        # The episode is interrupted and not ended, so that leaving the bounds does not avoid the cost.
        self.end(np.flatnonzero(np.abs(self.state).max(axis=1) > BOUND), interrupted=True)
