"""What both kinds of server give and take."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from unity_bridge.common.errors import PlayerError

# No limit here: gRPC would drop a long message without a word.
OPTIONS = (("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", -1))


class Call(NamedTuple):
    """A player's message. The player blocks until it gets a `reply`."""

    player: int
    content: bytes
    reply: Callable[[bytes], None]


class Servers(Protocol):
    """One port per player, and one queue for all."""

    def receive(self, seconds: float) -> list[Call]:
        """All calls that are ready, waiting up to `seconds` for the first."""

    def close(self) -> None: ...


def targets_of(addresses: Sequence[str], port: int) -> list[str]:
    return [f"[{address}]:{port}" if ":" in address else f"{address}:{port}" for address in addresses]


def cannot_listen(addresses: Sequence[str], port: int) -> PlayerError:
    return PlayerError(f"Cannot listen on port {port} of {', '.join(addresses)}. Try another --base-port.")
