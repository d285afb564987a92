"""Unity's Hallway: see a symbol in the middle of a hall, and go to the goal at its end that has the same one."""

import numpy as np

from unity_bridge.mock.agents import stacked, vector
from unity_bridge.mock.kit.arena_agents import SoloAgents, cube_moves
from unity_bridge.mock.kit.bodies import Arenas, Body, Colour, place, room, sliding_friction
from unity_bridge.mock.kit.rays import Rays, fan
from unity_bridge.mock.world import SUM, World

SYMBOLS = {"O": Colour.ORANGE, "X": Colour.PURPLE}
AGENT, CUES, PADS, BOARDS = 0, (1, 2), (3, 4), (5, 6)  # The pairs are in the order of SYMBOLS.
LAYOUT = [
    Body(
        "agent", width=1, length=1, mass=25, drag=2, floor_friction=sliding_friction(0.6, 2 * 9.81), colour=Colour.BLUE
    ),
    *(Body(f"symbol_{name}", width=4, length=1, top=4, colour=colour) for name, colour in SYMBOLS.items()),
    *(Body(f"symbol_{name}_Goal", 0, 22.29, 4, 4, top=0.05, colour=colour) for name, colour in SYMBOLS.items()),
    *(Body(f"symbol_{name}_Goal", 0, 24.79, 4.08, 1.15, top=4, colour=colour) for name, colour in SYMBOLS.items()),
    *room(20, 50, top=3),
]
TAGS = ("symbol_O_Goal", "symbol_X_Goal", "symbol_O", "symbol_X", "wall")


class Hallway(SoloAgents):
    """Cubes that must each remember a symbol, because the goals are out of its sight."""

    behavior = "Hallway"
    rays = (Rays("RayPerceptionSensor", TAGS, fan(2, 70), length=12, stacks=3),)
    other_sensors = (stacked(vector(1), 3),)
    branches = (5,)
    moves = cube_moves(1.5, 150)
    max_step = 3000
    period = 6

    def __init__(self, world: World, count: int) -> None:
        super().__init__(world, Arenas(LAYOUT, count))

    def set_up_arena(self, row: int) -> None:
        """Show one of the two symbols, put the agent before it, and give each goal a side."""
        bodies, uniform = self.arenas.reset(row), self.random.uniform
        shown, side = self.random.integers(2), self.random.choice([-7, 7])
        place(bodies[CUES[shown]], uniform(-3, 3), uniform(-5, 5))
        bodies[CUES[1 - shown]]["active"] = False
        place(bodies[AGENT], uniform(-3, 3), uniform(-20, -10), uniform(0, 360))
        bodies["x"][[*PADS, *BOARDS]] = side, -side, side, -side

    def other_observations(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return the share of the episode's time that has passed."""
        return [self.step_count[rows, None] / self.max_step]

    def on_contact(self, row: int, first: int, second: int) -> bool:
        """End the episode at either goal, with 1 for the right one and -0.1 for the wrong one."""
        if second not in PADS + BOARDS:
            return False
        is_right = bool(self.bodies[row, CUES[(PADS + BOARDS).index(second) % 2]]["active"])
        self.reward[row] = 1 if is_right else -0.1
        self.world.record("Goal/Correct", is_right, SUM)
        self.world.record("Goal/Wrong", not is_right, SUM)
        return True
