"""Unity's Pyramids: press a switch, find the pyramid that it raises in another room, topple it, and take its top.

In Unity every pyramid is a stack of cubes. Here a stone pyramid is one fixed body. The brick pyramid is one too until
the agent has pushed it long enough, and is then a ring of loose bricks, among which the goal lands.
"""

import itertools

import numpy as np

from unity_bridge.mock.agents import vector
from unity_bridge.mock.kit.arena_agents import SoloAgents, cube_moves
from unity_bridge.mock.kit.bodies import Arenas, Body, Colour, local_velocity, place, room, sliding_friction
from unity_bridge.mock.kit.rays import Rays, fan
from unity_bridge.mock.world import World

FRICTION = sliding_friction(0.6, 9.81)
ROOMS = np.array(list(itertools.product((-30.0, 0.0, 30.0), repeat=2)))
SPAWN_RANGE = 11.9
RING = np.array([place for place in itertools.product((-1.77, -0.59, 0.59, 1.77), repeat=2) if max(np.abs(place)) > 1])
TOPPLING_TICKS = 60  # In Unity's demonstration, the agent touches the bricks about this long before the goal falls.
FALL_TICKS, FALL_RANGE = 45, 3.0  # The goal lands this much later, and at most this far away along each axis.


def _inner_walls() -> list[Body]:
    """Return a cross where four rooms meet, and a stub where two rooms meet an outer wall."""
    walls = []
    for x, z in itertools.product((-1, 1), repeat=2):
        for along, size in ((16.55, 15.1), (42.25, 14.5)):
            walls.append(Body("wall", along * x, 16.55 * z, size, 1, top=4.52))
            walls.append(Body("wall", 16.55 * x, along * z, 1, size, top=4.52))
    return walls


_PYRAMID = Body("stone", width=4.54, length=4.68, top=4, taper=0.5)
AGENT, SWITCH, GOAL, PYRAMID, STONES, BRICKS = 0, 1, 2, 3, slice(4, 10), slice(10, 10 + len(RING))
LAYOUT = [
    Body("agent", width=1, length=1, mass=25, drag=2, floor_friction=FRICTION, colour=Colour.BLUE),
    # Unity's switch is so light that the agent in its demonstration runs through it, so here it is a trigger.
    Body("switchOff", width=4, length=4, top=4, solid=False, colour=Colour.RED),
    Body(
        "goal", width=2, length=2, bottom=4, top=6, mass=2, floor_friction=FRICTION, active=False, colour=Colour.YELLOW
    ),
    _PYRAMID._replace(tag="block", active=False, colour=Colour.ORANGE),
    *[_PYRAMID] * 6,
    # Each of these stands for two of Unity's 25 bricks.
    *[Body("block", width=1, length=1, mass=4, floor_friction=FRICTION, active=False, colour=Colour.ORANGE)]
    * len(RING),
    *_inner_walls(),
    *room(99, 99, top=5, thickness=2),
]
TAGS = ("block", "wall", "goal", "switchOff", "switchOn", "stone")


class Pyramids(SoloAgents):
    """Cubes that each search nine rooms for a reward that takes three steps to earn."""

    behavior = "Pyramids"
    rays = (
        Rays("RayPerceptionSensor", TAGS, fan(3, 70), length=35),
        Rays("RayPerceptionSensor1", TAGS, fan(3, 65), length=35, end_height=5.5),
        Rays("RayPerceptionSensor2", TAGS, fan(3, 75), length=35, end_height=10.5),
    )
    other_sensors = (vector(4),)
    branches = (5,)
    moves = cube_moves(2, 200)
    max_step = 5000

    def __init__(self, world: World, count: int) -> None:
        self._lands_at: dict[int, int] = {}  # This has the tick at which the goal lands, for arenas where it falls.
        super().__init__(world, Arenas(LAYOUT, count, more_tags=["switchOn"]))

    def set_up_arena(self, row: int) -> None:
        """Share the nine rooms among the agent, the switch, the hidden brick pyramid and six stone pyramids."""
        bodies = self.arenas.reset(row)
        self._lands_at.pop(row, None)
        places = self.random.permutation(ROOMS) + self.random.uniform(-SPAWN_RANGE, SPAWN_RANGE, ROOMS.shape)
        place(bodies[AGENT], places[0, 0], places[0, 1], self.random.uniform(0, 360))
        for slots, at in ((SWITCH, places[1]), ([GOAL, PYRAMID], places[2]), (STONES, places[3:].T)):
            bodies["x"][slots], bodies["z"][slots] = at
        bodies["x"][BRICKS], bodies["z"][BRICKS] = (places[2] + RING).T

    def other_observations(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return whether the switch is on, and the agent's velocity to its right, upward and ahead."""
        right, ahead = local_velocity(self.own(rows))
        return [np.column_stack([self.bodies["active"][rows, GOAL], right, np.zeros(len(rows)), ahead])]

    def on_contact(self, row: int, first: int, second: int) -> bool:
        """Answer the agent's touch of the switch, or of the goal, which pays 2."""
        bodies = self.bodies[row]
        if (first, second) == (AGENT, SWITCH) and not bodies[GOAL]["active"]:
            bodies[SWITCH]["tag"], bodies[SWITCH]["colour"] = self.arenas.tags.index("switchOn"), Colour.GREEN
            bodies["active"][[GOAL, PYRAMID]] = True
        if (first, second) == (AGENT, GOAL):
            self.reward[row] = 2
        return (first, second) == (AGENT, GOAL)

    def physics(self) -> None:
        """Topple some of the pyramids that are pushed, land the goals whose time has come, and move the bodies."""
        for row in np.flatnonzero(self.arenas.touching[:, AGENT, PYRAMID]).tolist():
            if self.bodies[row, PYRAMID]["active"] and self.random.random() < 1 / TOPPLING_TICKS:
                self.bodies["active"][row, PYRAMID], self.bodies["active"][row, BRICKS] = False, True
                self._lands_at[row] = self.world.ticks + FALL_TICKS
        for row in [row for row, tick in self._lands_at.items() if tick <= self.world.ticks]:
            del self._lands_at[row]
            goal, (x, z) = self.bodies[row, GOAL], self.random.uniform(-FALL_RANGE, FALL_RANGE, 2)
            goal["x"], goal["z"], goal["bottom"], goal["top"] = goal["x"] + x, goal["z"] + z, 0, 2
        super().physics()
