"""The layout of Unity's ray sensors, of which Unity sends only the size.

Each ray has one value per tag, a flag for a miss, and the distance. The centre ray has equally many on each side.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

USUAL_RAYS = 7  # This is the default of Unity's component.


class RayLayout(NamedTuple):
    """Gives a ray sensor's numbers of rays and tags."""

    rays: int
    tags: int

    @property
    def width(self) -> int:
        """The number of values of one ray."""
        return self.tags + 2

    def __str__(self) -> str:
        return f"{self.rays} rays with {self.tags} tag{'s' * (self.tags != 1)}"


def layouts_of(size: int, tags: int | None = None, is_flag: np.ndarray | None = None) -> list[RayLayout]:
    """Return the layouts that a frame of this size may have, given its `tags` if those are known.

    `is_flag` marks the values that have only ever been 0 or 1. All others must be distances.
    """
    found = [RayLayout(rays, size // rays - 2) for rays in range(1, size // 2 + 1, 2) if size % rays == 0]
    if tags is not None:
        return [each for each in found if each.tags == tags]
    if is_flag is None or is_flag.all():
        return found
    # A layout that fits the distances also fits if its rays are cut in three, so the widest is the true one.
    return [each for each in found if is_flag.reshape(each.rays, -1)[:, :-1].all()][:1]


def likeliest_change(before: list[RayLayout], now: list[RayLayout]) -> tuple[RayLayout, RayLayout] | None:
    """Return the pair of layouts that the smallest edit explains. People change rays or tags, but seldom both."""

    def cost(pair: tuple[RayLayout, RayLayout]) -> float:
        old, new = pair
        edits = [abs(math.log(new.rays / old.rays)), abs(math.log(new.width / old.width))]
        return sum(edits) + 2 * all(edits) + abs(math.log(old.rays / USUAL_RAYS))

    return min(itertools.product(before, now), key=cost, default=None)


def _sides(rays: int, alternating: bool) -> np.ndarray:
    """Return how many places each ray lies from the centre. One side has negative numbers."""
    order = np.arange(rays)
    return (order + 1) // 2 * np.where(order % 2, -1, 1) if alternating else order - rays // 2


def nearest_rays(before: int, now: int, same_spacing: bool, alternating: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the two present rays between which each former one lay, [2, before], and the share of the second.

    Unity spreads the rays evenly up to Max Ray Degrees, which is taken to be unchanged unless they kept their spacing.
    """
    sides = _sides(now, alternating)
    place = _sides(before, alternating)
    if not same_spacing:
        place = place * (now // 2) / max(before // 2, 1)
    place = place.clip(sides.min(), sides.max()) - sides.min()
    return np.argsort(sides)[np.stack([np.floor(place), np.ceil(place)]).astype(int)], place % 1
