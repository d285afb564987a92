"""The interface and the options that both kinds of server share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

# Messages have no size limit here, because gRPC would silently drop a long one. `Players` checks the size.
OPTIONS = (("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", -1))


class Call(NamedTuple):
    """A player's message. The player blocks until it gets a `reply`."""

    player: int
    content: bytes
    reply: Callable[[bytes], None]


class Servers(Protocol):
    """A server on each player's port, with one queue for all their calls."""

    def listen(self, player: int, targets: Sequence[str]) -> bool:
        """Start the player's server on these addresses with their ports, and return whether all could be bound."""

    def receive(self, seconds: float) -> list[Call]:
        """Return all calls that are ready, waiting up to `seconds` for the first."""

    def close(self) -> None:
        """Stop the servers, and free their ports."""


def targets_of(addresses: Sequence[str], port: int) -> list[str]:
    """Return each address with the port, as gRPC writes them. An IPv6 address gets brackets."""
    return [f"[{address}]:{port}" if ":" in address else f"{address}:{port}" for address in addresses]
