"""Both kinds of server, and the choice between them."""

import contextlib
import socket
import sys
import time

import grpc
import pytest

from tests.command.test_bridge_runs import scripted
from tests.support import wine
from tests.support.commands import free_ports
from tests.support.running import api_train
from unity_bridge.common.errors import PlayerError
from unity_bridge.protocol.messages import EXCHANGE
from unity_bridge.wire import server
from unity_bridge.wire.server import polled
from unity_bridge.wire.server.threaded import ThreadedServers

both_kinds = pytest.mark.parametrize("kind", [polled.PolledServers, ThreadedServers])


def listening(kind, ports):
    return server._listening(kind(), ports, None)


@contextlib.contextmanager
def dialled(port):
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        yield lambda content: channel.unary_unary(EXCHANGE).future(content, timeout=60)


def received(servers, count):
    calls, deadline = [], time.monotonic() + 60
    while len(calls) < count and time.monotonic() < deadline:
        calls += servers.receive(0.01)
    return calls


@both_kinds
@wine.sends_large_messages
def test_each_player_gets_its_own_reply_whatever_the_size(kind):
    port = free_ports()
    with (
        contextlib.closing(listening(kind, {0: port, 7: port + 1})) as servers,
        dialled(port) as a,
        dialled(port + 1) as b,
    ):
        assert servers.receive(0.01) == []
        answers = [a(b"x" * 5_000_000), b(b"yz")]
        for call in received(servers, 2):
            call.reply(b"%d:%d" % (call.player, len(call.content)))
        while not all(each.done() for each in answers):
            assert servers.receive(0.01) == []
        assert [each.result() for each in answers] == [b"0:5000000", b"7:2"]


@both_kinds
def test_closing_cuts_off_a_waiting_player_and_frees_the_port(kind):
    port = free_ports()
    servers = listening(kind, {0: port})
    with dialled(port) as call:
        answer = call(b"x")
        assert len(received(servers, 1)) == 1
        servers.close()
        assert answer.exception() is not None
    listening(kind, {0: port}).close()


@both_kinds
def test_a_port_in_use_is_named_and_the_others_are_given_back(kind):
    port = free_ports()
    with socket.create_server(("127.0.0.1", port + 1)), pytest.raises(PlayerError, match=f"Port {port + 1} is in use"):
        listening(kind, {0: port, 1: port + 1})
    listening(kind, {0: port}).close()


@pytest.fixture
def _checked_anew():
    server.private_layer_fault.cache_clear()
    yield
    server.private_layer_fault.cache_clear()


@pytest.mark.usefixtures("_checked_anew")
@pytest.mark.parametrize("change", ["moved", "another signature", "another meaning"])
def test_a_changed_private_layer_gives_a_warning_and_the_same_model(tmp_path, monkeypatch, caplog, change):
    assert server.private_layer_fault() is None
    quick = api_train(tmp_path, scripted(max_steps=400), "mock:Scripted", seed=3, run_id="quick")
    server.private_layer_fault.cache_clear()
    if change == "moved":
        monkeypatch.setitem(sys.modules, polled.__name__, None)
    elif change == "another signature":
        monkeypatch.setattr(polled, "_finish", lambda handle: None)
    else:
        reply = polled._reply
        monkeypatch.setattr(polled, "_reply", lambda handle, content: reply(handle, content[1:]))
    public = api_train(tmp_path, scripted(max_steps=400), "mock:Scripted", seed=3, run_id="public")
    assert caplog.text.count("goes on with the public one") == 1
    assert public.models["Scripted"].read_bytes() == quick.models["Scripted"].read_bytes()
