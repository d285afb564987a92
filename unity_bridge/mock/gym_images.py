"""Which of a Gymnasium task's observations are images, and which of their axes are the height and the width."""

import math
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from unity_bridge.mock.errors import MockError

FEW_CHANNELS = 4  # An axis this short counts as channels if the other sides are longer.
SMALLEST_SIDE = 20  # A smaller array that is not uint8 counts as a vector, as the default encoder cannot take it.


class ImageLayout(NamedTuple):
    """An array whose axis `height_axis` is an image's height, and the next its width. All others are channels."""

    given_shape: tuple[int, ...]
    height_axis: int

    @property
    def sides(self) -> tuple[int, ...]:
        """The height and the width."""
        return self.given_shape[self.height_axis : self.height_axis + 2]

    @property
    def channel_sizes(self) -> tuple[int, ...]:
        """The sizes of the other axes, such as a stack's frames and their colours."""
        return self.given_shape[: self.height_axis] + self.given_shape[self.height_axis + 2 :]

    @property
    def shape(self) -> tuple[int, ...]:
        """The sensor's shape: channels, height, width."""
        return (math.prod(self.channel_sizes), *self.sides)

    def channels_first(self, images: np.ndarray) -> np.ndarray:
        """Return a batch of these arrays in the sensor's shape."""
        if [size for size in images.shape[1:] if size > 1] != [size for size in self.given_shape if size > 1]:
            raise MockError(f"an image has the shape {list(images.shape[1:])}, and its space {list(self.given_shape)}")
        sides = (self.height_axis + 1, self.height_axis + 2)
        moved = np.moveaxis(images.reshape(-1, *self.given_shape), sides, (-2, -1))
        return np.ascontiguousarray(moved).reshape(-1, *self.shape)


def has_bytes(space: spaces.Box) -> bool:
    """Return whether the space holds the usual pixels, which are bytes up to 255."""
    return space.dtype == np.uint8 and bool((space.high == 255).all())


def layouts_of(shape: tuple[int, ...]) -> list[ImageLayout]:
    """Return every way to read this shape as an image."""
    return [ImageLayout(shape, axis) for axis in range(len(shape) - 1)]


def _clear_layout(shape: tuple[int, ...]) -> ImageLayout | None:
    """Return the layout whose sides are well above its other axes, or else the only square one, or else None."""
    layouts = layouts_of(shape)
    for layout in layouts:
        side, channels = min(layout.sides), max(layout.channel_sizes, default=0)
        if side >= 2 * channels or side > channels <= FEW_CHANNELS:
            return layout
    squares = [layout for layout in layouts if layout.sides[0] == layout.sides[1]]
    return squares[0] if len(squares) == 1 else None


def image_layout(space: spaces.Box) -> tuple[ImageLayout | None, str]:
    """Return how to read this space as an image, or None for a vector; and what to tell the user if that is a guess."""
    shape = space.shape
    if len(shape) < 2:
        return None, ""
    layout = _clear_layout(shape)
    if has_bytes(space):
        if layout is not None:
            return layout, ""
        layout = ImageLayout(shape, len(shape) - 3)
        return layout, (
            f"does not show which axes are channels. It is read with channels last, as {layout.shape[0]} channels of "
            f"{layout.sides[0]} by {layout.sides[1]}. If that is wrong, wrap the task to put its channels last"
        )
    is_table = len(shape) == 2 and shape[0] != shape[1]  # A stack of vectors is an example.
    if is_table or all(min(each.sides) < SMALLEST_SIDE for each in ([layout] if layout else layouts_of(shape))):
        return None, ""
    if layout is not None and (space.low == 0).all() and any((space.high == top).all() for top in (1, 255)):
        return layout, ""
    return None, "is read as a vector. If it is an image, wrap the task to give it as uint8 from 0 to 255"
