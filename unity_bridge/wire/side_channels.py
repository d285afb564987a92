"""The byte streams that travel beside the steps."""

import struct
import uuid
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from mlagents_envs.side_channel.engine_configuration_channel import EngineConfig, EngineConfigurationChannel
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager

from unity_bridge.common.errors import SceneError
from unity_bridge.config.parameters import Constant, Gaussian, MultiRangeUniform, ParameterSampler, Uniform
from unity_bridge.experience.reports import Stat

STATS_CHANNEL = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
AGGREGATIONS = ("average", "most_recent", "sum", "histogram")


class Engine(NamedTuple):
    width: int = 84
    height: int = 84
    quality_level: int = 5
    time_scale: float = 20
    target_frame_rate: int = -1
    capture_frame_rate: int = 60

    def encode(self) -> bytes:
        channel = EngineConfigurationChannel()
        channel.set_configuration(EngineConfig(*self))
        return bytes(SideChannelManager([channel]).generate_side_channel_messages())


def encode_parameters(samplers: Mapping[str, ParameterSampler]) -> bytes:
    channel = EnvironmentParametersChannel()
    for name, sampler in samplers.items():
        seed = sampler.seed if abs(sampler.seed) < 2**31 else sampler.seed % 2**31
        match sampler:
            case Constant():
                channel.set_float_parameter(name, sampler.value)
            case Uniform():
                channel.set_uniform_sampler_parameters(name, sampler.min_value, sampler.max_value, seed)
            case Gaussian():
                channel.set_gaussian_sampler_parameters(name, sampler.mean, sampler.st_dev, seed)
            case MultiRangeUniform():
                channel.set_multirangeuniform_sampler_parameters(name, sampler.intervals, seed)
    return bytes(SideChannelManager([channel]).generate_side_channel_messages())


def frames(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    offset = 0
    while offset < len(data):
        start = offset + 20
        length = int.from_bytes(data[offset + 16 : start], "little", signed=True)
        if length < 0 or start + length > len(data):
            raise SceneError("The player sent a cut-off side-channel message. Check the scene's own side channels.")
        yield data[offset : offset + 16], data[start : start + length]
        offset = start + length


def read_stat(payload: bytes) -> Stat:
    if len(payload) >= 12 and struct.unpack_from("<i", payload)[0] == len(payload) - 12:
        value, mode = struct.unpack_from("<fi", payload, len(payload) - 8)
        if 0 <= mode < len(AGGREGATIONS):
            return Stat(payload[4:-8].decode("utf-8", "replace"), value, AGGREGATIONS[mode])
    raise SceneError("The player sent a statistic that cannot be read. Check its com.unity.ml-agents version.")
