"""Unity's RayPerceptionSensor3D, which sweeps a sphere along each ray."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from unity_bridge.mock.agents import Sensor, stacked
from unity_bridge.mock.compiled import compiled
from unity_bridge.mock.kit.bodies import Arenas
from unity_bridge.mock.kit.physics import to_local

# Unity ignores a body that the sphere overlaps at its start, but sees one that the agent merely rests against.
RESTING_OVERLAP = 0.02


def fan(per_direction: int, degrees: float, middle: float = 0.0) -> tuple[float, ...]:
    """Return rays' angles in Unity's order: the middle one, and then right and left in turn, outward."""
    steps = (side * step for step in range(1, per_direction + 1) for side in (1, -1))
    return middle, *(middle + step * degrees / per_direction for step in steps)


class Rays(NamedTuple):
    """One ray sensor. Each ray gives a one-hot tag, a flag for a miss, and the share of its length that it reached."""

    name: str
    tags: Sequence[str]
    angles: Sequence[float]
    length: float
    radius: float = 0.5
    stacks: int = 1
    start_height: float = 0.5
    end_height: float = 0.5

    @property
    def sensor(self) -> Sensor:
        """The sensor as the trainer sees it."""
        return stacked(Sensor(self.name, (len(self.angles) * (len(self.tags) + 2),)), self.stacks)

    def reader(self, arenas: Arenas) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """Return a function that casts these rays from some bodies, which it takes as arenas and slots."""
        columns = np.array([self.tags.index(tag) if tag in self.tags else -1 for tag in arenas.tags])
        angles = np.radians(np.array(self.angles, float))
        sweep = float(self.length), float(self.radius), float(self.start_height), float(self.end_height)
        return lambda numbers, slots: cast(arenas.bodies, numbers, slots, angles, columns, len(self.tags), sweep)


@compiled
def _within(start: float, step: float, half: float) -> tuple[float, float]:
    """Return the distances along a ray between which one of its coordinates is within `half` of 0."""
    if step == 0:
        return (-math.inf, math.inf) if abs(start) <= half else (math.inf, -math.inf)
    return -start / step - half / abs(step), -start / step + half / abs(step)


@compiled
def _distance(x: float, z: float, step_x: float, step_z: float, half_x: float, half_z: float, radius: float) -> float:
    """Return how far a ray goes to a box at the origin that is grown by `radius`, or infinity if it misses."""
    enter_x, leave_x = _within(x, step_x, half_x + radius)
    enter_z, leave_z = _within(z, step_z, half_z + radius)
    enter = max(enter_x, enter_z, 0.0)
    if enter > min(leave_x, leave_z):
        return math.inf
    there_x, there_z = x + enter * step_x, z + enter * step_z
    if radius == 0 or abs(there_x) < half_x or abs(there_z) < half_z:
        return enter
    # The grown box has round corners.
    x, z = x - math.copysign(half_x, there_x), z - math.copysign(half_z, there_z)
    closest = -(x * step_x + z * step_z)
    square = closest**2 - x**2 - z**2 + radius**2
    return max(closest - math.sqrt(square), 0.0) if square >= 0 and closest > 0 else math.inf


@compiled
def _sweep_to(
    body: np.void, eye: np.void, steps: np.ndarray, sweep: tuple[float, float, float, float], reached: np.ndarray
) -> None:
    """Write into `reached` how far each ray goes to this body."""
    length, radius, start_height, end_height = sweep
    x, z = to_local(body, eye["x"] - body["x"], eye["z"] - body["z"])
    slope, half_x, half_z = (end_height - start_height) / length, body["width"] / 2, body["length"] / 2
    if body["taper"] > 0:
        inset = body["taper"] * max(start_height + slope * math.hypot(x, z) - radius, 0.0)
        half_x, half_z = max(half_x - inset, 0.0), max(half_z - inset, 0.0)
    apart = math.sqrt(max(abs(x) - half_x, 0.0) ** 2 + max(abs(z) - half_z, 0.0) ** 2)
    # A sphere that passes partly above a body meets it with a smaller circle.
    above = max(start_height + slope * apart - body["top"], 0.0)
    grown = math.sqrt(max(radius**2 - above**2, 0.0)) + body["radius"]
    for ray in range(len(reached)):
        reached[ray] = math.inf
        if -RESTING_OVERLAP < apart - grown < length:
            step_x, step_z = to_local(body, steps[ray, 0], steps[ray, 1])
            distance = _distance(x, z, step_x, step_z, half_x, half_z, min(grown, max(apart - 1e-9, 0.0)))
            if body["bottom"] - radius <= start_height + slope * min(distance, length) <= body["top"] + radius:
                reached[ray] = distance


@compiled
def cast(
    bodies: np.ndarray,
    arenas: np.ndarray,
    slots: np.ndarray,
    angles: np.ndarray,
    columns: np.ndarray,
    tags: int,
    sweep: tuple[float, float, float, float],
) -> np.ndarray:
    """Return a sensor's values for each of some bodies. `columns` has each tag's place among the sensor's, or -1.

    As in Unity, a body with a tag that the sensor does not list stops a ray all the same.
    """
    rays, length = len(angles), sweep[0]
    values = np.zeros((len(arenas), rays, tags + 2), np.float32)
    steps, reached, nearest, hit = np.empty((rays, 2)), np.empty(rays), np.empty(rays), np.empty(rays, np.int64)
    for row in range(len(arenas)):
        arena = bodies[arenas[row]]
        eye = arena[slots[row]]
        for ray in range(rays):
            sine, cosine = math.sin(angles[ray]), math.cos(angles[ray])
            steps[ray, 0] = eye["forward_x"] * cosine + eye["forward_z"] * sine
            steps[ray, 1] = eye["forward_z"] * cosine - eye["forward_x"] * sine
            nearest[ray], hit[ray] = length, tags
        for slot in range(len(arena)):
            if slot != slots[row] and arena[slot]["active"]:
                _sweep_to(arena[slot], eye, steps, sweep, reached)
                for ray in range(rays):
                    if reached[ray] < nearest[ray]:
                        nearest[ray], hit[ray] = reached[ray], columns[arena[slot]["tag"]]
        for ray in range(rays):
            if hit[ray] >= 0:
                values[row, ray, hit[ray]] = 1
            values[row, ray, tags + 1] = nearest[ray] / length
    return values.reshape(len(arenas), rays * (tags + 2))
