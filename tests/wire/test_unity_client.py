"""What Unity's client needs: parameters after its callbacks exist, no proxy, and hints when it is silent."""

import contextlib
import dataclasses
import os
import select
import socket
import subprocess

import numpy as np
import pytest

from tests.support.commands import free_ports
from tests.support.running import Parameters, launch_of
from unity_bridge.common.errors import PlayerError
from unity_bridge.experience.steps import CONTINUES, idle_actions
from unity_bridge.wire import players
from unity_bridge.wire.players import LaunchOptions, Players
from unity_bridge.wire.process import proxy_exceptions

pytestmark = pytest.mark.usefixtures("player_processes")
TICK = 0.02


def next_report(pool):
    while not (reports := pool.receive()[0]):
        pass
    return reports[0]


def answer(pool, report):
    masks = {
        x.wire_name: (x.spec.actions, x.steps.observations.mask[x.steps.ending == CONTINUES]) for x in report.teams
    }
    pool.send(report.player, {name: idle_actions(*each) for name, each in masks.items()})


@pytest.fixture
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def test_a_callback_has_its_parameter_before_the_first_report_and_again_after_a_restart(tmp_path, caplog):
    """3DBall sets gravity by a callback, and its ball has fallen for one tick when a reset is reported."""
    launch = launch_of(tmp_path, "3DBall", env_args=["--fault", "crash@3"])
    with contextlib.closing(Players(launch, Parameters(gravity=2).parameters())) as pool:
        for gravity in (2, 3):
            report = next_report(pool)
            assert report.teams[0].steps.observations.sensors[0][:, 6] == pytest.approx(-gravity * TICK)
            answer(pool, report)
            pool.set_parameters(Parameters(gravity=3).parameters())
    assert caplog.text.count("Restarting it") == 1


def test_without_parameters_there_is_one_reset_and_the_engine_is_set_once(tmp_path):
    with contextlib.closing(Players(launch_of(tmp_path, "Scripted"))) as pool:
        next_report(pool)
        pool.reset(0)
        next_report(pool)
    lines = (tmp_path / "Player-0.log").read_text("utf-8").splitlines()
    assert (lines.count("Reset"), lines.count("Engine resolution: 84, 84")) == (1, 1)


@pytest.mark.parametrize("variables", [["http_proxy"], ["grpc_proxy", "no_grpc_proxy"]])
def test_a_player_that_obeys_proxies_is_kept_from_them(tmp_path, monkeypatch, no_proxies, variables):
    launch = launch_of(tmp_path, "Scripted", env_args=["--fault", "proxy"], timeout_wait=30)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name, value in zip(variables, [f"http://127.0.0.1:{proxy.getsockname()[1]}", "other"], strict=False):
            monkeypatch.setenv(name, value)
        with contextlib.closing(Players(launch)) as pool:
            assert np.size(next_report(pool).teams[0].steps.agent) == 4
        assert not select.select([proxy], [], [], 0)[0]
        # Started in any other way, the same player does call the proxy.
        arguments = [launch.build, "--mlagents-port", str(launch.base_port), *launch.env_args]
        with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as player:
            proxy.settimeout(60)
            proxy.accept()[0].close()
            player.kill()


def test_the_users_own_exceptions_from_the_proxy_are_kept(monkeypatch, no_proxies):
    monkeypatch.setenv("NO_PROXY", "intranet")
    assert proxy_exceptions() == {}
    monkeypatch.setenv("https_proxy", "unused")
    assert proxy_exceptions() == dict.fromkeys(["NO_PROXY", "no_proxy"], "localhost,127.0.0.1,intranet")


def test_an_editor_that_does_not_connect_is_told_of_proxies(monkeypatch):
    monkeypatch.setattr(players, "EDITOR_PORT", free_ports())
    with (
        contextlib.closing(Players(LaunchOptions(None, timeout_wait=0.1))) as pool,
        pytest.raises(PlayerError, match=r"did not connect.*http_proxy.*no_proxy=localhost"),
    ):
        next_report(pool)


def test_a_scene_that_goes_silent_gets_the_hint_while_it_is_awaited_and_when_it_is_lost(tmp_path, monkeypatch, caplog):
    launch = launch_of(tmp_path, "Scripted", env_args=["--fault", "hang@2"], max_lifetime_restarts=0)
    with contextlib.closing(Players(launch)) as pool:
        report = next_report(pool)
        monkeypatch.setattr(players, "_SILENT_SECONDS", 0)
        pool.launch = dataclasses.replace(launch, timeout_wait=0)
        answer(pool, report)
        for _ in range(3):
            pool.receive()
        assert caplog.text.count("no agent asks for a decision any more") == 1
        pool._players[0].deadline = 0
        with pytest.raises(PlayerError, match=r"did not answer.*no agent asks for a decision any more"):
            next_report(pool)
