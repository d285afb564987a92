"""The gRPC servers that players connect to: the fast polled kind if it works with this grpcio, or the public one."""

import contextlib
import functools
import logging
from collections.abc import Mapping, Sequence

import grpc

from unity_bridge.common.errors import PlayerError
from unity_bridge.protocol.messages import EXCHANGE
from unity_bridge.wire.ports import any_free_port, free_addresses
from unity_bridge.wire.server.calls import Call, Servers, targets_of
from unity_bridge.wire.server.threaded import ThreadedServers

__all__ = ["Call", "Servers", "open_servers", "private_layer_fault"]

log = logging.getLogger(__name__)

_TRIAL_SECONDS = 5


def _polled_servers() -> Servers:
    from unity_bridge.wire.server.polled import PolledServers  # Even its imports may fail.

    return PolledServers()


def _listening(servers: Servers, ports: Mapping[int, int], listen: Sequence[str] | None) -> Servers:
    """Return the servers once they listen on every player's port. If one cannot, close them all and raise."""
    try:
        for player, port in ports.items():
            addresses = free_addresses(listen, port)
            if not servers.listen(player, targets_of(addresses, port)):
                raise PlayerError(f"Cannot listen on port {port} of {', '.join(addresses)}. Try another --base-port.")
    except BaseException:
        servers.close()
        raise
    return servers


@functools.cache
def private_layer_fault() -> str | None:
    """Try one exchange on loopback through grpcio's private API. Return what went wrong, or None if it worked."""
    port = any_free_port()
    try:
        with (
            contextlib.closing(_listening(_polled_servers(), {0: port}, ["127.0.0.1"])) as servers,
            grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel,
        ):
            answer = channel.unary_unary(EXCHANGE).future(b"question", timeout=_TRIAL_SECONDS)
            for call in servers.receive(_TRIAL_SECONDS):
                call.reply(call.content.upper())
            while not answer.done():
                servers.receive(0.001)
            return None if answer.result() == b"QUESTION" else "a message came back changed"
    except Exception as error:  # A private API that has changed may raise anything.
        return repr(error)[:200]


def open_servers(ports: Mapping[int, int], listen: Sequence[str] | None) -> Servers:
    """Listen on each player's port. Warn and use the slower public server if the polled one does not work."""
    if (fault := private_layer_fault()) is None:
        return _listening(_polled_servers(), ports, listen)
    log.warning(
        "The quick server does not work with grpcio %s (%s). Training goes on with the public one, which is slower.",
        grpc.__version__,
        fault,
    )
    return _listening(ThreadedServers(), ports, listen)
