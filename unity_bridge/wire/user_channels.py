"""A user's own side channels. They have the shape of ML-Agents' `SideChannel`, but need not be its subclass."""

import struct
import uuid
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from unity_bridge.common.errors import ConfigError
from unity_bridge.wire.side_channels import frame


class IncomingMessage:
    """One message from the scene, with the methods of ML-Agents' class. Past its end, a read gives the default."""

    def __init__(self, buffer: bytes) -> None:
        self.buffer, self.offset = buffer, 0

    def read_bool(self, default_value: bool = False) -> bool:
        """Read the next value as a bool."""
        return self._read("?")[0] if self._has_more else default_value

    def read_int32(self, default_value: int = 0) -> int:
        """Read the next value as an integer."""
        return self._read("i")[0] if self._has_more else default_value

    def read_float32(self, default_value: float = 0.0) -> float:
        """Read the next value as a float."""
        return self._read("f")[0] if self._has_more else default_value

    def read_float32_list(self, default_value: list[float] | None = None) -> list[float]:
        """Read the next value as a list of floats."""
        return list(self._read(f"{self.read_int32()}f")) if self._has_more else default_value or []

    def read_string(self, default_value: str = "") -> str:
        """Read the next value as a string."""
        return self._read(f"{self.read_int32()}s")[0].decode("utf-8") if self._has_more else default_value

    def get_raw_bytes(self) -> bytearray:
        """Return a copy of the whole message."""
        return bytearray(self.buffer)

    @property
    def _has_more(self) -> bool:
        return self.offset < len(self.buffer)

    def _read(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f"<{layout}", self.buffer, self.offset)
        self.offset += struct.calcsize(f"<{layout}")
        return values


class SideChannel(Protocol):
    """The part of ML-Agents' `SideChannel` that a user's object must have."""

    message_queue: list[Any]  # This holds the bytes of each message that is waiting to be sent.

    @property
    def channel_id(self) -> uuid.UUID:
        """The id that the scene's side of the channel has too."""

    def on_message_received(self, msg: Any) -> None:
        """Handle one IncomingMessage from the scene."""


@dataclass(eq=False)
class Outbox:
    """The framed messages that one player has yet to be sent."""

    data: bytes = b""


class UserChannels:
    """Carries messages between a user's channels and every player, in however many pools.

    `initial` holds the messages that were queued beforehand. They usually set the scene up, so each player gets them
    whenever it starts.
    """

    def __init__(self, channels: Iterable[SideChannel] | None = None) -> None:
        self._channels: dict[bytes, SideChannel] = {}
        self._outboxes = weakref.WeakSet[Outbox]()
        if not isinstance(channels, Iterable | None):
            raise ConfigError("side_channels must be a list, such as side_channels=[channel].")
        for channel in channels or ():
            _require_shape(channel)
            if channel.channel_id.bytes_le in self._channels:
                raise ConfigError(f"Two side channels have the id {channel.channel_id}. Give each its own.")
            self._channels[channel.channel_id.bytes_le] = channel
        # The initial messages stay queued until a player connects, so that a call that fails earlier loses none.
        self._initial_counts = {key: len(channel.message_queue) for key, channel in self._channels.items()}
        self.initial = b"".join(frame(key, x) for key, each in self._channels.items() for x in each.message_queue)

    def __len__(self) -> int:
        return len(self._channels)

    @property
    def has_queued_messages(self) -> bool:
        """True if a channel holds a message that no player has been sent."""
        return any(channel.message_queue for channel in self._channels.values())

    def new_outbox(self) -> Outbox:
        """Return an outbox that gets a copy of every later message, for as long as the caller keeps it."""
        self._outboxes.add(outbox := Outbox())
        return outbox

    def take(self, outbox: Outbox) -> bytes:
        """Copy the channels' queued messages to every outbox, and then empty this one and return its content."""
        for key, channel in self._channels.items():
            if messages := channel.message_queue[:]:
                del channel.message_queue[: len(messages)]  # Delete only these, as another thread may be adding more.
                data = b"".join(frame(key, each) for each in messages[self._initial_counts.pop(key, 0) :])
                for each in self._outboxes:
                    each.data += data
        data, outbox.data = outbox.data, b""
        return data

    def deliver(self, key: bytes, payload: bytes) -> bool:
        """Pass a message from the scene to the channel with this id. Return whether there is one."""
        if (channel := self._channels.get(key)) is not None:
            channel.on_message_received(IncomingMessage(payload))
        return channel is not None


def _require_shape(channel: Any) -> None:
    if not (
        isinstance(getattr(channel, "channel_id", None), uuid.UUID)
        and isinstance(getattr(channel, "message_queue", None), list)
        and callable(getattr(channel, "on_message_received", None))
    ):
        raise ConfigError(
            f"side_channels holds a {type(channel).__name__}, which is not like ML-Agents' SideChannel. Each needs "
            "channel_id (a uuid.UUID), message_queue (a list) and on_message_received(msg). In a subclass of "
            "SideChannel, call super().__init__(channel_id)."
        )
