"""The ways in which an image on the wire differs from the one that Unity gives a model, and their correction."""

import enum

import numpy as np


class ImageFault(enum.Flag):
    NONE = 0
    CHANNELS_LAST = enum.auto()
    SHORT_BLANKS = enum.auto()
    INTERLEAVED = enum.auto()
    RED_ONLY = enum.auto()


# The others stop ML-Agents' own reader. Through these it trains, on another picture than the model will get.
SILENT = ImageFault.INTERLEAVED | ImageFault.RED_ONLY
_WORDS = {
    ImageFault.CHANNELS_LAST: "comes as height, width, channels",
    ImageFault.SHORT_BLANKS: "lacks PNGs in its stack's blank frames",
    ImageFault.INTERLEAVED: "comes as height, width, channels, though it is declared channels first",
    ImageFault.RED_ONLY: "has its one tag in red alone, which reads as a third",
}


def in_words(faults: ImageFault) -> str:
    return " and ".join(words for fault, words in _WORDS.items() if fault in faults)


def channels_first(images: np.ndarray) -> np.ndarray:
    """Of [rows, channels, height, width] whose values lie in the order height, width, channels."""
    rows, channels, height, width = images.shape
    return np.ascontiguousarray(images.reshape(rows, height, width, channels).transpose(0, 3, 1, 2))


def corrected(images: np.ndarray, faults: ImageFault) -> np.ndarray:
    """From the picture that ML-Agents' own reader gets."""
    if ImageFault.INTERLEAVED in faults:
        images = channels_first(images)
    if ImageFault.RED_ONLY in faults and images.dtype == np.uint8:
        images = np.minimum(images, 255 // 3) * np.uint8(3)
    return images
