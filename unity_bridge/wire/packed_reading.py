"""Reading a player's usual message straight from its bytes.

Protobuf's classes are slower, because they cost a Python call for each field.

Protobuf writes fields in the order of their numbers and leaves zeros out, in C# too. A message that differs from that,
or from the first entry seen, is left to `entries.py`.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import CONTINUES, TERMINATED, TRUNCATED, Observations, Steps
from unity_bridge.wire.entries import read_floats
from unity_bridge.wire.varints import VARINT, varint, varint_value

# These are the fields' keys, from agent_info.proto.
_ITEM, _REWARD, _DONE, _INTERRUPTED, _ID, _MASK, _OBSERVATION, _GROUP, _GROUP_REWARD = (
    bytes([key]) for key in b"\x0a\x3d\x40\x48\x50\x5a\x6a\x70\x7d"
)
# A message holds status 200 and unity_output.rl_output. That holds each behaviour's name and list of entries, and then
# the side channels.
_ENVELOPE = re.compile(rb"\x0a\x03\x08\xc8\x01\x12(%b)\x0a(%b)" % (VARINT, VARINT))
_BEHAVIOR = re.compile(rb"\x12(%b)\x0a(%b)" % (VARINT, VARINT))
_LIST = re.compile(rb"\x12(%b)" % VARINT)
_SIDE_CHANNELS = re.compile(rb"\x1a(%b)" % VARINT)
_ENDINGS = {
    b"": CONTINUES,
    _INTERRUPTED + b"\1": CONTINUES,
    _DONE + b"\1": TERMINATED,
    _DONE + b"\1" + _INTERRUPTED + b"\1": TRUNCATED,
}
_ZERO = bytes(4)


def _end_of(match: re.Match[bytes], group: int = 1) -> int:
    """Return the offset at which a field ends, given the match group that holds its length."""
    return match.end(group) + varint_value(match[group])


def locate_entries(content: bytes) -> tuple[dict[bytes, tuple[int, int]], bytes] | None:
    """Return the start and end offsets of each behaviour's entries, and the side channels' bytes.

    Return None if the message holds anything else.
    """
    envelope, size = _ENVELOPE.match(content), len(content)
    if envelope is None or not _end_of(envelope) == _end_of(envelope, 2) == size:
        return None
    place, spans = envelope.end(), {}
    while behavior := _BEHAVIOR.match(content, place):
        entries = _LIST.match(content, name_end := _end_of(behavior, 2))
        if entries is None or not _end_of(entries) == (place := _end_of(behavior)) <= size:
            return None
        if place > entries.end():
            spans[content[behavior.end() : name_end]] = (entries.end(), place)
    if place == size:
        return spans, b""
    side = _SIDE_CHANNELS.match(content, place)
    return (spans, content[side.end() :]) if side and _end_of(side) == size else None


def _optional(key: bytes, pattern: bytes) -> bytes:
    return b"(?:%b(%b)|)" % (re.escape(key), pattern)


def _floats(packed: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(bytearray().join([each or _ZERO for each in packed]), "<f4")


class PackedReader:
    """Reads all entries of one behaviour with one regular expression.

    The expression is built from `example`, an entry that `entries.read_steps` has accepted. It matches entries whose
    sensors are described in the same way.
    """

    def __init__(self, spec: BehaviorSpec, example: Any, player: int) -> None:
        self.spec, self._player = spec, player << 32
        self._all_allowed = bytes(mask_size := spec.actions.mask_size)
        pattern = [
            re.escape(_ITEM) + VARINT,
            _optional(_REWARD, b".{4}"),
            b"(%b)" % b"|".join(map(re.escape, sorted(_ENDINGS, key=len, reverse=True))),
            _optional(_ID, VARINT),
            _optional(_MASK + varint(mask_size), b"[\0\1]{%d}" % mask_size),
        ]
        for sensor, observation in zip(spec.sensors, example.observations, strict=True):
            whole, floats = observation.SerializeToString(), 4 * sensor.size
            up_to_floats = type(observation)(shape=observation.shape, compression_type=observation.compression_type)
            up_to_floats.float_data.SetInParent()
            up_to_floats.float_data.data[:] = observation.float_data.data
            end = up_to_floats.ByteSize()
            before = _OBSERVATION + varint(len(whole)) + whole[: end - floats]
            pattern.append(b"%b(.{%d})%b" % (re.escape(before), floats, re.escape(whole[end:])))
        pattern += [_optional(_GROUP, VARINT), _optional(_GROUP_REWARD, b".{4}")]
        # At the first byte that does not fit, the last branch takes all that is left, so nothing is passed over.
        self._pattern = re.compile(b"".join(pattern) + b"|(.).*", re.DOTALL)

    @staticmethod
    def can_read(example: Any) -> bool:
        """Return whether all of this entry's sensors are uncompressed, as this reader needs."""
        return all(each.HasField("float_data") for each in example.observations)

    def read(self, content: bytes, span: tuple[int, int], tick: int) -> Steps | None:
        """Return the entries within `span` as Steps, or None if one of them is unlike the example."""
        found = self._pattern.findall(content, *span)
        if found[-1][-1]:
            return None
        rewards, endings, ids, masks, *columns, groups, group_rewards, _ = zip(*found, strict=True)
        count, spec = len(found), self.spec
        sensors = [read_floats(spec, sensor, column) for sensor, column in zip(spec.sensors, columns, strict=True)]
        forbidden = b"".join([each or self._all_allowed for each in masks])
        mask = np.frombuffer(forbidden, np.uint8).reshape(count, len(self._all_allowed)) == 0
        player = self._player
        return Steps(
            agent=np.array([varint_value(each) | player for each in ids], np.int64),
            ending=np.array([_ENDINGS[each] for each in endings], np.int8),
            reward=_floats(rewards),
            group=np.array([each and each | player for each in map(varint_value, groups)], np.int64),
            group_reward=_floats(group_rewards),
            tick=np.array([tick] * count, np.int64),
            invalid=np.zeros(count, bool),
            observations=Observations(tuple(sensors), mask, np.zeros((count, 0), np.float32)),
        )
