"""Some Unity packages send the trainer other images than they give a model. This module corrects the difference."""

import enum

import numpy as np


class ImageFault(enum.Flag):
    """Each flag is one way in which a sensor's image arrives differently from how a model will see it."""

    NONE = 0
    CHANNELS_LAST = enum.auto()
    SHORT_BLANKS = enum.auto()
    INTERLEAVED = enum.auto()
    RED_ONLY = enum.auto()


# ML-Agents' own reader fails on the other faults. With these it trains without complaint, but on a different image from
# the one that the model will get.
SILENT = ImageFault.INTERLEAVED | ImageFault.RED_ONLY
_WORDS = {
    ImageFault.CHANNELS_LAST: "comes as height, width, channels",
    ImageFault.SHORT_BLANKS: "lacks PNGs in its stack's blank frames",
    ImageFault.INTERLEAVED: "comes as height, width, channels, though it is declared channels first",
    ImageFault.RED_ONLY: "has its one tag in red alone, which reads as a third",
}


def in_words(faults: ImageFault) -> str:
    """Describe the faults as a phrase that can follow a sensor's name in a message."""
    return " and ".join(words for fault, words in _WORDS.items() if fault in faults)


def channels_first(images: np.ndarray) -> np.ndarray:
    """Reorder images whose shape says [rows, channels, height, width] but whose values have the channels last."""
    rows, channels, height, width = images.shape
    return np.ascontiguousarray(images.reshape(rows, height, width, channels).transpose(0, 3, 1, 2))


def corrected(images: np.ndarray, faults: ImageFault) -> np.ndarray:
    """Return the images that a model will get, given the ones that ML-Agents' own reader decodes."""
    if ImageFault.INTERLEAVED in faults:
        images = channels_first(images)
    if ImageFault.RED_ONLY in faults and images.dtype == np.uint8:
        images = np.minimum(images, 255 // 3) * np.uint8(3)
    return images
