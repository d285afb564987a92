"""An animated GIF of a scene's first arenas, drawn from above."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from unity_bridge.mock.kit.physics import TICK

ARENAS, LONGEST_SIDE, MARGIN = 3, 280, 8
TICKS_PER_FRAME, MAX_FRAMES = 3, 500  # The video runs at the game's own speed, so this is 30 seconds.
FLOOR, NOSE = (31, 36, 44), (255, 255, 255)


def _outlines(bodies: np.ndarray) -> np.ndarray:
    """Return the corners of each body, or of the square around a circle, with the shape [..., 4, 2]."""
    ahead = np.stack([bodies["forward_x"], bodies["forward_z"]], axis=-1)
    right = ahead[..., ::-1] * (1, -1) * (bodies["width"] / 2 + bodies["radius"])[..., None]
    ahead = ahead * (bodies["length"] / 2 + bodies["radius"])[..., None]
    centre = np.stack([bodies["x"], bodies["z"]], axis=-1)
    return np.stack([centre + a * ahead + b * right for a, b in ((1, -1), (1, 1), (-1, 1), (-1, -1))], axis=-2)


class Video:
    """Draws the bodies of some arenas side by side as they move, and writes the file when it is closed.

    The bodies that the teams' agents drive get a mark at their front.
    """

    def __init__(self, path: Path, teams: Sequence[Any]) -> None:
        bodies = teams[0].bodies
        self._path, self._bodies = path, bodies[:ARENAS]
        self._agents = {slot for team in teams for slot in team.slot.tolist()}
        reach = np.abs(_outlines(bodies)).max(axis=(0, 1, 2))
        self._scale = LONGEST_SIDE / 2 / reach.max()
        self._width, self._height = (round(2 * (each * self._scale + MARGIN)) for each in reach)
        self._frames: list[Image.Image] = []
        self._ticks = 0

    def tick(self) -> None:
        """Draw a frame if one is due."""
        self._ticks += 1
        if self._ticks % TICKS_PER_FRAME == 1 and len(self._frames) < MAX_FRAMES:
            frame = Image.new("P", (self._width * len(self._bodies), self._height), FLOOR)
            for number, arena in enumerate(self._bodies):
                self._draw(ImageDraw.Draw(frame), arena, ((number + 0.5) * self._width, self._height / 2))
            self._frames.append(frame)

    def _draw(self, draw: ImageDraw.ImageDraw, arena: np.ndarray, centre: tuple[float, float]) -> None:
        outlines = _outlines(arena) * (self._scale, -self._scale) + centre
        # What moves is drawn last, and what is high is drawn over what is low.
        for slot in np.lexsort((arena["top"], arena["bottom"], np.isfinite(arena["mass"]))).tolist():
            body, corners = arena[slot], outlines[slot]
            if not body["active"]:
                continue
            colour, middle = tuple(int(body["colour"]).to_bytes(3, "big")), corners.mean(axis=0)
            if radius := body["radius"] * self._scale:
                draw.ellipse([*(middle - radius), *(middle + radius)], colour)
            else:
                draw.polygon(corners.ravel().tolist(), colour)
            if slot in self._agents:
                draw.line([*middle, *corners[:2].mean(axis=0)], NOSE, 2)

    def close(self) -> None:
        """Write the frames so far."""
        if self._frames:
            first, *rest = self._frames
            milliseconds = 1000 * TICK * TICKS_PER_FRAME
            file = io.BytesIO()  # A player that is killed while it encodes must not leave half a file.
            first.save(file, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0, optimize=False)
            self._path.write_bytes(file.getvalue())
