"""Writing the answer to a step as bytes. They equal those of protobuf's classes, and take far less time."""

import functools
import struct
from collections.abc import Mapping

from unity_bridge.experience.steps import Actions
from unity_bridge.wire.varints import field, varint

# These are the fields' keys, from unity_message.proto down to agent_action.proto.
_OK_HEADER, _INPUT, _RL_INPUT, _ACTIONS, _SIDE_CHANNEL = b"\x0a\x03\x08\xc8\x01", b"\x1a", b"\x0a", b"\x0a", b"\x2a"
_NAME, _LIST, _ITEM = b"\x0a", b"\x12", b"\x0a"
_FLAT, _CONTINUOUS, _DISCRETE = b"\x0a", b"\x32", b"\x3a"


def step_message(actions: Mapping[str, Actions], side_channels: bytes, flat: bool) -> bytes:
    """Return the serialised UnityMessage that carries these actions and side-channel messages.

    Set `flat` for a player from before hybrid actions, which takes its discrete actions as floats.
    """
    parts = [
        field(_ACTIONS, field(_NAME, name.encode()) + field(_LIST, _items(own, flat))) for name, own in actions.items()
    ]
    if side_channels:
        parts.append(field(_SIDE_CHANNEL, side_channels))
    return _OK_HEADER + field(_INPUT, field(_RL_INPUT, b"".join(parts)))


def _items(actions: Actions, flat: bool) -> bytes:
    continuous, discrete = actions
    if flat:
        rows = [floats + choices for floats, choices in zip(continuous.tolist(), discrete.tolist(), strict=True)]
        return b"".join([field(_ITEM, field(_FLAT, struct.pack(f"<{len(row)}f", *row))) for row in rows])
    content, size = continuous.astype("<f4", copy=False).tobytes(), 4 * continuous.shape[1]
    floats = [content[start : start + size] for start in range(0, len(content), size)] if size else []
    if not discrete.size:  # With only continuous actions, all items begin with the same bytes.
        before = field(_ITEM, field(_CONTINUOUS, floats[0]))[:-size]
        return before + before.join(floats)
    choices = [_choices(*row) for row in discrete.tolist()]
    if size:
        choices = [field(_CONTINUOUS, own) + rest for own, rest in zip(floats, choices, strict=True)]
    return b"".join([field(_ITEM, each) for each in choices])


@functools.lru_cache(maxsize=2**12)
def _choices(*choices: int) -> bytes:
    return field(_DISCRETE, b"".join(map(varint, choices)))
