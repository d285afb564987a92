"""Collectors on a real Ray, on loopback."""

import importlib.util
import re
import socket
import sys

import psutil
import pytest
from ray.cluster_utils import Cluster

from tests.command.test_bridge_runs import scripted
from tests.running.test_agents_in_runs import small
from tests.support import reading
from tests.support.commands import Learn, behavior, free_ports
from tests.support.experience import irregular_experience, spec_of
from tests.support.running import make_run, read_config
from unity_bridge.cluster.ray_session import no_api_server, prepare_ray, ray_running
from unity_bridge.cluster.remote_collector import RemoteCollector, Request
from unity_bridge.common.errors import BridgeError, ConfigError
from unity_bridge.learning.learner import Learner
from unity_bridge.metrics import schema
from unity_bridge.wire.players import LaunchOptions


@pytest.fixture
def two_nodes():
    """Each has room for one collector. `ray start` would refuse a second node while Ray is kept on loopback."""
    cluster, size = Cluster(shutdown_at_exit=False), {"num_cpus": 1, "object_store_memory": 10**8}
    try:
        with no_api_server():
            cluster.add_node(include_dashboard=False, no_monitor=True, **size)
        yield cluster, cluster.add_node(**size)
    finally:
        cluster.shutdown()


@pytest.mark.skipif(sys.platform != "linux", reason="Ray supports several nodes on Linux only")
def test_training_outlasts_a_node_and_its_counts_add_up(tmp_path, two_nodes):
    cluster, second = two_nodes
    settings = behavior(max_steps=9000, summary_freq=1000)
    config = {"behaviors": {"3DBall": settings}, "bridge": {"cluster": {"address": cluster.address, "collectors": 2}}}
    run = Learn(tmp_path, config, "--env", "mock:3DBall", "--env-args", "--step-ms", 15)
    for text in ("Connected to player", "Connected to player", "Mean Reward", "Mean Reward"):
        run.wait_for(text)
    sockets = [
        each
        for node in cluster.list_all_nodes()
        for _, process in node.live_processes()
        for each in psutil.Process(process.pid).net_connections("tcp")
    ]
    listening = {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == psutil.CONN_LISTEN}
    assert {"127.0.0.1"} <= listening <= {"127.0.0.1", "::1"}
    cluster.remove_node(second, allow_graceful=False)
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


def test_decisions_that_are_too_old_are_counted_but_not_learned_from(tmp_path):
    learner = Learner(spec_of(), make_run(tmp_path, small("bridge_ppo")), max_lag=1)
    data = irregular_experience(learner.agent)
    updates = [learner.learn(data) or learner.updates for _ in range(3)]
    learner.close()
    assert 0 < updates[0] < updates[1] == updates[2]
    found = reading.scalars(tmp_path / "Test" / "canonical")
    assert found[schema.DIAG_STALE_STEPS] == [(3 * data.size, data.size)]


def test_a_missing_build_is_reported_with_its_node(tmp_path):
    collector = RemoteCollector(LaunchOptions("Game", env=str(tmp_path / "Game")), read_config(scripted()), {}, b"")
    response = collector.collect(Request({}, {}, None))
    collector.close()
    assert re.search("There is no Unity build at .* Every node needs the build", str(response.error))
    assert response.node == socket.gethostname()


def test_an_address_where_nothing_listens_fails_at_once():
    with pytest.raises(BridgeError, match="No Ray cluster answers"), ray_running(f"127.0.0.1:{free_ports()}", 5, 1):
        pass


def test_without_the_extra_the_install_command_is_given(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(BridgeError, match=r'uv pip install "unity-bridge\[cluster\]"'):
        prepare_ray("local")


@pytest.mark.parametrize(
    ("cluster", "settings", "expected"),
    [
        ({}, behavior(self_play={}), "cannot run with self_play"),
        ({}, small("bridge_a3c"), "cannot run with bridge_a3c"),
        ({"address": "http://head"}, behavior(), "HOST:PORT"),
    ],
)
def test_what_a_cluster_cannot_do_is_refused(cluster, settings, expected):
    with pytest.raises(ConfigError, match=expected):
        read_config({"bridge": {"cluster": cluster}, "behaviors": {"A": settings}})
