"""Bodies, and the arenas that hold them."""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unity_bridge.mock.kit import physics


class Colour(enum.IntEnum):
    """The colours in which a video shows bodies, as RGB."""

    GREY = 0x8A929E
    WHITE = 0xF4F4F4
    BLUE = 0x2F9BF0
    PURPLE = 0xA45EE5
    GREEN = 0x56C271
    YELLOW = 0xF2D544
    ORANGE = 0xF2A03D
    RED = 0xE5534B


class Body(NamedTuple):
    """A box, or a circle if it has a radius and no size. Collisions never turn it."""

    tag: str
    x: float = 0.0
    z: float = 0.0
    width: float = 0.0
    length: float = 0.0  # This is measured along the direction in which the body faces.
    radius: float = 0.0
    angle: float = 0.0  # This is in degrees.
    # Heights decide what a raised ray sees, and which bodies pass over each other.
    bottom: float = 0.0
    top: float = 1.0
    taper: float = 0.0  # To a ray, each side is this much further in for each unit of height, as on a pyramid.
    mass: float = math.inf
    drag: float = 0.0
    floor_friction: float = 0.0  # This is the speed that the floor takes away in a second.
    friction: float = 0.6
    bounce: float = 0.0
    solid: bool = True  # Otherwise it is a trigger, which reports contacts and pushes nothing.
    active: bool = True
    colour: int = Colour.GREY


_STATE = [(name, float) for name in ("speed_x", "speed_z", "forward_x", "forward_z")]
_FIELDS = [(name, int if name == "tag" else kind) for name, kind in Body.__annotations__.items() if name != "angle"]
# A body is disturbed if it has been turned or pushed out of an overlap, which moves it without any velocity.
RECORD = np.dtype([*_FIELDS, *_STATE, ("disturbed", bool)], align=True)


def sliding_friction(coefficient: float, gravity: float) -> float:
    """Return the `floor_friction` of a box in Unity. Its demonstrations show twice what Coulomb's law gives."""
    return 2 * coefficient * gravity


def room(width: float, length: float, top: float, thickness: float = 1.0) -> list[Body]:
    """Return four walls around a floor of this size, with its centre at the origin."""
    x, z = (width + thickness) / 2, (length + thickness) / 2
    return [
        *(Body("wall", side * x, 0, thickness, length + 2 * thickness, top=top) for side in (-1, 1)),
        *(Body("wall", 0, side * z, width + 2 * thickness, thickness, top=top) for side in (-1, 1)),
    ]


class Arenas:
    """Copies of one layout that never meet. `bodies[arena, slot]` is a record with the fields of Body and a velocity.

    A body's slot is its place in the layout.
    """

    def __init__(self, layout: Sequence[Body], count: int, more_tags: Sequence[str] = ()) -> None:
        self.tags = list(dict.fromkeys([*(body.tag for body in layout), *more_tags]))
        self._layout = np.zeros(len(layout), RECORD)
        for name, _ in _FIELDS:
            values = [getattr(body, name) for body in layout]
            self._layout[name] = list(map(self.tags.index, values)) if name == "tag" else values
        angles = np.radians([body.angle for body in layout])
        self._layout["forward_x"], self._layout["forward_z"] = np.sin(angles), np.cos(angles)
        self.bodies = np.tile(self._layout, (count, 1))
        # This is indexed by an arena and two slots, with the lower slot first.
        self.touching = np.zeros((count, len(layout), len(layout)), bool)

    def reset(self, arena: int) -> np.ndarray:
        """Put an arena back as the layout has it, and return its bodies."""
        self.bodies[arena], self.touching[arena] = self._layout, False
        return self.bodies[arena]

    def step(self) -> list[list[int]]:
        """Move all bodies by one tick, and return the contacts that have begun, as Unity's `OnCollisionEnter` does.

        Each is an arena and two slots, with the lower slot first.
        """
        return physics.step(self.bodies, self.touching).tolist()


def place(body: np.void, x: float, z: float, angle: float | None = None) -> None:
    """Put a body at rest at this position, and turn it to `angle` degrees if that is given."""
    body["x"], body["z"], body["speed_x"], body["speed_z"] = x, z, 0, 0
    if angle is not None:
        body["forward_x"], body["forward_z"] = math.sin(math.radians(angle)), math.cos(math.radians(angle))


def local_velocity(bodies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return these bodies' speeds to their right and ahead."""
    return physics.to_local(bodies, bodies["speed_x"], bodies["speed_z"])
