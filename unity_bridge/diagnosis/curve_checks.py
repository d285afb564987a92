"""Checks a run's summaries, whichever trainer wrote them."""

from collections.abc import Iterator, Sequence

import numpy as np

from unity_bridge.diagnosis import advice, episode_checks
from unity_bridge.diagnosis.findings import Setup, Sign, Verdict, note, note_if_flat
from unity_bridge.diagnosis.outcome_checks import check_outcomes
from unity_bridge.diagnosis.windows import Endings, Rewards, Window, present_lesson, series
from unity_bridge.metrics import schema

LASTING = 3  # A sign must hold for this many summaries in a row.
FEWEST_ROLLOUTS = 20


def check_scene_by_statistics(windows: Sequence[Window], setup: Setup) -> Iterator[Sign]:
    """Look for mistakes in rewards and episode endings from summaries alone, as a stock trainer gives no more."""
    step, rewards = windows[-1].step, series(windows, schema.ROLLOUT_EPISODE_REWARD)
    if not len(rewards):
        if step >= min(max(setup.max_steps / 2, 20_000), episode_checks.PATIENT_STEPS) and not setup.is_warm:
            yield episode_checks.endless_episodes(f"no episode has ended in {step:,} decisions")
        return
    shared, lengths = series(windows, schema.ROLLOUT_GROUP_REWARD), series(windows, schema.ROLLOUT_EPISODE_LENGTH)
    counts, spreads = series(windows, schema.ROLLOUT_EPISODES), series(windows, schema.ROLLOUT_REWARD_STD)
    if setup.has_other_teacher or setup.plays_itself or shared.any():
        return

    def has_seen(episodes: int) -> bool:
        return counts.sum() >= episodes if len(counts) else len(rewards) >= LASTING

    size, spread = np.abs(rewards).max(), np.median(spreads) if len(spreads) else 0.0
    are_steady = np.ptp(rewards) <= 0.01 * size
    are_alike = are_steady and spread <= 0.001 * size and len(lengths) and np.ptp(lengths) <= 1
    if not size and not spread and has_seen(episode_checks.EPISODES_NO_REWARD):
        yield episode_checks.softened(episode_checks.no_reward(step), counts.sum(), step, setup)
    elif (
        are_alike
        and has_seen(episode_checks.EPISODES_ALIKE)
        and step >= episode_checks.DECISIONS_ALIKE
        and not setup.is_warm
    ):
        yield episode_checks.softened(
            episode_checks.same_reward(rewards[-1], lengths[-1], step), counts.sum(), step, setup
        )
    # Without a histogram, only means that never vary show that no episode was better.
    elif not known.above(0) if (known := Rewards.joined(windows)) else rewards.max() < 0 and are_steady:
        yield episode_checks.no_positive_reward(f"no episode has earned a positive reward in {step:,} decisions")


def check_summaries(windows: Sequence[Window], verdict: Verdict, setup: Setup) -> Iterator[Sign]:
    """Run all checks of a run that has only summaries, and no raw experience."""
    yield from check_scene_by_statistics(windows, setup)
    yield from check_curves(windows, verdict, setup)


def check_curves(windows: Sequence[Window], verdict: Verdict, setup: Setup) -> Iterator[Sign]:
    """Yield signs of trouble in learning itself, such as a collapse, too large updates or a loss of exploration."""

    def lately(tag: str) -> np.ndarray:
        values = series(windows[-LASTING:], tag)
        return values if len(values) == LASTING else np.full(1, np.nan)

    yield from check_outcomes(windows, setup, has_levelled_off=verdict.kind == "learned")
    yield from _unpaid_lesson(windows, setup)
    if verdict.kind == "collapsed":
        yield note("collapse", f"it has lost most of what it had learned. {verdict.reason}")
    if (kl := lately(schema.PPO.APPROX_KL).min()) > 0.1 and not verdict.has_learned:
        yield note(
            "large-updates",
            f"each update moves the policy far: {schema.PPO.APPROX_KL} is {kl:.2g} or more, and is usually under "
            f"0.02.{advice.smaller_updates(setup)}",
        )
    if setup.rollout_size and (rollouts := setup.max_steps // setup.rollout_size) < FEWEST_ROLLOUTS:
        yield note_if_flat(
            "few-updates",
            f"with buffer_size: {setup.rollout_size}, all of max_steps has only {rollouts} updates of the policy. "
            "Raise max_steps, or lower buffer_size.",
        )
    first = series(windows[:1], schema.POLICY_ENTROPY)
    if len(first) and first[0] > 0.3 and (entropy := lately(schema.POLICY_ENTROPY).max()) < 0.05 * first[0]:
        yield note_if_flat(
            "entropy-collapse",
            f"it has stopped exploring: its entropy fell from {first[0]:.3g} to {entropy:.3g}."
            f"{advice.more_exploration(setup)}",
        )
    rewards = series(windows, schema.ROLLOUT_EPISODE_REWARD)
    if lately(schema.PPO.EXPLAINED_VARIANCE).max() < 0.1 and lately(schema.ROLLOUT_REWARD_STD).min() > 0:
        yield note_if_flat(
            "blind-critic",
            f"its critic cannot predict the reward from the observations ({schema.PPO.EXPLAINED_VARIANCE} is under "
            f"0.1). Observe all that the reward depends on, velocities too.{advice.memory(setup)}",
        )
    if len(rewards) > LASTING:
        yield from _compared_with_start(windows, rewards[0], lately(schema.ROLLOUT_EPISODE_REWARD), setup)


def _unpaid_lesson(windows: Sequence[Window], setup: Setup) -> Iterator[Sign]:
    own = present_lesson(windows)
    tags = (schema.ROLLOUT_EPISODE_REWARD, schema.ROLLOUT_REWARD_STD, schema.ROLLOUT_GROUP_REWARD)
    has_waited = series(own, schema.ROLLOUT_EPISODES).sum() >= episode_checks.EPISODES_NO_REWARD
    if (
        windows[-1].lesson
        and has_waited
        and not setup.has_other_teacher
        and not any(series(own, x).any() for x in tags)
    ):
        yield note(
            "no-reward",
            f"every reward has been 0 in the present lesson, at least since step {own[0].step:,}. See whether "
            "AddReward is reached in it, or add an easier lesson before it.",
        )


def _compared_with_start(windows: Sequence[Window], first: float, latest: np.ndarray, setup: Setup) -> Iterator[Sign]:
    lengths, evaluated = series(windows, schema.ROLLOUT_EPISODE_LENGTH), series(windows, schema.EVAL_EPISODE_REWARD)
    has_risen = first < latest.min() and not setup.plays_itself
    endings = Endings.of(windows[-LASTING:])
    may_be_failing = endings is None or endings.gain < endings.total / 2
    if (
        has_risen
        and may_be_failing
        and latest.max() < 0
        and len(lengths)
        and lengths[-LASTING:].max() < 0.5 * lengths[0]
    ):
        yield note(
            "quitting-pays",
            f"its episodes have shrunk from {lengths[0]:.0f} decisions to {lengths[-1]:.0f}, while their reward stays "
            f"below 0 ({latest[-1]:.4g}). If those endings are failures, it has learned to quit: make failing cost "
            "more than the time penalties that it saves.",
        )
    gain = latest.min() - first
    lags = len(evaluated) >= LASTING and evaluated[-LASTING:].max() < first + gain / 2
    if has_risen and lags and gain > 0.5 * abs(first):
        yield note(
            "evaluation-gap",
            f"it earns {latest[-1]:.4g} in training, but {evaluated[-1]:.4g} with its most likely actions. It "
            "relies on chance, so ship the model that the play-off names, or leave Deterministic Inference off.",
        )
