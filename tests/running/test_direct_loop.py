"""The direct loop in this process, over the real socket, against mock players in theirs."""

import socket
import subprocess

import psutil
import pytest
import torch
import yaml

from tests.support import reading, wine
from tests.support.commands import ROOT, behavior
from tests.support.running import Parameters, launch_of, make_run, run_with, train
from unity_bridge.collecting.collector import MAX_EXCHANGES
from unity_bridge.common.errors import PlayerError, SceneError
from unity_bridge.wire import players
from unity_bridge.wire.players import Players


@pytest.fixture(autouse=True)
def _no_player_is_left(player_processes):
    before = set(psutil.Process().children(recursive=True))
    yield
    assert set(psutil.Process().children(recursive=True)) <= before


def curves(folder, name="Scripted"):
    return reading.scalars(folder / "run" / name / "canonical")


def assert_only_whole_scripted_episodes(found):
    """Short episodes end and long ones are interrupted, so the counts fix the mean length and the mean reward."""
    names = (
        "diagnostics/terminated_count",
        "diagnostics/truncated_count",
        "rollout/episode_length",
        "rollout/episode_reward",
    )
    for short, long, length, reward in zip(*(reading.values(found[name]) for name in names), strict=True):
        assert length == pytest.approx((4 * short + 8 * long) / (short + long))
        assert reward == pytest.approx(length / 4)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("threaded", [None, False])
def test_scripted_metrics_are_exact(tmp_path, count, threaded):
    train(tmp_path, "Scripted", behavior(max_steps=3200, summary_freq=960, threaded=threaded), numbers=range(count))
    found = curves(tmp_path)
    assert found["rollout/total_steps"] == [(960, 960), (1920, 1920), (2880, 2880), (3200, 3200)]
    assert_only_whole_scripted_episodes(found)
    short, long = (sum(reading.values(found[f"diagnostics/{kind}_count"])) for kind in ("terminated", "truncated"))
    assert sum(reading.values(found["rollout/episodes"])) == short + long
    # Every step is in a counted episode, or in one that was open at the end: up to 3 + 3 + 7 + 7 steps a player.
    assert 0 <= 3200 - 4 * short - 8 * long <= (0 if count == 1 else 20 * count)
    for tag, value in {"rollout/group_reward": 2, "diagnostics/env/scripted_average": 2}.items():
        assert set(reading.values(found[tag])) == {value}
    assert set(reading.values(found["diagnostics/env/scripted_most_recent"])) == {3}
    assert sum(reading.values(found["diagnostics/env/scripted_sum"])) == pytest.approx(3200, abs=4 * (count - 1))
    shares = [reading.values(found[f"diagnostics/{name}_share"])[1] for name in ("waiting", "acting", "updating")]
    assert min(shares) > 0
    assert sum(shares[:2]) <= 1.05
    if threaded is False:  # Otherwise updates run beside waiting and acting.
        assert sum(shares) <= 1.05


def test_the_same_seed_gives_the_same_weights_and_another_does_not(tmp_path):
    first, again, other = (
        train(tmp_path / str(index), "Workshop", behavior(), seed=seed)["Workshop"].agent.optimizer.flat
        for index, seed in enumerate((1, 1, 2))
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert set(reading.values(curves(tmp_path / "0", "Workshop")["diagnostics/env/forbidden_choices"])) == {0}


@pytest.mark.parametrize("scene", ["Recall", "Harbor"])
def test_sample_configs_learn(tmp_path, scene):
    config = yaml.safe_load((ROOT / "trainer_configs" / scene.lower() / "ppo.yaml").read_bytes())["behaviors"]
    learners = train(tmp_path, scene, {**next(iter(config.values())), "max_steps": 20_000}, env_args=["--agents", "64"])
    assert set(learners) == set(config)
    for name in config:
        rewards = reading.values(curves(tmp_path, name)["rollout/episode_reward"])
        assert rewards[0] < 0.7 < 0.8 < rewards[-1]


def test_a_reset_for_a_new_lesson_leaves_no_broken_episode(tmp_path):
    class Restless(Parameters):
        changed_at = 0

        def advance(self, learners, elo):
            step = sum(learner.step for learner in learners.values())
            is_due = step > self.changed_at + 100
            self.changed_at = step if is_due else self.changed_at
            return is_due, is_due

    train(tmp_path, "Scripted", behavior(), Restless())
    assert_only_whole_scripted_episodes(curves(tmp_path))
    lines = (tmp_path / "Player-0.log").read_text("utf-8").splitlines()
    assert lines.count("Reset") > 4
    assert lines.count("Engine time scale: 20") == 1


@pytest.mark.parametrize(("fault", "message"), [("crash", "exited with code 70"), ("quit", "quit")])
def test_a_lost_player_is_restarted_and_its_open_episodes_are_dropped(tmp_path, caplog, fault, message):
    arguments = ["--fault", fault, "--fault-at", "202"]
    assert train(tmp_path, "Scripted", behavior(), env_args=arguments)["Scripted"].finished
    assert f"Player 0 {message}" in caplog.text
    assert_only_whole_scripted_episodes(curves(tmp_path))


def test_the_last_player_lost_for_good_is_an_error_after_a_save(tmp_path):
    with pytest.raises(PlayerError, match=r"(?s)Player 0 exited.*Player-0\.log.*Fault: crash"):
        train(
            tmp_path,
            "Scripted",
            behavior(),
            env_args=["--fault", "crash", "--fault-at", "100"],
            max_lifetime_restarts=0,
        )
    assert 4 * (98 - MAX_EXCHANGES) < torch.load(tmp_path / "run" / "Scripted" / "checkpoint.pt")["step"] <= 4 * 98


def test_a_nan_costs_two_steps_and_one_warning(tmp_path, caplog):
    learner = train(tmp_path, "Scripted", behavior(), env_args=["--fault", "nan", "--fault-at", "10"])["Scripted"]
    assert caplog.text.count("sensor 'VectorSensor_size2' [2] held NaN") == 1
    assert learner.agent.optimizer.skipped == 0
    assert_only_whole_scripted_episodes(curves(tmp_path))


@pytest.mark.parametrize(
    ("scene", "arguments", "expected"),
    [
        ("Scripted", ["--fault", "resize", "--fault-at", "9"], r"'Scripted': sensor 'VectorSensor_size2' \[2\].*\[3\]"),
        (
            "GridWorld",
            ["--fault", "channels-last"],
            r"'GridWorld': sensor 'RenderTextureSensor' \[3, 64, 84\].*now sends the shape",
        ),
    ],
)
def test_a_scene_that_cannot_be_read_stops_the_run(tmp_path, scene, arguments, expected):
    with pytest.raises(SceneError, match=expected):
        train(tmp_path, scene, behavior(), env_args=arguments)


def test_a_camera_without_graphics_gets_a_warning(tmp_path, caplog):
    train(tmp_path, "GridWorld", behavior(max_steps=220), no_graphics=True)
    assert "sensor 'RenderTextureSensor' [3, 64, 84] looks like a camera" in caplog.text


@pytest.mark.parametrize(("listen", "expected"), [(None, {"127.0.0.1", "::1"}), (["127.0.0.1"], {"127.0.0.1"})])
@wine.lists_sockets
def test_only_the_chosen_addresses_are_listened_on(tmp_path, listen, expected):
    launch = launch_of(tmp_path, "Scripted", listen=listen)
    pool = Players(launch)
    try:
        listening = [each.laddr for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN]
        found = {address.ip.removeprefix("::ffff:") for address in listening if address.port == launch.base_port}
    finally:
        pool.close()
    assert {"127.0.0.1"} <= found <= expected


def test_a_port_in_use_is_named(tmp_path):
    launch = launch_of(tmp_path, "Scripted", numbers=range(2))
    with (
        socket.create_server(("127.0.0.1", launch.base_port + 1)),
        pytest.raises(PlayerError, match=f"Port {launch.base_port + 1} is in use"),
    ):
        Players(launch)


def test_the_editor_may_stop_and_play_again(tmp_path, monkeypatch, caplog):
    launch = launch_of(tmp_path, "Scripted")
    monkeypatch.setattr(players, "EDITOR_PORT", launch.base_port)
    play = [launch.build, "--mlagents-port", str(launch.base_port), "--fault", "quit", "--fault-at", "51"]
    editors = []

    class PressesPlay(Parameters):
        def advance(self, learners, elo):
            if len(editors) < 2 and all(editor.poll() is not None for editor in editors):
                editors.append(subprocess.Popen(play, stderr=subprocess.DEVNULL))
            return False, False

    run_with(make_run(tmp_path / "run", behavior()), players.LaunchOptions(None, timeout_wait=7), PressesPlay())
    assert [editor.wait() for editor in editors] == [0, 0]
    assert "pressing the Play button" in caplog.text
    assert torch.load(tmp_path / "run" / "Scripted" / "checkpoint.pt")["step"] == 2 * 4 * 49
