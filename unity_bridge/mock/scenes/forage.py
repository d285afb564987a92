"""A first game as people build it: steer to the food by rays, and keep off the poison.

An agent turns and drives, and may dash once it has rested. `--mistake` adds a typical beginner's mistake.
"""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import vector
from unity_bridge.mock.kit.arena_agents import SoloAgents
from unity_bridge.mock.kit.bodies import Arenas, Body, Colour, place, room
from unity_bridge.mock.kit.rays import Rays
from unity_bridge.mock.world import World

HALF_SIDE, RADIUS = 6.0, 0.7
AGENT, FOOD, POISON = range(3)
LAYOUT = [
    Body("agent", radius=0.3, mass=1, friction=0, colour=Colour.BLUE),
    Body("food", radius=RADIUS, solid=False, colour=Colour.GREEN),
    Body("poison", radius=RADIUS, solid=False, colour=Colour.RED),
    *room(2 * HALF_SIDE + 0.6, 2 * HALF_SIDE + 0.6, top=0.1),  # The rays pass over these walls.
]
REWARDS = {FOOD: 1.0, POISON: -1.0}
SPEED, TURN, DASH, REST = 10.0, 17.2, 3.0, 10
DECISIONS = 100
FAR_AWAY = 850.0


class Forage(SoloAgents):
    """Agents that each steer through a square field with one piece of food and one of poison."""

    behavior = "Forage"
    rays = (Rays("RayPerceptionSensor", ("food", "poison"), (0, 20, -20, 40, -40, 60, -60, 90, -90), 12, radius=0.3),)
    continuous_size = 2
    branches = (2,)
    period = 1
    time_penalty = False

    def __init__(self, world: World, count: int) -> None:
        self.mistakes = world.mistakes
        self.padding = 3 * ("padded" in self.mistakes)
        self.other_sensors = (vector(5 + self.padding),)
        self.max_step = 0 if self.mistakes & {"endless", "time-limit"} else DECISIONS
        super().__init__(world, Arenas(LAYOUT, count))
        self.rest, self.first_rays = np.zeros(count), np.zeros((count, self.sensors[0].shape[0]))

    def set_up_arena(self, row: int) -> None:
        """Put the agent near the centre with a random heading, and scatter its food and poison."""
        x, z = self.random.uniform(-1, 1, 2)
        place(self.arenas.reset(row)[AGENT], x, z, self.random.uniform(0, 360))
        self._scatter(row)
        self.rest[row] = 0
        if "frozen-rays" in self.mistakes:
            self.first_rays[row] = super().observe(np.array([row]))[0]

    def _scatter(self, row: int) -> None:
        first = self.random.uniform(-np.pi, np.pi)
        for slot, angle in ((FOOD, first), (POISON, first + self.random.uniform(1, 5))):
            distance = self.random.uniform(3, HALF_SIDE - 1)
            place(self.bodies[row, slot], distance * np.cos(angle), distance * np.sin(angle))

    def other_observations(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return a vector of the agent's position, heading and elapsed time."""
        own, padding = self.own(rows), np.zeros((len(rows), self.padding))
        position = np.column_stack([own["x"], own["z"]])
        position = position + FAR_AWAY if "far-away" in self.mistakes else position / HALF_SIDE
        elapsed = self.step_count[rows] / DECISIONS % 1
        return [np.column_stack([position, own["forward_x"], own["forward_z"], elapsed, padding])]

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the rays and the vector."""
        rays, own = super().observe(rows)
        return [self.first_rays[rows] if "frozen-rays" in self.mistakes else rays, own]

    def forbidden(self, rows: np.ndarray) -> np.ndarray:
        """Forbid the dash until the agent has rested from its last one."""
        return np.column_stack([np.zeros(len(rows), bool), self.rest[rows] > 0])

    def commands(self) -> np.ndarray:
        """Return each agent's speed and its turn to the left."""
        (drive, turn), dashes = self.continuous.T, self.discrete[:, 0]
        turn = -TURN * turn * ("ignored-turn" not in self.mistakes)
        return np.column_stack([np.zeros(self.count), SPEED * (drive + DASH * dashes), turn])

    def act(self, rows: np.ndarray) -> None:
        """Move the agents and charge them for the time, except where a `--mistake` changes that."""
        self.bodies["speed_x"], self.bodies["speed_z"] = 0, 0  # The agents have no inertia.
        if "ignored-actions" not in self.mistakes:
            self.rest = np.where(self.discrete[:, 0] == 1, REST, self.rest - 1)
            super().act(rows)
        if "no-reward" not in self.mistakes:
            self.reward -= 0.2 / DECISIONS

    def on_contact(self, row: int, first: int, second: int) -> bool:
        """Pay for what is touched and end the episode, except where a `--mistake` changes that."""
        if second not in REWARDS or "no-collider" in self.mistakes:
            return False
        if "no-reward" not in self.mistakes:
            self.reward[row] += REWARDS[second]
        if "endless" in self.mistakes:
            self._scatter(row)
        return "endless" not in self.mistakes

    def physics(self) -> None:
        """Move the bodies, and end the episodes that a `--mistake` ends."""
        super().physics()
        if "time-limit" in self.mistakes:
            self.end(np.flatnonzero(self.step_count >= DECISIONS))
        if "bad-spawn" in self.mistakes:
            self.end(np.flatnonzero((self.step_count == 1) & (self.random.random(self.count) < 0.5)))
