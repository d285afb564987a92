"""Servers on grpcio's public API, for a version whose private layer has changed."""

import contextlib
import queue
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from unity_bridge.protocol.messages import EXCHANGE
from unity_bridge.wire.server.calls import OPTIONS, Call

_THREADS = 4  # Each port needs several, because a restarted player may call while its last call is still open.
_LAST_REPLY_SECONDS = 0.2


class ThreadedServers:
    """Servers whose worker threads each queue a call, and block until it is answered."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Call] = queue.SimpleQueue()
        self._servers: list[Any] = []

    def listen(self, player: int, targets: Sequence[str]) -> bool:
        """Start the player's server on these addresses with their ports, and return whether all could be bound."""

        def exchange(content: bytes, context: Any) -> bytes:
            reply: queue.SimpleQueue[bytes] = queue.SimpleQueue()
            # The callback frees this thread if the call is cut off.
            if not context.add_callback(lambda: reply.put(b"")):
                return b""
            self._calls.put(Call(player, content, reply.put))
            return reply.get()

        _, service, method = EXCHANGE.split("/")
        handler = grpc.method_handlers_generic_handler(service, {method: grpc.unary_unary_rpc_method_handler(exchange)})
        server = grpc.server(ThreadPoolExecutor(_THREADS, "grpc"), [handler], options=OPTIONS)
        self._servers.append(server)
        try:
            return all(map(server.add_insecure_port, targets))
        except RuntimeError:
            return False
        finally:
            server.start()  # Only a server that has started gives its ports back when it stops.

    def receive(self, seconds: float) -> list[Call]:
        """Return all calls that are ready, waiting up to `seconds` for the first."""
        calls = []
        with contextlib.suppress(queue.Empty):
            calls.append(self._calls.get(timeout=seconds))
            while True:
                calls.append(self._calls.get_nowait())
        return calls

    def close(self) -> None:
        """Stop the servers, after a moment for the last replies to be sent."""
        servers, self._servers = self._servers, []
        for stopped in [server.stop(_LAST_REPLY_SECONDS) for server in servers]:
            stopped.wait()
