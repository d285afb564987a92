"""The mock against what was recorded and trained in real Unity."""

import json

import numpy as np
import pytest

from tests.mock.test_games import Game
from tests.support.optional import from_mlagents
from unity_bridge import evaluate
from unity_bridge.cli.main import main
from unity_bridge.mock.kit.bodies import place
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


@pytest.mark.parametrize(
    ("model", "score", "target"),
    [
        ("games/PushBlock", "mean_reward", 4.9),
        ("models/Hallway", "mean_reward", 0.85),
        ("games/Pyramids", "mean_reward", 1.5),
        ("games/DungeonEscape", "Escaped", 0.8),
    ],
)
def test_unitys_own_models_play_its_games(shared, model, score, target):
    path = shared / "unity" / f"{model}.onnx"
    report = evaluate(path, f"mock:{path.stem}", 64, env_args=["--agents", "64"])
    assert (report.as_dict() | report.scene_stats)[score] >= target


@pytest.mark.parametrize(
    ("demo", "scene", "sensor", "length"),
    [
        ("games/ExpertPushBlock", "PushBlock", 1, 12),
        ("demos/ExpertHallway", "Hallway", 0, 12),
        ("games/ExpertPyramid", "Pyramids", 0, 35),
    ],
)
def test_agents_gather_speed_as_in_unitys_demonstrations(shared, demo, scene, sensor, length):
    """While an agent runs straight at a wall or away from it, its middle ray changes by the way that it has gone."""
    game = Game(scene)
    game.bodies["active"][1:] = False
    game.agents.discrete[:], way = 1, []
    place(game.bodies[0], 0, 0, 0)
    for _ in range(30):
        way.append(game.bodies[0]["z"])
        game.tick(game.agents.period)
    strides = np.diff(way)

    _, records, _ = from_mlagents("mlagents.trainers.demo_loader").load_demonstration(
        str(shared / "unity" / f"{demo}.demo")
    )
    rays = game.agents.rays[0]
    frames = np.array([each.agent_info.observations[sensor].float_data.data for each in records])
    middle = frames[:, -rays.sensor.shape[0] :][:, : len(rays.tags) + 2]
    actions = [each.action_info.vector_actions_deprecated[0] for each in records]
    is_fixed = middle[:, [tag != "block" for tag in rays.tags] + [False, False]].any(axis=1) & (middle[:, -1] > 0.05)
    steps = np.diff(middle[:, -1]) * length * [-1 if action == 1 else 1 for action in actions[1:]]
    errors = [
        steps[t - 1] / np.interp(steps[t - 2], strides[:-1], strides[1:]) - 1
        for t in range(3, len(records))
        if set(actions[t - 2 : t + 1]) in ({1}, {2})
        and is_fixed[t - 2 : t + 1].all()
        and strides[0] < steps[t - 2] < strides[-1]
    ]
    print(f"{scene}: {len(errors)} strides, median error {np.median(errors):.3f}")
    assert len(errors) >= 10
    assert abs(np.median(errors)) < 0.015


def test_unitys_soccer_model_beats_a_random_team(shared):
    report = evaluate(shared / "unity" / "games" / "SoccerTwos.onnx", "mock:SoccerTwos", 64, opponent="random")
    assert report.wins >= 0.85 * (report.wins + report.losses) > 40
