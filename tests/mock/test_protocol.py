"""The mock's process, driven by ML-Agents' own `UnityEnvironment`."""

import subprocess
import sys

import numpy as np
import pytest
from mlagents_envs import env_utils
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager

from tests.support.commands import playing
from unity_bridge.cli.main import main
from unity_bridge.mock.catalog import SCENES
from unity_bridge.mock.launcher import write_launcher
from unity_bridge.mock.scenes import ball_physics
from unity_bridge.mock.world import World

BALL = "3DBall?team=0"


def test_3dball_speaks_as_unity_does(tmp_path):
    random, only_endings, twice, returns, scores = np.random.default_rng(0), 0, 0, [], np.zeros(12)
    with playing(tmp_path / "with space", "3DBall") as env:
        first, _ = env.get_steps(BALL)
        assert first.agent_id.tolist() == list(range(12))
        assert (first.obs[0][:, 3] == 4).all()
        for _ in range(1200):
            deciding, ended = env.get_steps(BALL)
            only_endings += not len(deciding)
            twice += len(set(deciding.agent_id) & set(ended.agent_id))
            assert (ended.reward == -1).all()
            assert not ended.interrupted.any()
            returns += (scores[ended.agent_id] - 1).tolist()
            scores[deciding.agent_id] += deciding.reward
            scores[ended.agent_id] = 0
            env.set_actions(BALL, ActionTuple(random.normal(0, 1 / 3, (len(deciding), 2))))
            env.step()
        env.reset()
        deciding, ended = env.get_steps(BALL)
        assert deciding.agent_id.tolist() == list(range(12))
        assert not len(ended)
        assert deciding.obs[0][:, 6] == pytest.approx(-9.81 * 0.02)  # one tick old
    assert only_endings > twice > 0
    assert np.mean(returns) == pytest.approx(1.2, abs=0.2)  # where real runs start


def test_the_seed_the_areas_and_the_parameters_are_honoured(tmp_path):
    def landed(seed, again=False, **parameters):
        channel = EnvironmentParametersChannel()
        for name, value in parameters.items():
            channel.set_float_parameter(name, value)
        messages = list(channel.message_queue)
        with playing(
            tmp_path, "3DBall", seed=seed, num_areas=2, additional_args=["--agents", "3"], side_channels=[channel]
        ) as env:
            channel.message_queue += messages * again
            env.step()
            return env.get_steps(BALL)[0].obs[0]

    plain, changed, other = landed(1), landed(1, again=True, gravity=2.0), landed(2, scale=4.0)
    np.testing.assert_array_equal(landed(1, gravity=2.0), plain)  # the first reset comes before any callback
    assert plain.shape == (6, 8)
    np.testing.assert_array_equal(plain[:, [0, 1, 2, 4]], changed[:, [0, 1, 2, 4]])
    assert not np.allclose(plain[:, :2], other[:, :2])
    assert (plain[0, 3], plain[0, 6], changed[0, 6]) == pytest.approx((3.9411, -0.981, -0.2), abs=1e-4)
    assert other[:, 3].mean() > 4.2  # a ball of that size starts inside the platform, and is lifted out


def test_samplers_draw_on_every_read():
    channel, world = EnvironmentParametersChannel(), World(0, log=lambda line: None)
    channel.set_uniform_sampler_parameters("uniform", 2, 4, 1)
    channel.set_gaussian_sampler_parameters("gaussian", 5, 2, 1)
    channel.set_multirangeuniform_sampler_parameters("ranges", [(0, 1), (10, 13)], 1)
    world.receive(bytes(SideChannelManager([channel]).generate_side_channel_messages()))
    uniform, gaussian, ranges = (
        np.array([world.parameter(name, 0) for _ in range(2000)]) for name in ("uniform", "gaussian", "ranges")
    )
    assert (uniform.min(), uniform.max()) == pytest.approx((2, 4), abs=0.02)
    assert (gaussian.mean(), gaussian.std()) == pytest.approx((5, 2), abs=0.15)
    assert (ranges >= 10).mean() == pytest.approx(0.75, abs=0.04)
    assert not ((ranges > 1) & (ranges < 10)).any()


def test_basic_gives_a_new_id_each_episode(tmp_path):
    with playing(tmp_path, "Basic") as env:
        for _ in range(7):
            env.set_actions("Basic?team=0", ActionTuple(discrete=np.array([[2]])))
            env.step()
        deciding, ended = env.get_steps("Basic?team=0")
    assert (ended.agent_id.item(), deciding.agent_id.item(), ended.reward.item()) == (0, 1, pytest.approx(0.99))


@pytest.mark.parametrize("graphics", [True, False])
def test_grid_worlds_camera_is_blank_without_graphics(tmp_path, graphics):
    with playing(tmp_path, "GridWorld", no_graphics=not graphics) as env:
        deciding, _ = env.get_steps("GridWorld?team=0")
    assert [each.shape for each in deciding.obs] == [(9, 3, 64, 84), (9, 2)]
    assert (np.ptp(deciding.obs[0]) > 0) == graphics
    assert deciding.action_mask[0].any()


@pytest.mark.parametrize("platform", ["linux", "darwin", "win32"])
def test_the_host_finds_the_launcher_on_each_system(tmp_path, monkeypatch, platform):
    monkeypatch.setattr(env_utils, "get_platform", lambda: platform)
    found = env_utils.validate_environment_path(str(write_launcher("basic", tmp_path, platform)))
    assert found
    if platform == sys.platform or sys.platform != "win32":
        # It knows its scene, and gets as far as asking for a port.
        assert "No --mlagents-port" in subprocess.run([found], capture_output=True, encoding="utf-8").stderr


def test_the_command_lists_the_scenes_and_prints_a_launchers_path(tmp_path, capsys):
    main(["mock", "--list"])
    listed = capsys.readouterr().out
    assert all(scene.name in listed for scene in SCENES)
    main(["mock", "3DBall", "--out", str(tmp_path)])
    assert env_utils.validate_environment_path(capsys.readouterr().out)
    with pytest.raises(SystemExit, match="Did you mean '3DBall'"):
        main(["mock", "3DBal"])


def test_without_numba_the_ball_moves_alike():
    code = (
        "import sys; sys.modules['numba'] = None\n"
        "import numpy as np; from unity_bridge.mock.scenes import ball_physics as physics\n"
        "assert not hasattr(physics.advance, 'py_func')\n"
    )
    play = (
        "rotations, balls = np.array([[0.0, 0, 0, 1]]), np.array([[0.5, 4, -1, 0, 0, 0, 0, 0, 0]])\n"
        "for _ in range(60):\n"
        "    physics.tilt(rotations, np.array([[0.1, -0.05]]))\n"
        "    physics.advance(rotations, balls, np.ones(1) / 2, 9.81)\n"
    )
    printed = subprocess.check_output([sys.executable, "-c", f"{code}{play}print(*balls[0], *physics.fallen(balls))"])
    exec(play, here := {"np": np, "physics": ball_physics})
    assert list(map(float, printed.split())) == pytest.approx([*here["balls"][0], *ball_physics.fallen(here["balls"])])
