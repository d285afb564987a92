"""A first game as people build it: steer to the food by rays, and keep off the poison.

An agent turns and drives, and may dash once it has rested. `--mistake` adds a typical beginner's mistake.
"""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, Sensor, vector
from unity_bridge.mock.world import World

HALF_SIDE, RADIUS, RAY_LENGTH = 6.0, 1.0, 12.0
RAYS = np.radians([0, -20, 20, -40, 40, -60, 60, -90, 90])
REWARDS = np.array([1.0, -1.0])  # These are for the food and the poison.
SPEED, TURN, DASH, REST = 0.2, 0.3, 3.0, 10
DECISIONS = 100
FAR_AWAY = 850.0


class Forage(Agents):
    """Agents that each steer through a square field with one piece of food and one of poison."""

    behavior = "Forage"
    continuous_size = 2
    branches = (2,)

    def __init__(self, world: World, count: int) -> None:
        self.mistakes = world.mistakes
        self.padding = 3 * ("padded" in self.mistakes)
        self.sensors = (Sensor("RayPerceptionSensor", (len(RAYS) * (len(REWARDS) + 2),)), vector(5 + self.padding))
        self.max_step = 0 if self.mistakes & {"endless", "time-limit"} else DECISIONS
        super().__init__(world, count)

    def set_up(self) -> None:
        """Create the state of each agent and its field."""
        self.position, self.heading = np.zeros((self.count, 2)), np.zeros(self.count)
        self.things, self.rest = np.zeros((self.count, len(REWARDS), 2)), np.zeros(self.count)
        self.first_rays = np.zeros((self.count, self.sensors[0].shape[0]))

    def begin(self, rows: np.ndarray) -> None:
        """Put these agents near the centre with random headings, and scatter their food and poison."""
        count = len(rows)
        self.position[rows], self.rest[rows] = self.random.uniform(-1, 1, (count, 2)), 0
        self.heading[rows] = self.random.uniform(-np.pi, np.pi, count)
        self._scatter(rows)
        self.first_rays[rows] = self._rays(rows)

    def _scatter(self, rows: np.ndarray) -> None:
        angles = self.random.uniform(-np.pi, np.pi, (len(rows), 1)) + self.random.uniform(1, 5, (len(rows), 1)) * [0, 1]
        distances = self.random.uniform(3, HALF_SIDE - RADIUS, (len(rows), len(REWARDS), 1))
        self.things[rows] = distances * np.stack([np.cos(angles), np.sin(angles)], axis=2)

    def _rays(self, rows: np.ndarray) -> np.ndarray:
        """Return what Unity's ray sensor gives for each ray: which tag it hit, whether it missed, and its length."""
        angles = self.heading[rows, None] + RAYS
        offsets = self.things[rows] - self.position[rows, None]
        along = np.einsum("nrx,ntx->nrt", np.stack([np.cos(angles), np.sin(angles)], axis=2), offsets)
        is_hit = (along > 0) & (np.square(offsets).sum(axis=2)[:, None] - along**2 < RADIUS**2)
        reach = np.minimum(np.where(is_hit, along, np.inf) / RAY_LENGTH, 1)
        nearest = reach.min(axis=2, keepdims=True)
        return np.concatenate([(reach == nearest) & (reach < 1), nearest == 1, nearest], axis=2).reshape(len(rows), -1)

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the rays, and a vector of the agent's position, heading and elapsed time."""
        place = self.position[rows] + FAR_AWAY if "far-away" in self.mistakes else self.position[rows] / HALF_SIDE
        heading, padding = self.heading[rows], np.zeros((len(rows), self.padding))
        own = np.column_stack([place, np.cos(heading), np.sin(heading), self.step_count[rows] / DECISIONS % 1, padding])
        return [self.first_rays[rows] if "frozen-rays" in self.mistakes else self._rays(rows), own]

    def forbidden(self, rows: np.ndarray) -> np.ndarray:
        """Forbid the dash until the agent has rested from its last one."""
        return np.column_stack([np.zeros(len(rows), bool), self.rest[rows] > 0])

    def _move(self) -> None:
        (drive, turn), dashes = self.continuous.T, self.discrete[:, 0] == 1
        self.rest = np.where(dashes, REST, self.rest - 1)
        self.heading += TURN * turn * ("ignored-turn" not in self.mistakes)
        speed = SPEED * (drive + DASH * dashes)
        ahead = np.column_stack([np.cos(self.heading), np.sin(self.heading)])
        self.position = np.clip(self.position + speed[:, None] * ahead, -HALF_SIDE, HALF_SIDE)

    def act(self, rows: np.ndarray) -> None:
        """Move, pay for what is touched, and end those episodes, except where a `--mistake` changes that."""
        mistakes = self.mistakes
        if "ignored-actions" not in mistakes:
            self._move()
        touches = np.linalg.norm(self.things - self.position[:, None], axis=2) < RADIUS
        touches &= "no-collider" not in mistakes
        if "no-reward" not in mistakes:
            self.reward += touches @ REWARDS - 0.2 / DECISIONS
        over = touches.any(axis=1)
        if "endless" in mistakes:
            self._scatter(np.flatnonzero(over))
            return
        if "time-limit" in mistakes:
            over |= self.step_count >= DECISIONS
        if "bad-spawn" in mistakes:
            over |= (self.step_count == 1) & (self.random.random(self.count) < 0.5)
        self.end(np.flatnonzero(over))
