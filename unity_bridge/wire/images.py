"""Decoding compressed observations, which Unity sends as three-channel PNG files, end to end."""

import functools
import io
import itertools
import os
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PLAIN_RGB = b"\x08\x02\x00\x00\x00"  # Unity writes this header: 8 bits, RGB, not interlaced.
# For a smaller observation most time goes to Python code, which threads cannot run in parallel.
_MIN_BYTES_FOR_THREADS = 8192
_THREADS = min(os.cpu_count() or 1, 4)


def _files(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each PNG file with its compressed pixels.

    This walks the chunks, because the bytes of a PNG's signature may also occur within the pixels.
    """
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


def _decode(file: bytes, pixels: bytes, height: int, width: int) -> bytes:
    """Return a PNG's pixels as bytes in the order [height, width, 3]."""
    if file[24:29] != _PLAIN_RGB:
        return Image.open(io.BytesIO(file), formats=["PNG"]).convert("RGB").tobytes()
    try:  # Call Pillow's decoder directly, because opening the file takes as long as decoding it.
        return Image.frombytes("RGB", (width, height), pixels, "zip", "RGB").tobytes()
    except ValueError as error:
        raise OSError(error) from error


# A stacked sensor sends each frame several times, and a sparse grid often the same picture. This holds 16 MiB at most.
_decode_small = functools.lru_cache(maxsize=1024)(_decode)


def png_size(data: bytes) -> tuple[int, int] | None:
    """Return the height and width of the first PNG in `data`, or None if it does not begin with one."""
    if len(data) < 24 or not data.startswith(_SIGNATURE):
        return None
    width, height = struct.unpack_from(">II", data, 16)
    return height, width


def _decode_files(data: bytes, height: int, width: int) -> list[bytes]:
    decoded = []
    try:
        for file, pixels in _files(data):
            if (size := png_size(file)) != (height, width):
                raise ValueError(f"its PNG is {list(size or ())} in height and width")
            is_small = len(file) <= 2048 and height * width <= 4096
            decoded.append((_decode_small if is_small else _decode)(file, pixels, height, width))
    except (OSError, SyntaxError, struct.error) as error:
        raise ValueError(f"its PNG is damaged ({error})") from error
    if not decoded:
        raise ValueError("its data is not PNG")
    return decoded


def _mean(channels: np.ndarray) -> np.ndarray:
    return channels[:, 0] if channels.shape[1] == 1 else np.rint(channels.mean(axis=1, dtype=np.float32))


def _mapped(channels: np.ndarray, mapping: tuple[int, ...], count: int) -> np.ndarray:
    """Reduce [rows, decoded channels, height, width] to the sensor's `count` channels, by its channel mapping."""
    decoded = channels.shape[1]
    if not mapping and count == 1:
        return _mean(channels[:, :3])[:, None]
    if not mapping and decoded < count:
        raise ValueError(f"its PNG holds only {decoded} channels")
    if not mapping or (len(mapping) == decoded and mapping == (*range(count), *[-1] * (decoded - count))):
        return channels[:, :count]
    if len(mapping) != decoded or set(mapping) - {-1} != set(range(count)):
        raise ValueError(f"its channel mapping {list(mapping)[:40]} does not fit its {decoded} decoded channels")
    return np.stack([_mean(channels[:, np.equal(mapping, index)]) for index in range(count)], axis=1)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS, "png")


def decode_all(
    shape: tuple[int, ...], observations: Sequence[tuple[bytes, Sequence[int]]], short_blanks: bool = False
) -> np.ndarray:
    """Decode each pair of PNG data and channel mapping into one uint8 array of [rows, channels, height, width].

    In memory the channels come last, as a PNG has them and a convolution wants them. `short_blanks` adds the PNGs that
    some package versions leave out of a stack's blank frames. Raise ValueError if the data does not fit `shape`.
    """
    images = np.empty((len(observations), *shape[1:], shape[0]), np.uint8).transpose(0, 3, 1, 2)

    def decode(first: int, stride: int = _THREADS) -> None:
        """Decode every `stride`-th row. Rows with one layout, as nearly all have, are mapped together."""
        count, height, width = shape
        alike: dict[tuple, dict[int, list[bytes]]] = defaultdict(dict)
        for row in range(first, len(images), stride):
            files, mapping = _decode_files(observations[row][0], height, width), tuple(observations[row][1])
            if short_blanks:  # A stack runs from old to new, so its blank frames come first.
                files[:0] = [bytes(len(files[0]))] * (min(len(mapping), 3 * count) // 3 - len(files))
            alike[mapping, len(files)][row] = files
        for (mapping, _), rows in alike.items():
            pixels = np.frombuffer(b"".join(itertools.chain(*rows.values())), np.uint8)
            planes = pixels.reshape(len(rows), -1, height, width, 3).transpose(0, 1, 4, 2, 3)
            images[list(rows)] = _mapped(planes.reshape(len(rows), -1, height, width), mapping, count)

    if len(images) >= 2 * _THREADS > 2 and len(observations[0][0]) >= _MIN_BYTES_FOR_THREADS:
        list(_pool().map(decode, range(_THREADS)))
    else:
        decode(0, 1)
    return images
