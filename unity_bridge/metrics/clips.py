"""This module turns the frames of an image sensor into an animated GIF."""

import colorsys
import io

import numpy as np
from PIL import Image

from unity_bridge.metrics.sink import Clip

SMALLEST_SIDE, LARGEST_SIDE = 160, 320
FRAME_MILLISECONDS = 150


def _in_colour(frames: np.ndarray, is_camera: bool) -> np.ndarray:
    """Return RGB frames. A stacked camera shows its newest picture, and each channel of a grid gets its own colour."""
    channels = frames.shape[1]
    if is_camera:
        return (frames[:, -3:] if channels % 3 == 0 else frames[:, -1:].repeat(3, axis=1)).transpose(0, 2, 3, 1)
    colours = np.array([colorsys.hsv_to_rgb(each / channels, 0.8, 1) for each in range(channels)], np.float32)
    return np.einsum("nchw,ck->nhwk", np.abs(frames) / max(np.abs(frames).max(), 1e-9), colours)


def clip_of(frames: np.ndarray, is_camera: bool) -> Clip:
    """Return a GIF of `frames`, whose shape is [time, channels, height, width]. A camera's values are from 0 to 1."""
    pixels = (_in_colour(frames, is_camera).clip(0, 1) * 255).round().astype(np.uint8)
    count, height, width, _ = pixels.shape
    longest = max(height, width)
    zoom = min(max(SMALLEST_SIDE // longest, 1), LARGEST_SIDE / longest)
    size = max(round(width * zoom), 1), max(round(height * zoom), 1)
    # The frames are quantised as one picture, so that they share a palette and do not flicker.
    strip = Image.fromarray(pixels.reshape(-1, width, 3)).quantize(method=Image.Quantize.FASTOCTREE)
    first, *rest = (
        strip.crop((0, each * height, width, (each + 1) * height)).resize(size, Image.Resampling.NEAREST)
        for each in range(count)
    )
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=FRAME_MILLISECONDS, loop=0, optimize=False)
    return Clip(file.getvalue(), size[1], size[0])
