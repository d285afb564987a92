"""Agents that each drive a body in an arena, and see by rays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, Sensor
from unity_bridge.mock.kit.bodies import Arenas
from unity_bridge.mock.kit.physics import TICK, drive
from unity_bridge.mock.kit.rays import Rays
from unity_bridge.mock.world import World


def cube_moves(push: float, degrees_per_second: float) -> np.ndarray:
    """Return the commands of Unity's cubes: nothing, ahead, back, turn right, turn left, step left and step right."""
    turn, step = degrees_per_second * TICK, 0.75 * push
    return np.array([(0, 0, 0), (0, push, 0), (0, -push, 0), (0, 0, turn), (0, 0, -turn), (-step, 0, 0), (step, 0, 0)])


class ArenaAgents(Agents):
    """One team's agents in all arenas. In each arena they drive the bodies in `slots`."""

    rays: Sequence[Rays]
    other_sensors: Sequence[Sensor] = ()
    moves: np.ndarray  # This has a command for each choice of the first branch, unless `commands` is overridden.
    period = 5

    def __init__(self, world: World, arenas: Arenas, slots: Sequence[int], team: int = 0) -> None:
        self.arenas, self.bodies = arenas, arenas.bodies
        self.arena = np.repeat(np.arange(len(self.bodies)), len(slots))
        self.slot = np.tile(slots, len(self.bodies))
        self._readers = [rays.reader(arenas) for rays in self.rays]
        listed = [*(rays.sensor for rays in self.rays), *self.other_sensors]
        self._order = sorted(range(len(listed)), key=lambda index: listed[index].name)
        self.sensors = [listed[index] for index in self._order]
        super().__init__(world, len(self.arena), team)

    def own(self, rows: np.ndarray) -> np.ndarray:
        """Return a copy of these agents' bodies."""
        return self.bodies[self.arena[rows], self.slot[rows]]

    def other_observations(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return the values of `other_sensors` for these agents."""
        return []

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the rays and the other sensors' values, in the order of the sensors' names."""
        values = [read(self.arena[rows], self.slot[rows]) for read in self._readers] + self.other_observations(rows)
        return [values[index] for index in self._order]

    def commands(self) -> np.ndarray:
        """Return every agent's command for this tick: a push to the right, a push ahead, and a turn in degrees."""
        return self.moves[self.discrete[:, 0]]

    def act(self, rows: np.ndarray) -> None:
        """Push and turn the agents' bodies."""
        drive(self.bodies, self.arena, self.slot, self.commands())


class SoloAgents(ArenaAgents):
    """Agents that each have an arena to themselves, in which their body is the first."""

    time_penalty = True  # As in Unity's examples, an episode that runs to Max Step then costs 1.

    def __init__(self, world: World, arenas: Arenas) -> None:
        super().__init__(world, arenas, [0])

    def begin(self, rows: np.ndarray) -> None:
        """Set up these agents' arenas."""
        for row in rows.tolist():
            self.set_up_arena(row)

    def set_up_arena(self, row: int) -> None:
        """Put one arena's bodies where a new episode has them."""
        raise NotImplementedError

    def act(self, rows: np.ndarray) -> None:
        """Move the agents, and charge them for the time."""
        super().act(rows)
        if self.time_penalty:
            self.reward -= 1 / self.max_step

    def physics(self) -> None:
        """Move the bodies, and let the game answer each contact that has begun."""
        over: list[int] = []
        for row, first, second in self.arenas.step():
            if row not in over and self.on_contact(row, first, second):
                over.append(row)
        if over:
            self.end(np.array(over))

    def on_contact(self, row: int, first: int, second: int) -> bool:
        """Answer a new contact between two slots of an agent's arena, and return whether it ends the episode."""
        raise NotImplementedError
