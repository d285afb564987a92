"""`load`, `predict` and `evaluate`."""

import json

import numpy as np
import pytest
import torch

import unity_bridge
from tests.export.test_export import opinionated_actor
from tests.support.experience import CAMERA, VECTOR, random_observations, spec_of
from unity_bridge.cli.main import main
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.export.exporter import export_onnx
from unity_bridge.networks.settings import MemorySettings


def saved(folder, spec, **network):
    actor = opinionated_actor(spec, **network)
    (folder / "model.onnx").write_bytes(export_onnx(actor))
    return actor, unity_bridge.load(str(folder / "model.onnx"))


def test_predict_acts_as_the_actor_does_with_sensors_masks_and_memory(tmp_path):
    actor, model = saved(tmp_path, spec := spec_of(CAMERA, VECTOR), memory=MemorySettings(4, 8))
    random, state, memory = np.random.default_rng(0), None, np.zeros((5, 8), np.float32)
    for _ in range(3):
        seen = random_observations(spec, 5, random)._replace(memory=memory)
        expected = actor.act(seen, torch.device("cpu"), "best")
        alone, _ = model.predict([x[2] for x in seen.sensors], memory[2], action_mask=seen.mask[2])
        actions, state = model.predict({"obs_1": seen.sensors[1], "obs_0": seen.sensors[0]}, state, True, seen.mask)
        memory = expected.memory
        np.testing.assert_allclose(state, memory, atol=1e-4)
        for kind, values in zip(("continuous", "discrete"), expected.for_unity, strict=True):
            np.testing.assert_allclose(actions[kind], values, atol=1e-4)
            np.testing.assert_allclose(alone[kind], values[2], atol=1e-4)


def test_a_lone_sensor_and_branch_are_plain_values_and_sampling_is_seeded(tmp_path):
    _, model = saved(tmp_path, spec_of(actions=ActionSpec(0, (50,))))
    action, state = model.predict([0.0, 1, 2])
    assert (np.shape(action), state) == ((), None)
    first, again, other = (
        unity_bridge.load(model.path, seed).predict(np.zeros((200, 3)), deterministic=False)[0] for seed in (1, 1, 2)
    )
    assert first.shape == (200,)
    assert first.tolist() == again.tolist() != other.tolist()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([np.zeros(4)], r"obs_0 has the shape \[4\].*vector \[3\]"),
        ([{"a": np.zeros(3)}], "a dict with the keys obs_0"),
        ([np.zeros(3), None, True, [True]], "cannot take this"),
    ],
)
def test_what_does_not_fit_is_named(tmp_path, arguments, expected):
    with pytest.raises(unity_bridge.BridgeError, match=expected):
        saved(tmp_path, spec_of())[1].predict(*arguments)


@pytest.mark.parametrize(("name", "expected"), [("a.pt", "is a checkpoint"), ("a.onnx", "Unity would not run")])
def test_a_file_that_is_no_model_is_named(tmp_path, name, expected):
    (tmp_path / name).write_bytes(b"not a model")
    with pytest.raises(unity_bridge.BridgeError, match=expected):
        unity_bridge.load(tmp_path / name)


def test_evaluate_has_the_commands_fields(tmp_path, capsys):
    _, model = saved(tmp_path, spec_of(SensorSpec("v", (2,)), actions=ActionSpec(1, (2,))))
    report = unity_bridge.evaluate(model, "mock:Scripted", episodes=12)
    main(["eval", str(model.path), "--env", "mock:Scripted", "--episodes", "12", "--json"])
    printed = json.loads(capsys.readouterr().out)
    assert printed == {key: getattr(report, key) for key in printed} | {"interval": list(report.interval)}
    assert (len(printed), report.mean_group_reward, report.wins) == (9, 2, None)
    paid = unity_bridge.evaluate(model.path, "mock:Scripted", 12, environment_parameters={"pay": 1})
    assert paid.mean_reward == paid.mean_length == report.mean_length


def test_unitys_own_model_plays_through_the_adapter(shared):
    model, returns = unity_bridge.load(next(shared.rglob("3DBall.onnx"))), 0
    env = unity_bridge.envs.to_gymnasium("mock:3DBall")
    observations, _ = env.reset()
    for _ in range(100):
        observations, rewards, *_ = env.step(model.predict(observations)[0])
        returns += rewards
    env.close()
    assert returns == pytest.approx(np.full(12, 10), abs=0.01)
