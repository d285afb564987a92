"""Servers that are driven from the loop's own thread.

grpcio's public server hands each call over three threads and back, which takes longer than a small network's
forward pass. The completion queue beneath it needs no thread. It is not public API, so
all use of that layer is in this file.
"""

import functools
import threading
import time
from collections.abc import Sequence
from typing import Any

from grpc._cython import cygrpc

from unity_bridge.protocol.messages import EXCHANGE
from unity_bridge.wire.server.calls import OPTIONS, Call

_METHOD = EXCHANGE.encode()
_ARRIVED, _RECEIVED, _SENT, _STOPPED = range(4)
_IDLE_SECONDS, _STOP_SECONDS = 1.0, 10.0


def _reply(handle: Any, content: bytes) -> None:
    _finish(handle, cygrpc.StatusCode.ok, cygrpc.SendMessageOperation(content, 0))


def _finish(handle: Any, status: int, *message: Any) -> None:
    operations = (
        cygrpc.SendInitialMetadataOperation(None, 0),
        *message,
        cygrpc.SendStatusFromServerOperation(None, status, b"", 0),
        cygrpc.ReceiveCloseOnServerOperation(0),
    )
    handle.start_server_batch(operations, (_SENT, None, None))


class PolledServers:
    """Servers whose calls are taken from grpcio's completion queue by the thread that calls `receive`."""

    def __init__(self) -> None:
        self._queue = cygrpc.CompletionQueue()
        self._servers: dict[int, Any] = {}
        self._calls: list[Call] = []
        self._to_request: list[int] = []
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._poll_in_background, name="grpc-poller", daemon=True).start()

    def listen(self, player: int, targets: Sequence[str]) -> bool:
        """Start the player's server on these addresses with their ports, and return whether all could be bound."""
        server = cygrpc.Server(tuple((name.encode(), value) for name, value in OPTIONS), False)
        with self._lock:
            server.register_completion_queue(self._queue)
            bound = [server.add_http2_port(target.encode()) for target in targets]
            server.start()
            self._servers[player] = server
            self._to_request.append(player)
        return all(bound)

    def _request_calls(self) -> None:
        """Ask gRPC for each player's next call. This is put off until the player has its answer and is busy."""
        while self._to_request:
            player = self._to_request.pop()
            self._servers[player].request_call(self._queue, self._queue, (_ARRIVED, player, None))

    def receive(self, seconds: float) -> list[Call]:
        """Return all calls that are ready, waiting up to `seconds` for the first."""
        with self._lock:
            self._request_calls()
            deadline = time.time() + seconds
            while not self._calls and self._poll(deadline):
                pass
            while 0 < len(self._calls) < len(self._servers) and self._poll(0):
                pass
            calls, self._calls = self._calls, []
            return calls

    def _poll_in_background(self) -> None:
        """Poll the queue once a second, so that a player that connects during a long update does not give up."""
        while not self._closed.wait(_IDLE_SECONDS):
            with self._lock:
                self._request_calls()
                while not self._closed.is_set() and self._poll(0):
                    pass

    def _poll(self, deadline: float) -> bool:
        """Handle one event, and return whether one came before the deadline."""
        event = self._queue.poll(deadline)
        if event.completion_type != cygrpc.CompletionType.operation_complete:
            return False
        kind, player, handle = event.tag
        if kind == _STOPPED:
            del self._servers[player]
        elif kind == _ARRIVED and event.success and not self._closed.is_set():
            self._to_request.append(player)
            if event.call_details.method == _METHOD:
                event.call.start_server_batch((cygrpc.ReceiveMessageOperation(0),), (_RECEIVED, player, event.call))
            else:
                _finish(event.call, cygrpc.StatusCode.unimplemented)
        elif kind == _RECEIVED:
            if (content := event.batch_operations[0].message()) is None:
                handle.cancel()
            else:
                self._calls.append(Call(player, content, functools.partial(_reply, handle)))
        return True

    def close(self) -> None:
        """Cancel all calls, and wait for the servers to stop. A second call does nothing."""
        with self._lock:
            if self._closed.is_set():
                return
            self._closed.set()
            self._to_request.clear()
            for player, server in self._servers.items():
                server.shutdown(self._queue, (_STOPPED, player, None))
                server.cancel_all_calls()
            deadline = time.monotonic() + _STOP_SECONDS
            while self._servers and time.monotonic() < deadline:
                self._poll(time.time() + _IDLE_SECONDS)
                self._calls.clear()  # A server stops only when nothing refers to its calls.
