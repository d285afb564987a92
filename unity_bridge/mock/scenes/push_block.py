"""Unity's PushBlock: find a block by rays, and push it into the goal."""

import numpy as np

from unity_bridge.mock.kit.arena_agents import cube_moves
from unity_bridge.mock.kit.bodies import Arenas, Body, Colour, place, room, sliding_friction
from unity_bridge.mock.kit.changes import ChangingAgents
from unity_bridge.mock.kit.rays import Rays, fan
from unity_bridge.mock.world import World

AGENT, BLOCK, GOAL = range(3)
FRICTION = sliding_friction(0.3, 9.81)  # This fits the demonstration, though the scene now has stronger gravity.
LAYOUT = [
    Body("agent", width=1, length=1, angle=180, mass=10, drag=4, floor_friction=FRICTION, colour=Colour.BLUE),
    Body("block", width=2, length=2, top=0.75, mass=10, drag=0.5, floor_friction=FRICTION, colour=Colour.WHITE),
    Body("goal", 0, -10.5, 25, 4.3, top=1.495, colour=Colour.GREEN),
    *room(25, 25, top=1.5),
]
SPAWN_RANGE, CLEARANCE = 6.25, 2.5
_LOW_RAYS = Rays("RayPerceptionSensor", ("block", "goal", "wall"), fan(3, 90), length=12, stacks=3)


class PushBlock(ChangingAgents):
    """Cubes that each push a block across a square room. See `Changes` for the parameters that alter the game."""

    behavior = "PushBlock"
    # The raised rays pass over the block and the goal, and graze the walls.
    rays = (_LOW_RAYS, _LOW_RAYS._replace(name="OffsetRayPerceptionSensor", start_height=2, end_height=2))
    branches = (7,)
    moves = cube_moves(3, 200)
    max_step = 5000
    spare_tag = "agent"

    def __init__(self, world: World, count: int) -> None:
        super().__init__(world, Arenas(LAYOUT, count))

    def _free_place(self, *others: np.void) -> tuple[float, float]:
        while True:
            x, z = self.random.uniform(-SPAWN_RANGE, SPAWN_RANGE, 2)
            if all(
                max(abs(x - each["x"]) - each["width"] / 2, abs(z - each["z"]) - each["length"] / 2) > CLEARANCE
                for each in others
            ):
                return x, z

    def set_up_arena(self, row: int) -> None:
        """Put the block and the agent at random places. As in Unity, the agent faces as it did before."""
        agent, block, goal = self.bodies[row, :3]
        block["width"] = block["length"] = min(max(self.world.parameter("block_scale", 2), 0.1), 4)
        block["drag"] = self.world.parameter("block_drag", 0.5)
        place(block, *self._free_place(goal, agent))
        place(agent, *self._free_place(goal, block))

    def on_contact(self, row: int, first: int, second: int) -> bool:
        """Pay 5 and end the episode once the block touches the goal."""
        scored = (first, second) == (BLOCK, GOAL)
        self.reward[row] += 5 * scored
        return scored
