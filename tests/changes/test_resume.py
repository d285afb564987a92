"""A resumed run notices that its scene has changed, and never says so of one that has not."""

import numpy as np
import pytest
import torch

from tests.changes import cues
from tests.support.experience import irregular_experience, spec_of
from tests.support.running import make_run, started
from unity_bridge.diagnosis.record import read_record
from unity_bridge.running.scene_watch import SceneWatch


def findings(result):
    return [each.message for each in read_record(result.folder / "Cues").findings if each.code == "scene-changed"]


@pytest.mark.parametrize(
    ("scene", "difference"),
    [
        ({"sign": -1}, "and now scores -"),
        ({"units": 100}, "the values at 0 were from -0.8 to 0.8, and are now from -"),
        ({"units": 0.001}, "the values at 0 were from -0.8 to 0.8, and are now from -0.000"),
        ({"pay": 10}, "a decision's reward was from"),
        ({"pay": 0.1}, "a decision's reward was from"),
    ],
)
def test_a_change_is_reported_and_learned_and_the_old_model_is_kept(tmp_path, learned, caplog, scene, difference):
    folder = cues.copied(learned, tmp_path)
    result = cues.train(tmp_path, cues.STEPS + (6000 if "sign" in scene else 2400), scene, resume=True)
    (message,) = findings(result)
    assert difference in message
    assert (folder / "Cues" / "Cues-before-change-1.onnx").read_bytes() == (learned / "Cues-best.onnx").read_bytes()
    assert cues.score(folder / "Cues.onnx", **scene | {"pay": 1}) > 0.8 * cues.score(learned / "Cues.onnx")
    assert "Lower learning_rate" not in caplog.text


def test_noisy_rewards_are_no_change(tmp_path, caplog):
    for seed, steps in enumerate(range(2400, 6000, 800)):
        result = cues.train(tmp_path, steps, {"noise": 3}, resume=seed > 0, seed=seed)
    assert not findings(result)
    assert "seems to have changed" not in caplog.text


def test_an_actor_that_collapsed_in_its_last_update_is_no_change(tmp_path, learned, caplog):
    path = cues.copied(learned, tmp_path) / "Cues" / "checkpoint.pt"
    content = torch.load(path, weights_only=True)
    content["agent"]["actor.head.mean.weight"].neg_()
    torch.save(content, path)
    result = cues.train(tmp_path, cues.STEPS + 3000, resume=True)
    assert "the scene has not changed" in caplog.text
    assert not findings(result)


@pytest.mark.parametrize(("lessons", "is_found"), [([0, 0, 0], True), ([0, 1, 1], False), ([0, 0, 1], False)])
def test_a_new_lesson_is_no_change(tmp_path, lessons, is_found):
    """The lessons are those before the checkpoint, at the resume, and just after it."""
    lesson = {"level": lessons[0]}
    run = make_run(tmp_path, cues.PPO | {"network_settings": {"hidden_units": 2}}, lessons=lambda: lesson)
    learner = started(spec_of(), run).learner
    data, watch = irregular_experience(learner.agent, ticks=300), SceneWatch(learner, run, None)
    for _ in range(4):
        watch.add(data)
    stored, lesson["level"] = watch.state_dict(), lessons[1]
    watch, lesson["level"] = SceneWatch(learner, run, stored), lessons[2]
    richer = data._replace(reward=100 * data.reward, policy_version=data.policy_version + 1)
    assert any(watch.add(richer) for _ in range(2)) == is_found
    run.metrics.close()


def test_stale_replay_is_dropped(tmp_path):
    settings = {"trainer_type": "bridge_auto", "summary_freq": 200}
    own = {"steps_per_update": 200, "critic_units": 8, "batch_size": 8}
    settings["overrides"] = {"hyperparameters": own, "network_settings": {"hidden_units": 8}}
    cues.train(tmp_path, 2400, settings=settings)
    result = cues.train(tmp_path, 3600, {"pay": 10}, settings, resume=True)
    assert findings(result)
    with np.load(result.folder / "Cues" / "replay.npz") as replay:
        assert 0 < len(replay["reward"]) < 1500
