"""Unity's DungeonEscape: one of three agents must die to slay a dragon, so that another can take its key to the door.

The group earns 1 at the door, and there is no other reward. It earns nothing if the dragon reaches its cave first.
The statistic `Escaped` is the share of games won.
"""

import itertools

import numpy as np

from unity_bridge.mock.agents import Agents, Sensor, vector
from unity_bridge.mock.kit.arena_agents import ArenaAgents, cube_moves
from unity_bridge.mock.kit.bodies import Arenas, Body, Colour, local_velocity, place, room, sliding_friction
from unity_bridge.mock.kit.rays import Rays, fan
from unity_bridge.mock.world import World

TEAM, MAX_TICKS = 3, 15_000
DRAGON, HELD_KEY, KEY, TOMBSTONE, DOOR, CAVE = range(TEAM, TEAM + 6)
COLUMNS = list(itertools.product((-4.5, 4.5), (-4.0, 4.0)))
_KEY = Body("key", width=1.21, length=0.18, solid=False, colour=Colour.YELLOW)
LAYOUT = [
    *[Body("agent", width=1, length=1, mass=10, drag=4, floor_friction=sliding_friction(0.6, 14.7), colour=Colour.BLUE)]
    * 3,
    Body("dragon", width=1.5, length=1.5, top=1.5, mass=10, friction=0, colour=Colour.GREEN),
    _KEY,  # The dragon carries this one before it. Rays see it, but nobody can take it.
    _KEY._replace(active=False),
    Body("wall", width=1.05, length=0.33, top=1.42, active=False),
    Body("lock", 0, 12.6, 3, 1.07, top=2.7, colour=Colour.ORANGE),
    Body("portal", 11.83, -11.77, 4.69, 1.77, angle=-45, top=4.2, colour=Colour.PURPLE),
    *(Body("wall", x, z, radius=0.72, top=5, friction=0) for x, z in COLUMNS),
    *(Body("wall", x, z, 1.7, 1.7, top=0.185, friction=0) for x, z in COLUMNS),
    *room(25, 25, top=5),
]
DRAGON_STARTS, CAVE_ENTRANCE = ((0, 8), (8, 0), (0, -8), (-8, 0)), (11.58, -11.59)
SPAWN_RANGE, CLEARANCE = 6.25, 3.2
TAGS = ("wall", "agent", "dragon", "key", "lock", "portal")


class DungeonEscape(ArenaAgents):
    """Teams of three, each in a dungeon of its own."""

    behavior = "DungeonEscape"
    rays = (Rays("RayPerceptionSensor", TAGS, fan(7, 60), length=40, stacks=3),)
    branches = (7,)
    moves = cube_moves(3, 200)

    def __init__(self, world: World, dungeons: int) -> None:
        # Unity's trained model needs the ten values of a rigid body sensor, which the game can do without.
        self._senses_body = world.parameter("body_sensor", 1) > 0
        self.other_sensors = [vector(1), *[Sensor("RBSensor", (10,))] * self._senses_body]
        super().__init__(world, Arenas(LAYOUT, dungeons), range(TEAM))
        self.group = 1 + self.arena
        self._has_key, self._dragon_speed = np.zeros(self.count, bool), np.zeros(dungeons)
        self._began_at = np.zeros(dungeons, int)

    def _members(self, dungeon: int) -> np.ndarray:
        return self.all[dungeon * TEAM : (dungeon + 1) * TEAM]

    def begin(self, rows: np.ndarray) -> None:
        """Set up these agents' dungeons, and bring back the members that have died."""
        for dungeon in np.unique(self.arena[rows]).tolist():
            members = self._members(dungeon)
            if len(dead := np.setdiff1d(members, self.enabled)):
                self.enable(dead)  # That calls this method again, with the whole team in the scene.
            else:
                self._set_up_dungeon(dungeon)

    def _set_up_dungeon(self, dungeon: int) -> None:
        bodies = self.arenas.reset(dungeon)
        self._has_key[self._members(dungeon)], self._began_at[dungeon] = False, self.world.ticks
        self._dragon_speed[dungeon] = self.random.uniform(1, 7)
        taken = [*COLUMNS, DRAGON_STARTS[self.random.integers(len(DRAGON_STARTS))]]
        place(bodies[DRAGON], *taken[-1])
        for agent in bodies[:TEAM]:
            # The places that are left may be few, so the last try stands even if it is near something.
            for x, z in self.random.uniform(-SPAWN_RANGE, SPAWN_RANGE, (1000, 2)).tolist():
                if all(max(abs(x - other_x), abs(z - other_z)) > CLEARANCE for other_x, other_z in taken):
                    break
            place(agent, x, z, self.random.uniform(0, 360))
            taken.append((x, z))
        self._steer_dragons()

    def other_observations(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return whether the agent holds the key, and then its velocity and its pose relative to itself."""
        body = np.zeros((len(rows), 10))
        (body[:, 0], body[:, 2]), body[:, 9] = local_velocity(self.own(rows)), 1
        return [self._has_key[rows, None], body][: len(self.other_sensors)]

    def _steer_dragons(self) -> None:
        """Send each dragon straight for its cave, with its key held before it."""
        dragons, keys = self.bodies[:, DRAGON], self.bodies[:, HELD_KEY]
        x, z = CAVE_ENTRANCE[0] - dragons["x"], CAVE_ENTRANCE[1] - dragons["z"]
        x, z = np.array([x, z]) / np.hypot(x, z)
        dragons["forward_x"], dragons["forward_z"] = keys["forward_x"], keys["forward_z"] = x, z
        speed = self._dragon_speed * dragons["active"]
        dragons["speed_x"], dragons["speed_z"] = keys["speed_x"], keys["speed_z"] = speed * x, speed * z
        keys["x"], keys["z"] = dragons["x"] + 0.94 * x + 0.19 * z, dragons["z"] + 0.94 * z - 0.19 * x

    def physics(self) -> None:
        """Move the bodies, answer their new contacts, and end the episodes that are over."""
        over: dict[int, bool] = {}  # This says of each ended episode whether it was interrupted.
        if self.world.ticks % self.period == 0:
            self._steer_dragons()
            over = dict.fromkeys(np.flatnonzero(self.world.ticks - self._began_at >= MAX_TICKS).tolist(), True)
        for dungeon, first, second in self.arenas.step():
            if second <= CAVE and dungeon not in over and self._on_contact(dungeon, first, second):
                over[dungeon] = False
        for dungeon, interrupted in over.items():
            alive = np.intersect1d(self._members(dungeon), self.enabled)
            self.world.record("Escaped", self.group_reward[alive].any())
            self.report_end(alive, interrupted)
            self.restart(self._members(dungeon))

    def _on_contact(self, dungeon: int, first: int, second: int) -> bool:
        """Answer a new contact, and return whether it ends the episode."""
        bodies, row = self.bodies[dungeon], dungeon * TEAM + first
        if not (bodies[first]["active"] and bodies[second]["active"]):
            return False  # One of them has left the scene earlier in this tick.
        if first >= TEAM:
            return (first, second) == (DRAGON, CAVE)
        if second == DOOR and self._has_key[row]:
            self.group_reward[np.intersect1d(self._members(dungeon), self.enabled)] += 1
            return True
        if second == CAVE and (self._has_key[row] or bodies["active"][:TEAM].sum() == 1):
            return True
        if second == DRAGON:
            if bodies["active"][:TEAM].sum() == 1:
                return True
            for left, gone in ((KEY, DRAGON), (TOMBSTONE, first)):
                for name in ("x", "z", "forward_x", "forward_z", "active"):
                    bodies[left][name] = bodies[gone][name]
            bodies["active"][[DRAGON, HELD_KEY]] = False
        if second in (DRAGON, CAVE):
            self.disable(np.array([row]))
            bodies[first]["active"] = False
        if second == KEY:
            self._has_key[row], bodies[KEY]["active"], bodies[first]["colour"] = True, False, Colour.YELLOW
        return False


def dungeon_escape(world: World, count: int) -> list[Agents]:
    """Build the scene with a dungeon for every three agents."""
    return [DungeonEscape(world, max(count // TEAM, 1))]
