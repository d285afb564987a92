"""Gymnasium's images, masks and composite actions, as a behaviour has them."""

import contextlib

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import unity_bridge
from tests.mock.gym_tasks import PICTURE, Gate
from tests.support import reading
from tests.support.commands import ROOT, behavior
from tests.support.running import api_train
from unity_bridge.envs import to_gymnasium
from unity_bridge.envs.gym_spaces import GymSpaces
from unity_bridge.envs.in_process import open_in_process
from unity_bridge.experience.steps import Actions

GATE = "gym:tests.mock.gym_tasks:Test/Gate-v0"


def pixels(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def read(space, shapes=None):
    """Return a sample, and what the behaviour sees of it."""
    space.seed(0)
    own = GymSpaces(space, spaces.Discrete(2), shapes)
    own.warn_of_guesses()
    seen = own.observations([sample := space.sample()]).sensors[0][0]
    assert own.spec("A").sensors[0].kind == ("image" if seen.ndim == 3 else "vector")
    return sample, seen


@pytest.mark.parametrize(
    ("space", "order", "shape"),
    [
        (pixels(84, 84), (0, 1), (1, 84, 84)),
        (pixels(210, 160, 3), (2, 0, 1), (3, 210, 160)),
        (pixels(3, 64, 96), (0, 1, 2), (3, 64, 96)),
        (pixels(8, 84, 84), (0, 1, 2), (8, 84, 84)),
        (pixels(8, 64, 96), (0, 1, 2), (8, 64, 96)),
        (pixels(84, 84, 12), (2, 0, 1), (12, 84, 84)),
        (pixels(8, 8, 111), (2, 0, 1), (111, 8, 8)),
        (pixels(3, 3, 8), (2, 0, 1), (8, 3, 3)),
        (pixels(20, 7, 7), (0, 1, 2), (20, 7, 7)),
        (pixels(4, 84, 84, 3), (0, 3, 1, 2), (12, 84, 84)),
        (pixels(4, 84, 84, 1), (0, 3, 1, 2), (4, 84, 84)),
        (pixels(4, 3, 64, 96), (0, 1, 2, 3), (12, 64, 96)),
        (pixels(84, 84, 3, 4), (2, 3, 0, 1), (12, 84, 84)),
        (spaces.Box(0, 1, (4, 84, 84)), (0, 1, 2), (4, 84, 84)),
        (spaces.Box(0, 1, (64, 96, 3)), (2, 0, 1), (3, 64, 96)),
        (spaces.Box(0, 1, (3, 3, 2), np.int8), (0, 1, 2), (18,)),
        (spaces.Box(0, 1, (20, 30)), (0, 1), (600,)),
    ],
    ids=str,
)
def test_the_usual_layouts_are_read_without_a_word(caplog, space, order, shape):
    sample, seen = read(space)
    np.testing.assert_array_equal(seen, sample.transpose(order).reshape(shape))
    assert not caplog.text


def test_an_image_of_floats_up_to_255_is_scaled_as_bytes_are():
    sample, seen = read(spaces.Box(0, 255, (3, 32, 32)))
    np.testing.assert_allclose(seen, sample / 255)


@pytest.mark.parametrize(
    ("space", "shape", "expected"),
    [
        (pixels(10, 10, 10), (10, 10, 10), "with channels last"),
        (pixels(12, 16, 20), (20, 12, 16), "20 channels of 12 by 16"),
        (spaces.Box(-np.inf, np.inf, (3, 32, 32)), (3072,), "read as a vector"),
    ],
)
def test_an_ambiguous_layout_is_named(caplog, space, shape, expected):
    assert read(space)[1].shape == shape
    assert f"'observation', of shape {space.shape}" in caplog.text
    assert expected in caplog.text


@pytest.mark.parametrize(
    ("space", "order", "shape"),
    [(pixels(8, 24, 24), (2, 0, 1), (24, 8, 24)), (pixels(2, 24, 24, 3), (0, 1, 2, 3), (3456,))],
)
def test_a_model_is_given_an_array_as_it_was_in_training(space, order, shape):
    sample, seen = read(space, [shape])
    np.testing.assert_array_equal(seen, sample.transpose(order).reshape(shape))


@pytest.mark.parametrize(
    ("space", "mask", "allowed"),
    [
        (spaces.Discrete(3), [0, 1, 1], [0, 1, 1]),
        (spaces.MultiDiscrete([2, 3]), (np.int8([1, 0]), np.int8([0, 0, 1])), [1, 0, 0, 0, 1]),
        (spaces.MultiDiscrete([2, 2]), np.array([[1, 0], [0, 1]], bool), [1, 0, 0, 1]),
        (spaces.MultiBinary(3), np.int8([0, 1, 2]), [1, 0, 0, 1, 1, 1]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1), spaces.Discrete(2)]), (None, None, [0, 1]), [1, 1, 0, 1]),
        (spaces.Dict(continuous=spaces.Box(0, 1), discrete=spaces.Discrete(2)), np.int8([0, 1]), [0, 1]),
    ],
    ids=str,
)
def test_a_mask_is_read_in_each_of_its_forms(space, mask, allowed):
    assert GymSpaces(spaces.Discrete(2), space).observations([0], [{"action_mask": mask}]).mask.tolist() == [allowed]


def test_a_mask_or_an_image_of_the_wrong_size_is_an_error():
    own = GymSpaces(pixels(8, 6, 3), spaces.Discrete(3))
    with pytest.raises(unity_bridge.BridgeError, match=r"action_mask has 2 value.*needs 3"):
        own.observations([np.zeros((8, 6, 3))], [{"action_mask": [1, 0]}])
    with pytest.raises(unity_bridge.BridgeError, match=r"\[3, 8, 6\], and its space \[8, 6, 3\]"):
        own.observations([np.zeros((3, 8, 6))])


def test_nested_actions_take_their_own_columns():
    pair = spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(0, 10, (2,))])
    space = spaces.Dict(a=spaces.Box(-2, 2, (1,)), b=pair, c=spaces.Discrete(4, start=1))
    (action,) = GymSpaces(spaces.Discrete(2), space).actions(Actions(np.float32([[0.5, -1, 1]]), np.array([[1, 2, 3]])))
    assert space.contains(action)
    assert (action["a"].tolist(), [x.tolist() for x in action["b"]], action["c"]) == ([1], [[1, 2], [0, 10]], 4)


def test_taxis_mask_comes_with_its_first_observation():
    task = max(name for name in gymnasium.registry if name.startswith("Taxi-"))
    with contextlib.closing(open_in_process(lambda: gymnasium.make(task), [0], 3, None)) as pool:
        (mask,) = pool.receive()[0][0].teams[0].steps.observations.mask
    assert mask.tolist() == gymnasium.make(task).reset(seed=3)[1]["action_mask"].tolist()
    assert not mask.all()


@pytest.mark.parametrize("env", [lambda: gymnasium.make("Test/Gate-v0"), GATE], ids=["function", "gym"])
def test_hybrid_actions_train_and_none_is_ever_illegal(tmp_path, monkeypatch, env):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    result = api_train(tmp_path, {"behaviors": {"Gate": behavior(max_steps=240, summary_freq=240)}}, env)
    assert reading.scalars(result.folder / "Gate" / "canonical")["rollout/episode_reward"] == [(240, 3)]
    model, (seen, info) = unity_bridge.load(result.models["Gate"]), Gate().reset(seed=0)
    action, _ = model.predict(seen, action_mask=info["action_mask"])
    assert Gate.action_space.contains(action)
    assert info["action_mask"]["door"][action["door"] - 1]
    actions, _ = model.predict({key: np.stack([x, x]) for key, x in seen.items()}, action_mask=[[1, 0, 0], [0, 0, 1]])
    assert (actions["door"].tolist(), actions["push"].shape) == ([1, 3], (2, 1))


def test_a_player_sends_stacks_and_float_images_whole(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with contextlib.closing(to_gymnasium(GATE, env_args=["--agents", 1])) as env:
        seen, planes = env.reset()[0], PICTURE.transpose(2, 0, 1) / 255
    np.testing.assert_allclose(seen["obs_0"][0], planes, atol=1e-6)
    np.testing.assert_allclose(seen["obs_1"][0], planes[[0, 1, 2, 1, 2, 3]], atol=1e-6)
