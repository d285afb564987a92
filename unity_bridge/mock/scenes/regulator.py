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
    """The best gain K, with u = -Kx, and P, with which the cost to go is x'Px."""
    cost = Q
    for _ in range(1000):
        gain = np.linalg.solve(R + gamma * B.T @ cost @ B, gamma * B.T @ cost @ A)
        cost = Q + gamma * A.T @ cost @ (A - B @ gain)
    return gain, cost


class Regulator(Agents):
    behavior = "Regulator"
    sensors = (vector(2),)
    continuous_size = 1
    max_step = LENGTH

    def set_up(self) -> None:
        self.state = np.zeros((self.count, 2))

    def begin(self, rows: np.ndarray) -> None:
        self.state[rows] = self.random.uniform(-START, START, (len(rows), 2))

    def observe(self, rows: np.ndarray) -> list[Any]:
        return [self.state[rows]]

    def act(self, rows: np.ndarray) -> None:
        x, u = self.state, self.continuous.clip(-1, 1)
        self.reward -= (x @ Q * x).sum(axis=1) + (u @ R * u).sum(axis=1)
        self.state = x @ A.T + u @ B.T
        # Interrupted and not ended, so that running away is no escape from the cost.
        self.end(np.flatnonzero(np.abs(self.state).max(axis=1) > BOUND), interrupted=True)
