"""Finding where a version of Unity's package sends the trainer another image than it gives a model at inference."""

import logging
import re
from typing import Any

from unity_bridge.experience.image_faults import ImageFault
from unity_bridge.wire.images import png_size

log = logging.getLogger(__name__)

CHANNELS_FIRST, CHANNELS_LAST = (1, 2, 2), (2, 2, 1)  # These are an image's dimension properties.
_STACKS = re.compile(r"StackingSensor_size([0-9]{1,6})_")


def _number(package: str) -> tuple[int, ...]:
    """Return the version as numbers. A player that gives none counts as the newest, and so has no faults."""
    match = re.match(r"([0-9]{1,6})\.([0-9]{1,6})\.([0-9]{1,6})", package)
    return tuple(map(int, match.groups())) if match else (10**6,)


def interleaves_raw_images(package: str) -> bool:
    """Return whether this version sends uncompressed images with their channels last, whatever it declares."""
    return _number(package) <= (4, 0, 0)


def warn_if_it_cannot_load_models(package: str) -> None:
    """Log a warning if this version is too old to load the exported model."""
    if _number(package) < (2,):
        log.warning(
            "The player has com.unity.ml-agents %s, which cannot load the model that this run makes. Training goes "
            "on; to play the model, update that package to 2.0 or later.",
            package,
        )


def _has_channels_last(observation: Any, package: str) -> bool:
    shape, properties = tuple(observation.shape), tuple(observation.dimension_properties)
    size = png_size(observation.compressed_data)
    if shape[:2] != shape[1:] and size in (shape[:2], shape[1:]):
        return size == shape[:2]
    return properties == CHANNELS_LAST or (properties != CHANNELS_FIRST and _number(package) < (3,))


def faults_of(observation: Any, package: str) -> ImageFault:
    """Return the faults with which this package version sends the sensor that `observation` comes from."""
    faults = ImageFault.NONE
    if len(observation.shape) != 3 or not all(observation.shape):
        return faults
    if _has_channels_last(observation, package):
        faults |= ImageFault.CHANNELS_LAST
    if not observation.compression_type:
        differs = observation.shape[0] > 1  # With one channel, both orders are the same.
        return faults or (ImageFault.INTERLEAVED if differs and interleaves_raw_images(package) else faults)
    channels, mapping = observation.shape[2 if faults else 0], observation.compressed_channel_mapping[:]
    # With one tag, each frame's PNG is averaged into one channel.
    is_averaged = mapping == [channel // 3 for channel in range(3 * channels)] if mapping else channels == 1
    if is_averaged and "-OneHot" in observation.name:
        faults |= ImageFault.RED_ONLY
    # A sensor may be wrapped under another name, so whatever could be two frames of two PNGs counts as a stack.
    stacks = _STACKS.match(observation.name)
    if len(mapping) >= 6 * (int(stacks[1]) if stacks else 2) and _number(package) < (4, 1, 0):
        faults |= ImageFault.SHORT_BLANKS
    return faults
