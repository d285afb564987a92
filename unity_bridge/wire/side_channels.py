"""Encoding and decoding Unity's built-in side channels: engine settings, environment parameters and statistics."""

import struct
import uuid
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from unity_bridge.common.errors import SceneError
from unity_bridge.config.parameters import Constant, Gaussian, MultiRangeUniform, ParameterSampler, Uniform
from unity_bridge.experience.reports import Stat

ENGINE_CHANNEL = uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7").bytes_le
PARAMETERS_CHANNEL = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
STATS_CHANNEL = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
AGGREGATIONS = ("average", "most_recent", "sum", "histogram")


class Engine(NamedTuple):
    """The engine settings that a player is sent when it starts, with ML-Agents' defaults."""

    width: int = 84
    height: int = 84
    quality_level: int = 5
    time_scale: float = 20
    target_frame_rate: int = -1
    capture_frame_rate: int = 60

    def encode(self) -> bytes:
        """Return a side-channel message for each setting. Each begins with that setting's number."""
        screen = struct.pack("<3i", 0, self.width, self.height)
        others = enumerate(zip("ifii", self[2:], strict=True), 1)
        messages = [screen, *(struct.pack(f"<i{kind}", number, value) for number, (kind, value) in others)]
        return b"".join(frame(ENGINE_CHANNEL, each) for each in messages)


def _sized(content: bytes) -> bytes:
    return struct.pack("<i", len(content)) + content


def frame(channel: bytes, message: bytes) -> bytes:
    """Return a message as it is sent, after its channel's id and its length."""
    return channel + _sized(message)


def _sampler_bytes(sampler: ParameterSampler) -> bytes:
    """Encode a constant as 0 and its value, and any other sampler as 1, its seed, its kind and its numbers."""
    seed = sampler.seed if abs(sampler.seed) < 2**31 else sampler.seed % 2**31
    match sampler:
        case Constant():
            return struct.pack("<if", 0, sampler.value)
        case Uniform():
            return struct.pack("<3i2f", 1, seed, 0, sampler.min_value, sampler.max_value)
        case Gaussian():
            return struct.pack("<3i2f", 1, seed, 1, sampler.mean, sampler.st_dev)
    assert isinstance(sampler, MultiRangeUniform)
    bounds = [bound for interval in sampler.intervals for bound in interval]
    return struct.pack(f"<4i{len(bounds)}f", 1, seed, 2, len(bounds), *bounds)


def encode_parameters(samplers: Mapping[str, ParameterSampler]) -> bytes:
    """Return the side-channel messages that set these environment parameters."""
    messages = (_sized(name.encode("ascii")) + _sampler_bytes(sampler) for name, sampler in samplers.items())
    return b"".join(frame(PARAMETERS_CHANNEL, each) for each in messages)


def frames(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the channel id and the payload of each message in `data`. Raise SceneError if one is cut off."""
    offset = 0
    while offset < len(data):
        start = offset + 20
        length = int.from_bytes(data[offset + 16 : start], "little", signed=True)
        if length < 0 or start + length > len(data):
            raise SceneError("The player sent a cut-off side-channel message. Check the scene's own side channels.")
        yield data[offset : offset + 16], data[start : start + length]
        offset = start + length


def parameters_in(data: bytes) -> bytes:
    """Return only the messages that set environment parameters."""
    return b"".join(frame(channel, payload) for channel, payload in frames(data) if channel == PARAMETERS_CHANNEL)


def read_stat(payload: bytes) -> Stat:
    """Decode one message from Unity's StatsRecorder. Raise SceneError if it is malformed."""
    if len(payload) >= 12 and struct.unpack_from("<i", payload)[0] == len(payload) - 12:
        value, mode = struct.unpack_from("<fi", payload, len(payload) - 8)
        if 0 <= mode < len(AGGREGATIONS):
            return Stat(payload[4:-8].decode("utf-8", "replace"), value, AGGREGATIONS[mode])
    raise SceneError("The player sent a statistic that cannot be read. Check its com.unity.ml-agents version.")
