"""The verdict, and the checks that need only summaries."""

import numpy as np
import pytest

from unity_bridge.diagnosis.curve_checks import check_curves, check_scene_by_statistics
from unity_bridge.diagnosis.episodes import Baseline
from unity_bridge.diagnosis.findings import Setup
from unity_bridge.diagnosis.stored import setup_of
from unity_bridge.diagnosis.verdict import judge
from unity_bridge.diagnosis.windows import Window
from unity_bridge.metrics import schema

SETUP = Setup(max_steps=200_000)
UNTRAINED = Baseline(0.0, 1.0, 100)
RISE = np.minimum(np.arange(20), 10.0)


def windows(rewards, spread=1.0, **columns):
    tags = {getattr(schema, name, None) or getattr(schema.PPO, name): values for name, values in columns.items()}
    tags |= {schema.ROLLOUT_EPISODE_REWARD: rewards, schema.ROLLOUT_EPISODES: 100, schema.ROLLOUT_REWARD_STD: spread}
    full = {tag: np.broadcast_to(values, len(rewards)) for tag, values in tags.items()}
    return [Window(10_000 * (i + 1), {tag: float(x[i]) for tag, x in full.items()}) for i in range(len(rewards))]


@pytest.mark.parametrize("baseline", [UNTRAINED, None])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-3, 0), (100, -5000)])
@pytest.mark.parametrize(
    ("rewards", "kind"),
    [
        (RISE, "learned"),
        (np.arange(20.0), "still rising"),
        (np.r_[RISE[:15], [2] * 5], "collapsed"),
        (np.r_[RISE[:10], 1, 1, RISE[12:]], "learned"),
        (np.zeros(20), "never learned"),
        (-RISE, "never learned"),
    ],
)
def test_the_verdict_whatever_the_rewards_unit(rewards, kind, scale, shift, baseline):
    baseline = baseline and Baseline(shift, scale, baseline.episodes)
    assert judge(windows(rewards * scale + shift, scale), baseline, SETUP).kind == kind


def test_noise_is_seldom_taken_for_learning_or_for_a_collapse():
    random = np.random.default_rng(0)
    flat = [judge(windows(random.normal(0, 0.1, 20)), UNTRAINED, SETUP).kind for _ in range(200)]
    risen = [judge(windows(RISE + random.normal(0, 0.1, 20)), UNTRAINED, SETUP).kind for _ in range(200)]
    assert flat.count("never learned") >= 195 and set(flat) <= {"never learned", "unclear"}
    assert risen.count("learned") >= 190 and "collapsed" not in risen


def test_what_a_flat_or_falling_curve_need_not_mean():
    harder = windows(np.r_[RISE[:15], [2] * 5])
    for each in harder[15:]:
        each.scalars["train/lesson/height"] = 1
    assert judge(harder, UNTRAINED, SETUP).kind == "learned"
    assert judge(windows(np.zeros(20), DIAG_ELO=1200 + 20 * RISE), UNTRAINED, SETUP).kind == "learned"
    assert judge(windows(np.zeros(20), 0, ROLLOUT_GROUP_REWARD=RISE), None, SETUP).kind == "learned"
    assert judge(windows(np.zeros(20)), UNTRAINED, SETUP, played=[5, 6, 5, 4]).kind == "learned"
    assert judge(windows([9.0, 9.0]), None, SETUP).kind == "too early to tell"
    assert judge(windows(np.zeros(20)), UNTRAINED, Setup(10**7)).kind == "too early to tell"
    warm, trained = Setup(200_000, is_warm=True), Baseline(9.0, 1.0, 100)
    assert judge(windows(np.full(20, 9.0)), trained, warm).kind == "too early to tell"
    assert judge(windows(9 - 0.8 * RISE), trained, warm).kind == "collapsed"


def test_episodes_that_are_too_good_to_have_ended_count():
    def kind(lengths, pay):
        return judge(
            windows(np.zeros(20), ROLLOUT_EPISODE_LENGTH=lengths, ROLLOUT_REWARD_PER_STEP=pay), None, SETUP
        ).kind

    few_ended = np.r_[[100] * 5, [10] * 15]  # a hundred episodes in each window of 10,000 decisions
    assert kind(few_ended, 0.1) == "still rising"
    assert kind(few_ended, -0.1) == kind(100, 0.1) == "never learned"


@pytest.mark.parametrize("normalizes", [False, True])
def test_a_collapse_advises_normalising_only_where_it_is_off(normalizes):
    verdict = judge(
        windows(np.r_[RISE[:15], [2] * 5]), UNTRAINED, setup_of({"network_settings": {"normalize": normalizes}}, False)
    )
    assert ("set normalize: true" in str(verdict)) != normalizes


def test_a_scene_without_endings_is_judged_by_its_reward_per_step():
    steps = [Window(1000 * (i + 1), {schema.ROLLOUT_REWARD_PER_STEP: x}) for i, x in enumerate(RISE)]
    assert str(judge(steps, None, SETUP)) == "learned. Its reward per step went from 0 to 10."


@pytest.mark.parametrize(
    ("summaries", "code"),
    [
        (windows(RISE, APPROX_KL=0.2, EXPLAINED_VARIANCE=0.9), None),
        (windows(np.r_[RISE[:15], [2] * 5]), "collapse"),
        (windows(np.zeros(20), APPROX_KL=0.2), "large-updates"),
        (windows(np.zeros(20), POLICY_ENTROPY=1 - RISE / 10), "entropy-collapse"),
        (windows(np.zeros(20), EXPLAINED_VARIANCE=0.02), "blind-critic"),
        (windows(RISE - 12, ROLLOUT_EPISODE_LENGTH=100 - 9 * RISE), "quitting-pays"),
        (windows(RISE, EVAL_EPISODE_REWARD=RISE / 4), "evaluation-gap"),
    ],
)
def test_hints_from_the_curves(summaries, code):
    signs = list(check_curves(summaries, judge(summaries, UNTRAINED, SETUP), SETUP))
    assert [(each.code, each.level) for each in signs] == [(code, "note")] * bool(code)


@pytest.mark.parametrize(
    ("summaries", "setup", "codes"),
    [
        (windows(np.zeros(2), 0), SETUP, ["no-reward"]),
        (windows(np.zeros(2), 0), Setup(200_000, has_other_teacher=True), []),
        (windows(np.zeros(2), 0, ROLLOUT_GROUP_REWARD=1), SETUP, []),
        (windows(np.zeros(2), 1), SETUP, []),
        (windows(np.full(2, -1.0), 0, ROLLOUT_EPISODE_LENGTH=200), SETUP, ["same-reward"]),
        ([Window(100_000, {})], SETUP, ["endless-episodes"]),
        ([Window(50_000, {})], SETUP, []),
    ],
)
def test_what_a_stock_trainers_statistics_show(summaries, setup, codes):
    assert [each.code for each in check_scene_by_statistics(summaries, setup)] == codes


@pytest.mark.parametrize(("risk", "kind"), [("neutral", "collapsed"), ("cvar", "unclear")])
def test_an_agent_that_avoids_risk_may_give_up_reward(risk, kind):
    setup = setup_of({"trainer_type": "bridge_dsac", "hyperparameters": {"risk": risk}}, False)
    assert judge(windows(np.r_[RISE[:15], [2] * 5]), UNTRAINED, setup).kind == kind
