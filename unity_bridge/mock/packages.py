"""How each version of Unity's package sends images, including its bugs."""

import functools
import io
import re
from typing import NamedTuple

import numpy as np
from PIL import Image

NEWEST = "4.1.0"


class Package(NamedTuple):
    """A version of com.unity.ml-agents for the mock to imitate."""

    version: str
    number: tuple[int, ...]

    @classmethod
    def named(cls, version: str) -> "Package":
        """Parse a version such as 3.0.0-exp.1. Raise ValueError if it is malformed."""
        if not (match := re.fullmatch(r"([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})(-[a-z]+(\.[0-9]+)?)?", version)):
            raise ValueError(version)
        return cls(version, tuple(map(int, match.groups()[:3])))

    @property
    def declares_channels_last(self) -> bool:
        """True if this version gives an image's shape as height, width, channels."""
        return self.number < (3,)

    def raw(self, images: np.ndarray) -> np.ndarray:
        """Reorder [agents, channels, height, width] as this version sends uncompressed images."""
        return images.transpose(0, 2, 3, 1) if self.number <= (4, 0, 0) else images

    def grid_files(self, frames: np.ndarray) -> bytes:
        """Return one agent's [stacks, tags, height, width] as a GridSensor's PNG files, end to end.

        Unused colours stay black, so one tag fills only red.
        """
        stacks, tags, height, width = frames.shape
        levels = np.zeros((stacks, tags + -tags % 3, height, width), np.uint8)
        levels[:, :tags] = np.rint(frames * 255)
        files = []
        for pictures in levels.reshape(stacks, -1, 3, height, width).transpose(0, 1, 3, 4, 2):
            # The scenes' own frames always show something, so an empty one is a stack's blank.
            is_short = self.number < (4, 1, 0) and not pictures.any()
            files += [_png(picture.tobytes(), width, height) for picture in pictures[: 1 if is_short else None]]
        return b"".join(files)


@functools.lru_cache(maxsize=1024)
def _png(pixels: bytes, width: int, height: int) -> bytes:
    file = io.BytesIO()
    Image.frombytes("RGB", (width, height), pixels).save(file, "PNG")
    return file.getvalue()


def stacked_mapping(channels: int, stacks: int) -> list[int]:
    """Return a stacked sensor's channel mapping: the output channel for each PNG channel, or -1 for padding."""
    frame = [0, 0, 0] if channels == 1 else [*range(channels), *[-1] * (-channels % 3)]
    return [target if target < 0 else target + stack * channels for stack in range(stacks) for target in frame]
