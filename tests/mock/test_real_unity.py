"""The mock against what was recorded and trained in real Unity."""

import json

import numpy as np
import pytest

from tests.support.optional import from_mlagents
from unity_bridge.cli.main import main
from unity_bridge.mock.scenes import ball_physics


def test_the_expert_demo_replays(shared):
    _, records, _ = from_mlagents("mlagents.trainers.demo_loader").load_demonstration(
        str(shared / "unity" / "demos" / "Expert3DBall.demo")
    )
    seen = np.array([record.agent_info.observations[0].float_data.data for record in records])
    z, x = seen[0, :2]
    rotation, ball = np.array([[x, 0, z, np.sqrt(1 - x * x - z * z)]]), np.zeros((1, 9))
    # The yaw is not observed. It follows from the start being a turn about x and then one about z.
    for _ in range(5):
        rotation[0, 1] = -x * z / rotation[0, 3]
        rotation[0, 3] = np.sqrt(1 - np.square(rotation[0, :3]).sum())
    tilt_errors, position_errors = [], []
    for record, now, then in zip(records, seen, seen[1:], strict=False):
        ball[0, :6] = now[2:]
        for _ in range(5):
            ball_physics.tilt(rotation, np.array([record.action_info.vector_actions_deprecated]))
            ball_physics.advance(rotation, ball, np.array([0.5]), 9.81)
        tilt_errors.append(np.abs(rotation[0, [2, 0]] - then[:2]).max())
        position_errors.append(np.linalg.norm(ball[0, :3] - then[2:5]))
    print(
        f"{len(tilt_errors)} decisions: tilt {max(tilt_errors):.1e}, median position {np.median(position_errors):.5f}"
    )
    assert len(tilt_errors) > 500
    assert max(tilt_errors) < 1e-4
    assert np.median(position_errors) < 0.001


@pytest.mark.parametrize(("scene", "target"), [("3DBall", 95), ("3DBallHard", 90), ("Basic", 0.9)])
def test_unitys_own_models_score(shared, capsys, scene, target):
    model = shared / "unity" / "models" / f"{scene}.onnx"
    main(["eval", str(model), "--env", f"mock:{scene}", "--json", "--env-args", "--agents", "100"])
    assert json.loads(capsys.readouterr().out)["mean_reward"] >= target
