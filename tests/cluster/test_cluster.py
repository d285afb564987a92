"""Collectors on a real Ray, on loopback."""

import importlib.util
import os
import re
import socket
import subprocess
import sys
from unittest import mock

import psutil
import pytest

from tests.running.test_agents_in_runs import small
from tests.support import reading
from tests.support.commands import Learn, behavior, free_ports, installed
from tests.support.experience import irregular_experience, spec_of
from tests.support.running import make_run, read_config, started
from unity_bridge.cli.main import main
from unity_bridge.cluster.ray_session import prepare_ray, prepare_to_join, ray_running
from unity_bridge.cluster.remote_collector import RemoteCollector, Request
from unity_bridge.common.errors import BridgeError, ConfigError
from unity_bridge.metrics import schema
from unity_bridge.wire.players import LaunchOptions
from unity_bridge.wire.watchdog import kill_with_children


@pytest.fixture
def start_node(tmp_path, monkeypatch):
    """Runs `unity-bridge node` until it is up. The user's own token is neither read nor written."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"):
        monkeypatch.delenv(name, raising=False)
    nodes = []

    def start(*arguments):
        command = [*installed("unity-bridge"), "node", *arguments, "--cpus", "1"]  # room for one collector
        nodes.append(node := psutil.Popen(command, stderr=subprocess.PIPE, encoding="utf-8"))
        assert any("Ctrl+C ends it" in line for line in node.stderr)
        return node

    yield start
    for node in nodes:
        if node.poll() is None:
            kill_with_children(node)
        node.communicate()


@pytest.mark.skipif(sys.platform != "linux", reason="Ray supports several nodes on Linux only")
def test_training_outlasts_a_node_and_its_counts_add_up(tmp_path, start_node):
    address = f"127.0.0.1:{free_ports() + 19}"  # past the players' ports
    head, second = start_node(address, "--head"), start_node(address)
    assert (tmp_path / ".ray" / "auth_token").read_text("utf-8")
    stranger = subprocess.run(
        [*installed("unity-bridge"), "node", address],
        env=os.environ | {"RAY_AUTH_TOKEN": "another"},
        capture_output=True,
        encoding="utf-8",
    )
    assert "needs its head's token" in stranger.stderr
    settings = behavior(max_steps=9000, summary_freq=1000)
    config = {"behaviors": {"3DBall": settings}, "bridge": {"cluster": {"address": address, "collectors": 2}}}
    run = Learn(tmp_path, config, "--env", "mock:3DBall", "--env-args", "--step-ms", 15)
    for text in ("Connected to player", "Connected to player", "Mean Reward", "Mean Reward"):
        run.wait_for(text)
    processes = [each for node in (head, second) for each in node.children()]
    assert {each.environ()["RAY_AUTH_MODE"] for each in processes} == {"token"}
    # The API server would ask the clouds' metadata addresses where it runs.
    assert not [each for each in processes if any(word.endswith("dashboard.py") for word in each.cmdline())]
    sockets = [each for process in processes for each in process.net_connections("tcp")]
    listening = {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == psutil.CONN_LISTEN}
    assert {"127.0.0.1"} <= listening <= {"127.0.0.1", "::1"}
    kill_with_children(second)
    run.finish()

    assert "has died" in run.output
    found = reading.scalars(run.folder / "3DBall" / "canonical")
    steps = [found[f"rollout/total_steps/worker_{number}"][-1][1] for number in (0, 1)]
    assert 0 < min(steps) < max(steps)
    assert sum(steps) == found[schema.ROLLOUT_TOTAL_STEPS][-1][1] == 9000
    episodes = [sum(reading.values(found[f"rollout/episodes{own}"])) for own in ("/worker_0", "/worker_1", "")]
    assert episodes[0] + episodes[1] == episodes[2] > 100
    assert found[schema.TRAIN_UPDATES][-1][1] > 100
    assert 0 < max(reading.values(found[schema.DIAG_POLICY_LAG])) <= 2


@pytest.mark.parametrize(("replies", "mode"), [([False], "disabled"), ([True, False], "token")])
def test_the_token_is_used_only_if_the_cluster_asks_for_it(monkeypatch, replies, mode):
    """With it, this process would refuse the calls of a cluster that has none, and no actor could start."""
    monkeypatch.delenv("RAY_AUTH_MODE", raising=False)
    monkeypatch.setattr("ray._raylet.AuthenticationTokenLoader", mock.Mock())  # It has a token.
    monkeypatch.setattr("unity_bridge.cluster.ray_session.set_auth_mode", set_mode := mock.Mock())
    monkeypatch.setattr("unity_bridge.cluster.ray_session._refuses_us", mock.Mock(side_effect=replies))
    with socket.create_server(("127.0.0.1", 0)) as server:
        prepare_to_join(f"127.0.0.1:{server.getsockname()[1]}", 5)
    assert set_mode.call_args.args == (mode,)


def test_decisions_that_are_too_old_are_counted_but_not_learned_from(tmp_path):
    learner = (whole := started(spec_of(), make_run(tmp_path, small("bridge_ppo")), max_lag=1)).learner
    data = irregular_experience(learner.agent)
    updates = [learner.learn(data) or learner.updates for _ in range(3)]
    whole.close()
    assert 0 < updates[0] < updates[1] == updates[2]
    found = reading.scalars(tmp_path / "Test" / "canonical")
    assert found[schema.DIAG_STALE_STEPS] == [(3 * data.size, data.size)]


def test_a_missing_build_is_reported_with_its_node(tmp_path):
    collector = RemoteCollector(LaunchOptions("Game", env=str(tmp_path / "Game")), {}, b"")
    response = collector.collect(Request({}, {}, None))
    collector.close()
    assert re.search("There is no Unity build at .* Every node needs the build", str(response.error))
    assert response.node == socket.gethostname()


def test_an_address_where_nothing_listens_fails_at_once():
    with pytest.raises(BridgeError, match="No Ray cluster answers"), ray_running(f"127.0.0.1:{free_ports()}", 5, 1):
        pass


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["127.0.0.1"], "as HOST:PORT"),
        (["127.0.0.1:70000", "--head"], "as HOST:PORT"),
        (["127.0.0.1:{free}", "--cpus", "-1"], "0 or more"),
        (["127.0.0.1:{free}"], "No Ray cluster answers"),
        (["127.0.0.1:{taken}", "--head"], "cannot listen"),
    ],
)
def test_a_node_that_cannot_start_says_why(arguments, expected):
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(SystemExit, match=expected):
        main(["node", *(each.format(free=free_ports(), taken=server.getsockname()[1]) for each in arguments)])


def test_without_the_extra_the_install_command_is_given(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(BridgeError, match=r'pip install "\.\[cluster\]"'):
        prepare_ray("local")


@pytest.mark.parametrize(
    ("cluster", "settings", "expected"),
    [
        ({}, behavior(self_play={}), "cannot run with self_play"),
        ({}, small("bridge_a3c"), "cannot run with bridge_a3c"),
        ({"address": "http://head"}, behavior(), "HOST:PORT"),
        ({"address": "Local"}, behavior(), "Did you mean 'local'"),
    ],
)
def test_what_a_cluster_cannot_do_is_refused(cluster, settings, expected):
    with pytest.raises(ConfigError, match=expected):
        read_config({"bridge": {"cluster": cluster}, "behaviors": {"A": settings}})
