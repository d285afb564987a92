"""Unity's SoccerTwos: two against two, until the first goal.

The team that scores earns 1, less the share of the match's time that has passed, and the other team loses 1.
"""

import itertools

import numpy as np

from unity_bridge.mock.agents import Agents, end_together
from unity_bridge.mock.kit.arena_agents import ArenaAgents
from unity_bridge.mock.kit.bodies import Arenas, Body, Colour, place
from unity_bridge.mock.kit.physics import TICK, separation
from unity_bridge.mock.kit.rays import Rays, fan
from unity_bridge.mock.world import World

MAX_TICKS, KICK_FORCE, BALL = 5000, 2000, 4
# Each side has a name, the end that it defends, and a colour.
SIDES = (("blue", -1, Colour.BLUE), ("purple", 1, Colour.PURPLE))
# The rays pass above the centres of the spheres. With this height, they graze a circle as they would its sphere.
SPHERE_TOP = 0.67


def _goal(name: str, end: int, colour: int) -> list[Body]:
    """Return a goal's net, and its floor, which only the ball reaches down to."""
    part = Body(f"{name}Goal", top=3.84, colour=colour)
    return [
        part._replace(x=17.87 * end, width=1, length=8.5),
        *(part._replace(x=16.5 * end, z=4.65 * side, width=2, length=1) for side in (-1, 1)),
        part._replace(x=16.7 * end, width=2, length=8.5, bottom=-0.5, top=0, solid=False),
    ]


LAYOUT = [
    *(
        Body(f"{name}Agent", 8.19 * end, z, radius=0.5, top=SPHERE_TOP, mass=50, drag=3, colour=colour)
        for (name, end, colour), z in itertools.product(SIDES, (-1.2, 1.2))
    ),
    # The ball is free to spin, so its contacts have little grip.
    Body(
        "ball",
        radius=0.624,
        bottom=-0.12,
        top=SPHERE_TOP,
        mass=3,
        drag=1,
        friction=0.1,
        bounce=0.8,
        colour=Colour.WHITE,
    ),
    *(part for side in SIDES for part in _goal(*side)),
    *(Body("wall", 0, 8 * side, 31, 1, top=4) for side in (-1, 1)),
    *(
        Body("wall", 14.69 * x, 6.55 * z, 4.8, 1, angle=60 * x * z, top=4)
        for x, z in itertools.product((-1, 1), repeat=2)
    ),
]
# These are the commands for each choice of the three branches. As in Unity, a step sideways replaces a run.
RUNS, STEPS, TURNS = np.array([0, 2.0, -2]), np.array([0, 0.6, -0.6]), np.array([0, -2.0, 2])
MOVES = np.array([[[(step, 0 if step else run, turn) for turn in TURNS] for step in STEPS] for run in RUNS])


class Players(ArenaAgents):
    """One team's players on all fields. Each team's rays tell its own goal and players from the other's."""

    behavior = "SoccerTwos"
    branches = (3, 3, 3)

    def __init__(self, world: World, matches: "Matches", team: int) -> None:
        own, other = SIDES[team][0], SIDES[1 - team][0]
        tags = ("ball", f"{own}Goal", f"{other}Goal", "wall", f"{own}Agent", f"{other}Agent")
        ahead = Rays(f"{own.title()}RayPerceptionSensor", tags, fan(5, 60), 20, stacks=3, start_height=1, end_height=1)
        self.rays = (ahead, ahead._replace(name=f"{ahead.name}Reverse", angles=fan(1, 45, middle=180)))
        super().__init__(world, matches.arenas, (2 * team, 2 * team + 1), team)
        self._matches, self.group = matches, 1 + 2 * self.arena + team

    def begin(self, rows: np.ndarray) -> None:
        """Line up both teams on these players' fields."""
        if self.team == 0:
            for field in np.unique(self.arena[rows]).tolist():
                self._matches.kick_off(field)

    def commands(self) -> np.ndarray:
        """Return each player's command from its three choices."""
        return MOVES[tuple(self.discrete.T)]

    def physics(self) -> None:
        """Advance the matches once both teams have acted."""
        if self.team == 1:
            self._matches.advance()


class Matches:
    """The fields, balls and clocks that the two teams share."""

    def __init__(self, world: World, count: int) -> None:
        self._world, self.arenas, self._began_at = world, Arenas(LAYOUT, count), np.zeros(count, int)
        self._defenders = {self.arenas.tags.index(f"{name}Goal"): team for team, (name, *_) in enumerate(SIDES)}
        self.teams = [Players(world, self, team) for team in range(2)]

    def kick_off(self, field: int) -> None:
        """Put a field's players in their halves, facing the other goal, and its ball near the centre."""
        bodies, uniform = self.arenas.reset(field), self._world.random.uniform
        self._began_at[field] = self._world.ticks
        for player in bodies[:BALL]:
            place(player, player["x"] + uniform(-5, 5), player["z"], -np.sign(player["x"]) * uniform(80, 100))
        place(bodies[BALL], *uniform(-2.5, 2.5, 2))

    def advance(self) -> None:
        """Move the bodies, kick the balls that a running player meets, and end matches at a goal or by the clock."""
        conceded = {}
        for field, first, second in self.arenas.step():
            bodies = self.arenas.bodies[field]
            if second == BALL and self.teams[first // 2].discrete[2 * field + first % 2, 0] == 1:
                ball, (x, z, _) = bodies[BALL], separation(bodies[first], bodies[BALL])
                ball["speed_x"] += x * KICK_FORCE * TICK / ball["mass"]
                ball["speed_z"] += z * KICK_FORCE * TICK / ball["mass"]
            elif first == BALL and bodies[second]["tag"] in self._defenders:
                conceded[field] = self._defenders[bodies[second]["tag"]]
        for field, loser in conceded.items():
            rows = np.array([2 * field, 2 * field + 1])
            self.teams[1 - loser].group_reward[rows] += 1 - (self._world.ticks - self._began_at[field]) / MAX_TICKS
            self.teams[loser].group_reward[rows] -= 1
            end_together(self.teams, [rows, rows])
        if self._world.ticks - self._began_at.min() >= MAX_TICKS:
            rows = np.flatnonzero(self._world.ticks - self._began_at.repeat(2) >= MAX_TICKS)
            end_together(self.teams, [rows, rows], interrupted=True)


def soccer_twos(world: World, count: int) -> list[Agents]:
    """Build the scene with a field for every four agents."""
    return list(Matches(world, max(count // 4, 1)).teams)
