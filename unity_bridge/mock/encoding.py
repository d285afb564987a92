"""Agents' entries as protobuf. Packing bytes and parsing them in one call is quicker than setting each field."""

import functools
import struct
from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, Entries, Sensor
from unity_bridge.mock.packages import Package, stacked_mapping
from unity_bridge.protocol.messages import PNG, Observation

_DIMENSION_PROPERTIES = {1: [1], 2: [4, 1], 3: [1, 2, 2]}
# These are the fields' keys, from agent_info.proto and observation.proto.
_REWARD, _DONE, _INTERRUPTED, _ID, _MASK, _OBSERVATION, _GROUP, _GROUP_REWARD = b"\x3d\x40\x48\x50\x5a\x6a\x70\x7d"
_LIST_ITEM, _COMPRESSED, _FLOAT_DATA = b"\x0a\x1a\x22"
_SCALARS = struct.Struct("<BfB?B?BfB5sB5s")


@functools.lru_cache(maxsize=2**17)
def _varint(number: int) -> bytes:
    """Return the number as a five-byte varint. Protobuf writes the shortest form when the message is sent."""
    return bytes([(number >> shift) & 0x7F | 0x80 for shift in (0, 7, 14, 21)] + [number >> 28])


def _field(key: int, content: bytes) -> bytes:
    return b"%c%b%b" % (key, _varint(len(content)), content)


def _description(sensor: Sensor, package: Package) -> bytes:
    shape, properties = [sensor.shape[0] * sensor.stacks, *sensor.shape[1:]], _DIMENSION_PROPERTIES[len(sensor.shape)]
    if len(shape) == 3 and package.declares_channels_last:
        shape, properties = [*shape[1:], shape[0]], [2, 2, 1]
    is_mapped = sensor.grid and sensor.stacks > 1
    return Observation(
        name=sensor.name,
        shape=shape,
        dimension_properties=properties,
        observation_type=int(sensor.goal),
        compression_type=PNG if sensor.png or sensor.grid else 0,
        compressed_channel_mapping=stacked_mapping(sensor.shape[0], sensor.stacks) if is_mapped else [],
    ).SerializeToString()


class EntryEncoder:
    """Serialises one behaviour's entries as a given version of Unity's package would."""

    def __init__(self, agents: Agents, package: Package) -> None:
        self._agents, self._package = agents, package
        self._descriptions = [_description(sensor, package) for sensor in agents.sensors]
        self._before_floats = []
        for sensor, description in zip(agents.sensors, self._descriptions, strict=True):
            floats = bytes(4 * sensor.stacks * int(np.prod(sensor.shape)))
            whole = _field(_OBSERVATION, description + _field(_FLOAT_DATA, _field(_LIST_ITEM, floats)))
            self._before_floats.append(whole[: len(whole) - len(floats)])

    def _column(self, index: int, values: Any) -> list[bytes]:
        sensor = self._agents.sensors[index]
        if sensor.grid:
            values = [self._package.grid_files(own.reshape(-1, *sensor.shape)) for own in values]
        if sensor.png or sensor.grid:
            return [_field(_OBSERVATION, self._descriptions[index] + _field(_COMPRESSED, file)) for file in values]
        if len(sensor.shape) == 3:
            values = self._package.raw(values.reshape(len(values), -1, *sensor.shape[1:]))
        floats, before = values.astype("<f4").tobytes(), self._before_floats[index]
        size = len(floats) // len(values)
        return [before + floats[row * size : (row + 1) * size] for row in range(len(values))]

    def encode(self, entries: Entries) -> bytes:
        """Return the entries as a serialised ListAgentInfoProto."""
        columns = [self._column(index, values) for index, values in enumerate(entries.observations)]
        if entries.forbidden is not None:
            columns.append([_field(_MASK, row.tobytes()) for row in entries.forbidden])
        done, interrupted, pack = entries.done, entries.interrupted, _SCALARS.pack
        scalars = [
            pack(
                _REWARD, reward, _DONE, done, _INTERRUPTED, interrupted, _GROUP_REWARD, group_reward,
                _ID, _varint(agent_id), _GROUP, _varint(group),
            )
            for agent_id, group, reward, group_reward in entries.scalars
        ]  # fmt: skip
        return b"".join([_field(_LIST_ITEM, b"".join(parts)) for parts in zip(scalars, *columns, strict=True)])
