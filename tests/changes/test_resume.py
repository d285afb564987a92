"""A resumed run notices that its scene has changed, and never says so of one that has not."""

import numpy as np
import pytest
import torch

from tests.changes import cues
from tests.support.experience import irregular_experience, random_observations, spec_of
from tests.support.running import make_run, started
from unity_bridge.diagnosis.record import read_record
from unity_bridge.diagnosis.scene_change import SceneComparison
from unity_bridge.experience.scene_profile import SceneProfile
from unity_bridge.experience.steps import Actions
from unity_bridge.experience.transitions import Groups, Transitions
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


def episodes(scores, lengths):
    """Each is paid its score at its end."""
    number = np.repeat(np.arange(len(scores)), lengths)
    step = np.arange(len(number)) - np.searchsorted(number, number)
    is_last = step == np.array(lengths)[number] - 1
    paid = np.where(is_last, np.array(scores)[number], 0)
    none, seen = np.zeros(len(number), int), random_observations(spec_of(), 1, np.random.default_rng(0))
    unused = dict.fromkeys(("obs_index", "next_obs_index", "log_prob", "reward", "policy_version", "role"), none)
    own = {"episode_id": number, "step": step, "ending": is_last.astype(np.int8), "episode_return": paid}
    return Transitions(observations=seen, action=Actions(none, none), group=Groups.none(len(number)), **unused, **own)


def has_fallen(old, new):
    stored = SceneProfile(spec_of())
    stored.add(old)
    stored.score_range, stored.longest_episode = [min(stored.score_range[0], -1), stored.score_range[1]], 1000
    return SceneComparison(spec_of(), SceneProfile.from_dict(spec_of(), stored.as_dict()), True).add(new) is not None


def test_a_model_that_still_wins_half_its_episodes_but_more_slowly_has_fallen():
    random = np.random.default_rng(0)
    new = np.r_[random.normal(4.6, 0.2, 32), [-1] * 32]
    assert has_fallen(episodes(random.normal(4.9, 0.05, 96), [1] * 96), episodes(new, [1] * 64))


def test_half_of_the_first_32_episodes_failing_is_a_fall_where_a_tenth_failed_before():
    lengths = np.where(np.arange(96) % 10, np.arange(96) % 30 + 10, 1000)
    old, new = (episodes(np.where(x < 1000, 5 - x / 1000, -1), x) for x in (lengths, np.tile([12, 1000], 16)))
    assert has_fallen(old, new.rows(new.step < 50))


@pytest.mark.parametrize(("pay_per_step", "is_found"), [(-0.001, True), (0.001, False)])
def test_episodes_need_not_end_to_show_a_fall_unless_long_ones_were_the_better(pay_per_step, is_found):
    lengths, stuck = np.arange(96) + 10, episodes([-1] * 32, [1000] * 32)
    assert has_fallen(episodes(5 + pay_per_step * lengths, lengths), stuck.rows(stuck.step < 110)) == is_found


@pytest.mark.parametrize(
    "draw",
    [
        lambda random, count: random.normal(0, 1, count),
        lambda random, count: random.standard_cauchy(count),
        lambda random, count: np.where(random.random(count) < 0.05, -1, 5),
        lambda random, count: np.where(random.random(count) < 0.5, -1, 5),
    ],
)
def test_chance_is_no_fall(draw):
    random = np.random.default_rng(0)
    for count in (16, 64) * 150:
        assert not has_fallen(*(episodes(draw(random, n), random.geometric(0.3, n)) for n in (96, count)))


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
