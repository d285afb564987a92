"""Compressed observations: three-channel PNG files, end to end."""

import functools
import io
import os
import struct
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PLAIN_RGB = b"\x08\x02\x00\x00\x00"  # in the header: 8 bits, RGB, not interlaced, which is what Unity writes
_WORTH_A_THREAD = 8192  # bytes of one observation; under that, the time goes to Python, which threads cannot share
_THREADS = min(os.cpu_count() or 1, 4)


def _files(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each with its compressed pixels. By walking the chunks: the signature's bytes may also turn up inside those."""
    start = 0
    while data.startswith(_SIGNATURE, start):
        end, kind, pixels = start + len(_SIGNATURE), b"", []
        while kind != b"IEND":
            length, kind = struct.unpack_from(">I4s", data, end)
            if kind == b"IDAT":
                pixels.append(data[end + 8 : end + 8 + length])
            end += 12 + length
        yield data[start:end], b"".join(pixels)
        start = end


def _decode(file: bytes, pixels: bytes, height: int, width: int) -> np.ndarray:
    if file[24:29] == _PLAIN_RGB:  # straight to Pillow's decoder: opening the file takes as long as decoding it
        try:
            decoded = Image.frombytes("RGB", (width, height), pixels, "zip", "RGB")
        except ValueError as error:
            raise OSError(error) from error
    else:
        decoded = Image.open(io.BytesIO(file), formats=["PNG"]).convert("RGB")
    return np.frombuffer(decoded.tobytes(), np.uint8).reshape(height, width, 3).transpose(2, 0, 1)


def png_size(data: bytes) -> tuple[int, int] | None:
    """The first file's height and width."""
    if len(data) < 24 or not data.startswith(_SIGNATURE):
        return None
    width, height = struct.unpack_from(">II", data, 16)
    return height, width


def _mean(channels: np.ndarray) -> np.ndarray:
    return channels[0] if len(channels) == 1 else np.rint(channels.mean(axis=0, dtype=np.float32))


def _decode_into(image: np.ndarray, data: bytes, mapping: Sequence[int], short_blanks: bool) -> None:
    planes = []
    try:
        for file, pixels in _files(data):
            if (size := png_size(file)) != image.shape[1:]:
                raise ValueError(f"its PNG is {list(size or ())} in height and width")
            planes.append(_decode(file, pixels, *image.shape[1:]))
    except (OSError, SyntaxError, struct.error) as error:
        raise ValueError(f"its PNG is damaged ({error})") from error
    if not planes:
        raise ValueError("its data is not PNG")
    if short_blanks:  # a stack runs from old to new, so its blank frames come first
        planes[:0] = [np.zeros_like(planes[0])] * (min(len(mapping), 3 * len(image)) // 3 - len(planes))
    channels = planes[0] if len(planes) == 1 else np.concatenate(planes)
    if len(mapping) == len(channels) == len(image) and list(mapping) == list(range(len(image))):
        image[:] = channels
    elif mapping:
        targets = np.asarray(mapping)
        if len(targets) != len(channels) or set(mapping) - {-1} != set(range(len(image))):
            raise ValueError(
                f"its channel mapping {list(mapping)[:40]} does not fit its {len(channels)} decoded channels"
            )
        for index in range(len(image)):
            image[index] = _mean(channels[targets == index])
    elif len(image) == 1:
        image[0] = _mean(planes[0])
    elif len(channels) >= len(image):
        image[:] = channels[: len(image)]
    else:
        raise ValueError(f"its PNG holds only {len(channels)} channels")


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS, "png")


def decode_all(
    shape: tuple[int, ...], observations: Sequence[tuple[bytes, Sequence[int]]], short_blanks: bool = False
) -> np.ndarray:
    """[observations, channels, height, width] bytes, from each one's data and channel mapping.

    Raises ValueError with what does not fit.
    """
    images = np.empty((len(observations), *shape), np.uint8)

    def decode(first: int, stride: int = _THREADS) -> None:
        for row in range(first, len(images), stride):
            _decode_into(images[row], *observations[row], short_blanks)

    if len(images) >= 2 * _THREADS > 2 and len(observations[0][0]) >= _WORTH_A_THREAD:
        list(_pool().map(decode, range(_THREADS)))
    else:
        decode(0, 1)
    return images
