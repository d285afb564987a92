"""`gym:<id>`: Gymnasium's tasks behind the mock player."""

import importlib.util
import json
import re
import subprocess
from urllib.parse import unquote

import numpy as np
import pytest

from tests.mock.gym_tasks import PICTURE
from tests.support import reading
from tests.support.commands import ROOT, behavior, on_path, playing
from tests.support.optional import from_mlagents
from tests.support.running import api_train
from unity_bridge.cli.main import main
from unity_bridge.mock.errors import MockError
from unity_bridge.mock.launcher import resolve_env, write_launcher

OWN = "gym:tests.mock.gym_tasks:Test/{}-v0"


@pytest.fixture(autouse=True)
def _players_find_the_tasks(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", on_path(ROOT)["PYTHONPATH"])


@pytest.mark.parametrize(
    ("kind", "sent", "received"),
    [
        ("Box", [np.float32([[-0.5, 7]])], [2.5, 2]),
        ("Discrete", [None, np.int32([[2]])], [1, 1]),
        ("MultiDiscrete", [None, np.int32([[1, 3]])], [6, 3]),
    ],
)
def test_spaces_become_sensors_and_actions_and_a_time_limit_interrupts(tmp_path, kind, sent, received):
    name, arguments = f"{kind}?team=0", ["--agents", "1", "--reward-scale", "10"]
    with playing(tmp_path, OWN.format(kind), additional_args=arguments) as env:
        env.reset()  # after which no step may be taken that nobody chose
        assert [each.name for each in env.behavior_specs[name].observation_specs] == [
            "age",
            "echo",
            "eyes.grey",
            "eyes.rgba",
        ]
        age, _, grey, rgba = env.get_steps(name)[0].obs
        assert age.tolist() == [[1, 0, 0, 0]]
        np.testing.assert_allclose(rgba[0] * 255, PICTURE.transpose(2, 0, 1), atol=1e-3)
        np.testing.assert_allclose(grey[0, 0] * 255, PICTURE[..., 0], atol=1e-3)
        for _ in range(3):
            env.set_actions(name, from_mlagents("mlagents_envs.base_env").ActionTuple(*sent))
            env.step()
        fresh, ended = env.get_steps(name)
        assert (ended.interrupted.tolist(), ended.reward.tolist()) == ([True], [30])
        assert (ended.obs[0].tolist(), ended.obs[1].tolist()) == ([[0, 0, 0, 1]], [received])
        assert (fresh.obs[0].tolist(), fresh.reward.tolist()) == ([[1, 0, 0, 0]], [0])
        if kind == "Discrete":  # a true ending, which counts even where the time is up as well
            for choice in (2, 2, 0):
                env.set_actions(name, from_mlagents("mlagents_envs.base_env").ActionTuple(None, np.int32([[choice]])))
                env.step()
            assert env.get_steps(name)[1].interrupted.tolist() == [False]


def test_a_run_on_mujoco_agrees_with_the_players_count_and_its_model_plays(tmp_path, capsys):
    config = {"behaviors": {"Hopper": behavior(max_steps=800, summary_freq=800)}}
    run = api_train(tmp_path, config, "gym:Hopper-v4", env_args=["--agents", 1])
    log = (run.folder / "run_logs" / "Player-0.log").read_text("utf-8")
    counted = [float(reward) for step, reward in re.findall(r"step (\d+), .* reward (\S+)", log) if int(step) <= 800]
    found = reading.scalars(run.folder / "Hopper" / "canonical")
    assert found["rollout/episodes"] == [(800, len(counted))]
    assert found["rollout/episode_reward"] == [(800, pytest.approx(np.mean(counted), rel=1e-4))]
    playing = [str(run.folder / "Hopper.onnx"), "--env", "gym:Hopper-v4", "--episodes", "8"]
    main(["eval", *playing, "--json"])
    assert json.loads(capsys.readouterr().out)["mean_reward"] > 3


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ("gym:CartPol-v1", "Did you mean: `CartPole`"),
        ("gym:CartPole-v7", "v1"),
        ("gym:", "needs the id"),
        ("gym:no_such_module:Task-v0", "No module named 'no_such_module'"),
        (OWN.format("Text"), "its actions are Text.*Wrap the task"),
    ],
)
def test_a_task_that_cannot_be_played_is_named_before_a_player_starts(tmp_path, env, expected):
    with pytest.raises(MockError, match=expected):
        resolve_env(env, [], tmp_path)
    assert not list(tmp_path.iterdir())


def test_without_the_extra_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(MockError, match="uv sync --extra gym"):
        resolve_env("gym:CartPole-v1", [], tmp_path)


def test_on_windows_the_launchers_name_carries_the_id(tmp_path):
    launcher = write_launcher(OWN.format("Box"), tmp_path, "win32")
    assert (launcher.parent, unquote(launcher.stem)) == (tmp_path, OWN.format("Box"))
    assert not set(launcher.stem) & set('<>:"/\\|?*.')
    assert "No --mlagents-port" in subprocess.run([launcher], capture_output=True, encoding="utf-8").stderr
