"""A quick part of the verdict's test bed, and single runs whose right verdict is plain to see."""

import contextlib
import os
import re

import numpy as np
import pytest

from benchmarks import verdicts
from tests.support.experience import spec_of
from unity_bridge.diagnosis import advice
from unity_bridge.diagnosis.curve import NAMES
from unity_bridge.diagnosis.curve_checks import check_summaries
from unity_bridge.diagnosis.diagnoser import Diagnoser, Findings, with_next_step
from unity_bridge.diagnosis.episode_checks import check_episodes
from unity_bridge.diagnosis.episodes import Baseline, Episode, EpisodeStats
from unity_bridge.diagnosis.evidence import Evidence
from unity_bridge.diagnosis.findings import Setup, Verdict, note, note_if_flat, warning
from unity_bridge.diagnosis.record import read_record
from unity_bridge.diagnosis.stored import setup_of
from unity_bridge.diagnosis.verdict import judge
from unity_bridge.diagnosis.windows import Window
from unity_bridge.metrics import pace, schema
from unity_bridge.metrics.run_metrics import RunMetrics
from unity_bridge.metrics.sink import Histogram

SETUP = Setup(max_steps=200_000)
SKILL = np.minimum(np.arange(20) / 10, 1)
LEARNED, FLAT = Verdict("learned", ""), Verdict("never learned", "")


def test_the_test_bed():
    outcomes = [verdicts.tried(name, verdicts.made_up(name, seed)) for name in verdicts.STORIES for seed in range(4)]
    _, wrong, undecided, warned, missed = zip(*outcomes, strict=True)
    assert np.mean(wrong) <= 0.02 and np.mean(undecided) <= 0.1 and np.mean(missed) <= 0.02 and not any(warned)


def window(number, rewards=(), length=100, endings=None, statistics=None, **more):
    """Return the summary of 10,000 steps. `endings` has the shares of Max Step, of gains and of losses."""
    scalars, rewards = {getattr(schema, name): x for name, x in more.items()} | (statistics or {}), np.array(rewards)
    if len(rewards):
        scalars |= {schema.ROLLOUT_EPISODE_REWARD: rewards.mean(), schema.ROLLOUT_EPISODE_LENGTH: length}
        scalars |= dict(zip(schema.REWARD_PERCENTILES.values(), np.percentile(rewards, [10, 50, 90]), strict=True))
    if endings is not None:
        max_step, gain, loss = len(rewards) * np.array(endings)
        scalars |= {schema.DIAG_TRUNCATED_COUNT: max_step, schema.DIAG_TERMINATED_COUNT: len(rewards) - max_step}
        scalars |= {schema.DIAG_GAIN_COUNT: gain, schema.DIAG_LOSS_COUNT: loss}
    histogram = Histogram.of(rewards) if len(rewards) else None
    return Window.of(10_000 * (number + 1), scalars, histogram, {name: name for name in statistics or ()})


def diagnosed(windows, setup=SETUP, **more):
    verdict = judge(windows, more.pop("baseline", None), setup, **more)
    findings = Findings("B").add(check_summaries(windows, verdict, setup), verdict)
    return verdict.kind, {each.code: each.level for each in findings}


def quest(number, goal, fall, **more):
    counts = np.round(100 * np.array([1 - goal - fall, goal, fall])).astype(int)
    return window(number, np.repeat([0.0, 1, -1], counts), 30 + 1.7 * counts[0], counts / counts.sum(), **more)


@pytest.mark.parametrize("wild", [1e4, -1e4])
@pytest.mark.parametrize("at", [0, 9, 19])
@pytest.mark.parametrize(("gain", "kind"), [(3, "learned"), (0, "never learned")])
def test_one_wild_episode_changes_no_verdict(wild, at, gain, kind):
    noise = np.random.default_rng(0).normal(size=(21, 100))
    noise[at, 0] = noise[20, 0] = wild
    windows = [window(n, gain * skill + noise[n]) for n, skill in enumerate(SKILL)]
    assert judge(windows, None, SETUP).kind == judge(windows, Baseline.of(noise[20]), SETUP).kind == kind


@pytest.mark.parametrize("wild", [1e4, -1e4])
def test_one_wild_episode_moves_neither_the_stored_start_nor_the_printed_one(wild):
    noise = np.random.default_rng(0).normal(size=(21, 200))
    usual = Baseline.of(noise[20])
    noise[0, 0] = noise[20, 0] = wild
    baseline = Baseline.of(noise[20])
    assert baseline[:2] == pytest.approx(usual[:2], abs=0.1)
    verdict = judge([window(n, 3 * skill + noise[n]) for n, skill in enumerate(SKILL)], baseline, SETUP)
    assert float(re.search(r"went from (\S+) to", verdict.reason)[1]) == pytest.approx(usual.mean, abs=0.1)


def test_standing_still_is_a_warning_only_if_a_goal_was_given_up_and_the_run_has_had_time():
    def run(luck):
        return [quest(n, luck * (1 - skill), 0.8 * (1 - skill)) for n, skill in enumerate(SKILL)]

    assert diagnosed(run(0.1)) == ("only survives", {"only-survives": "warning"})
    assert diagnosed(run(0)) == ("only survives", {"only-survives": "note", "no-positive-reward": "note"})
    assert diagnosed(run(0.1), Setup(max_steps=10**7)) == ("only survives", {})
    assert diagnosed(run(0.1), played=[1.0] * 20)[0] == "learned"


def test_a_model_that_only_stands_still_is_not_called_learned():
    falling = [quest(n, 0, 1) for n in range(20)]
    assert diagnosed(falling) == ("never learned", {"same-reward": "warning"})
    assert diagnosed(falling, played=[0.0] * 20)[0] == "unclear"


def test_a_run_whose_episodes_stop_ending():
    def run(**pay):
        return [window(n, np.arange(100.0) + 50 * n, **pay) if n < 2 else window(n, **pay) for n in range(20)]

    assert diagnosed(run()) == ("unclear", {"endless-episodes": "warning"})
    assert diagnosed(run(ROLLOUT_REWARD_PER_STEP=0)) == ("only survives", {"endless-episodes": "warning"})
    assert diagnosed(run(ROLLOUT_REWARD_PER_STEP=0.1)) == ("learned", {"endless-episodes": "note"})


@pytest.mark.parametrize(("longest", "codes"), [(800, []), (6000, ["endless-episodes"])])
def test_an_agent_that_survives_is_told_of_max_step_only_once_a_usual_one_would_have_come(tmp_path, longest, codes):
    with contextlib.closing(RunMetrics(tmp_path, "run")) as metrics:
        metrics.open("B", "bridge_auto", {})
        diagnoser = Diagnoser("B", SETUP, 0, metrics)
        diagnoser.evidence = Evidence(spec_of(), None, SETUP.max_steps, acts_at_random=False)
        diagnoser.evidence.episodes.longest = longest
        for n in range(20):
            each = window(n, np.arange(100.0 * (n < 2)) + 50 * n, ROLLOUT_REWARD_PER_STEP=0.1)
            diagnoser.add_window(each.step, each.scalars)
    assert [each.code for each in read_record(tmp_path / "B").findings] == codes


@pytest.mark.parametrize(
    ("goal", "name", "expected"),
    [
        (0.3 * (1 - SKILL), "Reward/LapFinished", ("misses the goal", {"reward-takeover": "warning"})),
        (0.3 * (1 - SKILL), "Reward/Coins", ("learned", {"reward-takeover": "note"})),
        (0.3 + 0 * SKILL, "Reward/Goal", ("learned", {"reward-takeover": "note"})),
        (0.3 + 0.6 * SKILL, "Reward/Goal", ("learned", {})),
        (0.3 * (1 - SKILL), "Score/Goal", ("learned", {})),
    ],
)
def test_a_part_of_the_reward_that_takes_over(goal, name, expected):
    noise, parts = (
        np.linspace(-1, 1, 100),
        [{name: x, "reward/checkpoint": 9 * y} for x, y in zip(goal, SKILL, strict=True)],
    )
    assert (
        diagnosed([window(n, sum(each.values()) + noise, statistics=each) for n, each in enumerate(parts)]) == expected
    )


def test_an_agent_that_guesses_is_pointed_to_memory():
    guessing = [quest(n, 0.1 + 0.5 * skill, 0.4) for n, skill in enumerate(SKILL)]
    assert diagnosed(guessing) == ("learned", {"still-fails": "note"})
    assert diagnosed(guessing, Setup(200_000, has_memory=True)) == ("learned", {})
    assert "memory: {}" in with_next_step(FLAT, [], SETUP).reason
    assert "memory" not in with_next_step(FLAT, [], Setup(200_000, has_memory=True)).reason


def test_under_self_play_the_rating_decides_and_elo_only_without_one():
    def kind(gain=0, has_referee=False, **curves):
        rewards = np.linspace(-1, 1, 100)
        windows = [window(n, rewards + gain * SKILL[n], **{tag: x[n] for tag, x in curves.items()}) for n in range(20)]
        return diagnosed(windows, Setup(200_000, plays_itself=True, has_referee=has_referee))

    rises, sinks, high = 1200 + 500 * SKILL, 1200 - 500 * SKILL, np.full(20, 250)
    assert kind(DIAG_ELO=rises, DIAG_RATING=0 * SKILL) == ("never learned", {})
    assert kind(5, DIAG_ELO=rises, DIAG_RATING=high, DIAG_UNTRAINED_RATING=high) == ("never learned", {})
    assert kind(DIAG_ELO=sinks, DIAG_RATING=500 * SKILL) == ("learned", {})
    assert kind(5, DIAG_ELO=sinks) == ("learned", {"meaningless-elo": "note"})
    assert kind(DIAG_ELO=sinks) == kind(DIAG_ELO=1200 + 0 * SKILL) == ("unclear", {"meaningless-elo": "note"})
    # A bridge trainer's Elo waits for games that show what a side is worth, and its first rating may come later.
    assert kind(has_referee=True, DIAG_ELO=1200 + 0 * SKILL) == ("unclear", {})


def test_a_lesson_that_never_pays_is_no_collapse():
    pay = [1.0, 0.5, *[0.0] * 18]
    windows = [
        window(n, np.full(100, x), statistics={"train/lesson/level": 1}, DIAG_OLD_LESSON_COUNT=100 * x)
        for n, x in enumerate(pay)
    ]
    assert diagnosed(windows, baseline=Baseline.of([1.0] * 50)) == ("never learned", {"no-reward": "note"})


def test_a_goal_that_is_not_met_yet_is_only_a_note_early_in_a_long_run():
    unpaid, long = [window(n, np.zeros(100)) for n in range(7)], Setup(max_steps=10**7)
    assert diagnosed(unpaid[:1])[1] == diagnosed(unpaid, long)[1] == {"no-reward": "warning"}
    assert diagnosed(unpaid[:2], long)[1] == {"no-reward": "note"}


@pytest.mark.parametrize(("gamma", "is_late"), [(0.9, True), (0.99, False)])
def test_a_reward_that_comes_too_late_for_gamma(gamma, is_late):
    episodes = EpisodeStats()
    episodes.has_reward = episodes.has_positive_reward = True
    episodes.first = [Episode(60 + n, n % 2, n % 2, True) for n in range(80)]
    signs = check_episodes(episodes, Setup(200_000, gamma=gamma), is_fresh=True)
    assert [each.code for each in signs] == ["late-reward"] * is_late


def test_a_finding_is_told_once_and_withdrawn_when_the_run_outgrows_it():
    findings, signs = (
        Findings("B"),
        [note("collapse", ""), note_if_flat("late-reward", ""), note("ignored-actions", "")],
    )
    assert len(findings.add(signs, FLAT)) == len(findings.standing) == 3
    assert not findings.add(signs[1:2], LEARNED)
    assert [each.code for each in findings.standing] == ["ignored-actions"]
    assert [x.code for x in Findings("B").add([signs[1], warning("no-reward", "")], FLAT)] == ["no-reward"]


@pytest.mark.parametrize(
    ("trainer", "keys", "named"),
    [
        ("ppo", {}, {"learning_rate", "beta", "num_epoch", "batch_size"}),
        ("sac", {}, {"learning_rate", "init_entcoef", "steps_per_update", "batch_size"}),
        ("bridge_ddpg", {"learning_rate": 1, "noise_std": 1}, {"learning_rate", "noise_std"}),
        ("bridge_auto", {"learning_rate": 1, "beta": 1, "steps_per_update": 1}, set()),
    ],
)
def test_advice_names_only_the_trainers_own_keys(trainer, keys, named):
    setup = setup_of({"trainer_type": trainer, "hyperparameters": keys}, is_warm=False)
    kinds = (advice.steadier, advice.smaller_updates, advice.more_exploration, advice.longer_horizon)
    text = "".join(each(setup) for each in kinds) + advice.quicker_updates(setup, would_use_gpu=False)
    every = (
        "learning_rate",
        "beta",
        "num_epoch",
        "batch_size",
        "init_entcoef",
        "steps_per_update",
        "noise_std",
        "cuda",
    )
    assert {key for key in every if key in text} == named


@pytest.mark.parametrize(("updating", "is_bottleneck"), [(39, False), (70, True)])
def test_a_bottleneck_takes_most_of_the_time(monkeypatch, updating, is_bottleneck):
    clock, spent = [0.0], {pace.UPDATING: 0.0, pace.WAITING: 0.0}
    monkeypatch.setattr(pace.time, "perf_counter", lambda: clock[0])
    measured = pace.Pace(0, lambda: spent)
    clock[0], spent[pace.UPDATING], spent[pace.WAITING] = 100.0, updating, 30
    measured.end_window(1000)
    line = measured.closing_line(True, "Overhead.", " Do less.")
    assert line.endswith("is the bottleneck. Do less." if is_bottleneck else "39% updating.")


def test_any_summaries_get_a_verdict():
    """Tags come and go, and values are 0, equal, tiny or huge, as in runs that were killed, resumed or edited."""
    random = np.random.default_rng(0)
    tags = [*NAMES, schema.ROLLOUT_GROUP_REWARD, "train/lesson/a", "Reward/Goal", "Reward/Other"]
    counts = [schema.ROLLOUT_EPISODE_LENGTH, schema.DIAG_GAIN_COUNT, schema.DIAG_TRUNCATED_COUNT]
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 150))):
        used, windows = [tag for tag in (*tags, *counts) if random.random() < 0.5], []
        values = random.choice([0, 1, -1, 1e-30, 3e38, -3e38, 100], random.integers(1, 5))
        for step in np.cumsum(random.choice([1, 10_000], random.integers(1, 14))) - 1:
            scalars = {tag: random.choice(values) for tag in used if random.random() < 0.8}
            scalars |= {tag: abs(scalars[tag]) for tag in counts if tag in scalars}
            histogram = Histogram.of(random.choice(values, random.integers(1, 40))) if random.random() < 0.7 else None
            windows.append(Window.of(step, scalars, histogram, {x: x for x in tags[-2:]}, random.random() < 0.2))
        setup = Setup(random.choice([0, 50_000]), is_warm=random.random() < 0.2, plays_itself=random.random() < 0.2)
        verdict = judge(windows, Baseline.of(values) if random.random() < 0.5 else None, setup, values.tolist())
        assert not re.search(r"\b(nan|inf)\b", f"{verdict} {list(check_summaries(windows, verdict, setup))}")
