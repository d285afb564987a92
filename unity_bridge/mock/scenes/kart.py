"""A racing game: drive as far as you can in 20 seconds, on a new track with cones in every episode.

A lap pays 3, bit by bit, and each crash costs 0.1. The actions are throttle and steering, which are continuous, or two
branches with the parameter `discrete: 1`.
"""

import math

import numpy as np

from unity_bridge.mock.kit.bodies import Arenas, Body, Colour, local_velocity, place
from unity_bridge.mock.kit.changes import ChangingAgents
from unity_bridge.mock.kit.rays import Rays, fan
from unity_bridge.mock.world import World

LAP_REWARD, CRASH_COST = 3.0, 0.1
PUSH, TURN, GRIP, TOP_SPEED = 0.45, 3.0, 0.15, 15.0  # GRIP is the share of a sideways slide that a tick removes.
RADIUS, HALF_WIDTH, CORNERS, CONES = 24.0, 4.5, 24, 4
BENDS = np.array([[2], [3], [4]]), np.array([[4.0], [3.0], [1.5]])  # These are waves per lap, and their most height.
LAYOUT = [
    Body("kart", width=1, length=1.6, mass=100, drag=1.5, colour=Colour.BLUE),
    *[Body("cone", radius=0.6, colour=Colour.ORANGE)] * CONES,
    *[Body("wall", width=0.6)] * (2 * CORNERS),
]
CHOICES = np.array([0.0, 1.0, -1.0])  # A branch gives nothing; then full throttle or right; then reverse or left.


class Kart(ChangingAgents):
    """Karts that each have a track of their own. See `Changes` for the parameters that alter the game."""

    behavior = "Kart"
    rays = (Rays("RayPerceptionSensor", ("wall",), fan(4, 80), length=20),)
    vector_size = 4
    max_step = 1000
    time_penalty = False
    spare_tag = "cone"

    def __init__(self, world: World, count: int) -> None:
        self._is_discrete = world.parameter("discrete", 0) > 0
        self.continuous_size, self.branches = (0, (3, 3)) if self._is_discrete else (2, ())
        super().__init__(world, Arenas(LAYOUT, count))
        self._karts = self.bodies[:, 0]
        # A kart's bearing is its angle around the track's centre, and its way is 1 for clockwise or else -1.
        self._bearing, self._way = np.zeros(count), np.ones(count)
        self._laps, self._crashes = np.zeros(count), np.zeros(count)

    def set_up_arena(self, row: int) -> None:
        """Lay a new track around the origin, put cones on it, and put the kart on its middle line."""
        bodies, uniform, (waves, heights) = self.arenas.reset(row), self.random.uniform, BENDS
        bearings = np.linspace(0, 2 * np.pi, CORNERS + 1)
        bends = heights * uniform(0, 1, heights.shape) * np.cos(waves * bearings + uniform(0, 2 * np.pi, waves.shape))
        middle, outward = RADIUS + bends.sum(axis=0), np.array([np.sin(bearings), np.cos(bearings)])
        for walls, side in zip(bodies[1 + CONES :].reshape(2, CORNERS), (-1, 1), strict=True):
            corners = (middle + side * HALF_WIDTH) * outward
            walls["x"], walls["z"] = (corners[:, 1:] + corners[:, :-1]) / 2
            walls["length"] = np.hypot(*np.diff(corners))
            walls["forward_x"], walls["forward_z"] = np.diff(corners) / walls["length"]
        cones, at = bodies[1 : 1 + CONES], self.random.choice(np.arange(2, CORNERS - 1), CONES, replace=False)
        cones["x"], cones["z"] = (middle[at] + uniform(-2.5, 2.5, CONES)) * outward[:, at]
        self._bearing[row], self._way[row], self._laps[row], self._crashes[row] = 0, self.random.choice([-1, 1]), 0, 0
        place(bodies[0], 0, middle[0], 90 * self._way[row] + uniform(-20, 20))

    def vector(self, rows: np.ndarray) -> np.ndarray:
        """Return the kart's speed to the right and ahead, and the way around the track as the kart sees it."""
        karts = self._karts[rows]
        off_course = (
            self._bearing[rows] + self._way[rows] * np.pi / 2 - np.arctan2(karts["forward_x"], karts["forward_z"])
        )
        return np.column_stack([*np.array(local_velocity(karts)) / TOP_SPEED, np.sin(off_course), np.cos(off_course)])

    def unchanged_commands(self, discrete: np.ndarray) -> np.ndarray:
        """Return the tyres' grip, the throttle and the steering as commands."""
        controls = CHOICES[discrete[:, :2]] if self._is_discrete else self.continuous[:, :2].clip(-1, 1)
        return np.column_stack([-GRIP * local_velocity(self._karts)[0], controls * (PUSH, TURN)])

    def physics(self) -> None:
        """Move the karts, and pay them for their progress around the track."""
        super().physics()
        before, self._bearing = self._bearing, np.arctan2(self._karts["x"], self._karts["z"])
        laps = self._way * (((self._bearing - before) / math.tau + 0.5) % 1 - 0.5)
        self._laps += laps
        self.reward += LAP_REWARD * laps

    def on_contact(self, row: int, first: int, second: int) -> bool:
        """Charge for a crash, which does not end the episode."""
        self.reward[row] -= CRASH_COST
        self._crashes[row] += 1
        return False

    def report_end(self, rows: np.ndarray, interrupted: bool) -> None:
        """Record each ended episode's crashes and the parts of its reward, as a game would with StatsRecorder."""
        for laps, crashes in zip(self._laps[rows].tolist(), self._crashes[rows].tolist(), strict=True):
            self.world.record("Crashes", crashes)
            self.world.record("Reward/Progress", LAP_REWARD * laps)
            self.world.record("Reward/Crashes", -CRASH_COST * crashes)
        super().report_end(rows, interrupted)
