"""Hybrid, masked actions. Each job pays only if the tool, the bench and the dial are all right.

The best tool is the highest that is free, and only the mask tells which are.
"""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, vector
from unity_bridge.mock.world import SUM

TOOLS, BENCHES, JOBS = 4, 3, 4


class Workshop(Agents):
    """Agents that do four jobs per episode, choosing a tool, a bench and a dial setting for each."""

    behavior = "Workshop"
    sensors = (vector(1 + BENCHES),)
    continuous_size = 1
    branches = (TOOLS, BENCHES)

    def set_up(self) -> None:
        """Create the state of each agent's job."""
        self.dial, self.bench = np.zeros(self.count), np.zeros(self.count, int)
        self.busy = np.zeros((self.count, TOOLS), bool)

    def begin(self, rows: np.ndarray) -> None:
        """Draw a new job: its dial setting, its bench, and the busy tools. At least one tool is free."""
        count = len(rows)
        self.dial[rows] = self.random.uniform(-0.8, 0.8, count)
        self.bench[rows] = self.random.integers(BENCHES, size=count)
        self.busy[rows] = self.random.random((count, TOOLS)) < 0.5
        self.busy[rows, self.random.integers(TOOLS, size=count)] = False

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the job's dial setting and its one-hot bench."""
        return [np.column_stack([self.dial[rows], np.eye(BENCHES)[self.bench[rows]]])]

    def forbidden(self, rows: np.ndarray) -> np.ndarray:
        """Forbid the busy tools."""
        return np.column_stack([self.busy[rows], np.zeros((len(rows), BENCHES), bool)])

    def act(self, rows: np.ndarray) -> None:
        """Pay for the job, record any forbidden choices, and draw the next job or end the episode."""
        tool, bench = self.discrete.T
        self.world.record("Forbidden choices", self.busy[rows, tool].sum(), SUM)
        best_tool = TOOLS - 1 - np.argmin(self.busy[:, ::-1], axis=1)
        accuracy = np.maximum(1 - np.abs(self.continuous[:, 0] - self.dial), 0)
        self.reward += (tool == best_tool) * (bench == self.bench) * accuracy / JOBS
        self.begin(rows)
        self.end(np.flatnonzero(self.step_count >= JOBS))
