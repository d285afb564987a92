"""Judges from a run's summaries whether it has learned. Where they do not decide, it says so, and what would."""

import math
from collections.abc import Sequence

from unity_bridge.diagnosis import outcome_checks
from unity_bridge.diagnosis.curve import NAMES, Level
from unity_bridge.diagnosis.episodes import Baseline
from unity_bridge.diagnosis.findings import Setup, Verdict
from unity_bridge.diagnosis.trend import Trend
from unity_bridge.diagnosis.windows import Window, last_share, series
from unity_bridge.metrics import schema

_PLAY_RANDOM = "unity-bridge eval with --opponent random would tell."


def judge(
    windows: Sequence[Window], baseline: Baseline | None, setup: Setup, played: Sequence[float] | None = None
) -> Verdict:
    """Return the verdict on a run, from its summaries and the untrained policy's reward.

    `played` has the test episodes' rewards of the model to ship. That model may do well although exploration keeps the
    training reward low.
    """
    if setup.scene_changed_at:  # The first window after the change still has rewards from before it.
        windows = [each for each in windows if each.step > setup.scene_changed_at][1:]
    tag = next((tag for tag in NAMES if any(tag in each.scalars for each in windows)), None)
    if tag is None:
        return Verdict("too early to tell", "No episode has ended.")
    if windows[-1].scalars.get(schema.TRAIN_UPDATES) == 0 and tag != schema.DIAG_RATING:
        return Verdict("too early to tell", "It has not made its first update.")
    if tag == schema.DIAG_ELO:
        verdict = _by_elo(windows, baseline, setup)
    elif tag == schema.ROLLOUT_EPISODE_REWARD:
        verdict = _by_endings(windows) or _by_reward(windows, baseline, setup, played)
    else:
        verdict = Trend(windows, tag, None, setup).verdict()
    if setup.weighs_risk and verdict.kind in ("collapsed", "never learned"):
        return Verdict(
            "unclear",
            "Its mean reward has fallen or not risen, but its key risk lets it give up reward on purpose. Watch it "
            "play, or compare a run with risk: neutral.",
        )
    if verdict.has_learned and setup.image_faults:
        return Verdict(
            "wrong images",
            f"Its reward rose, but in Unity its model will get other images than it trained on: {setup.image_faults}. "
            "Train it with a bridge trainer, under a new --run-id.",
        )
    return verdict


def _by_elo(windows: Sequence[Window], baseline: Baseline | None, setup: Setup) -> Verdict:
    """Judge self-play that has no rating against fixed players. If Elo has not risen, the reward may have."""
    by_elo = Trend(windows, schema.DIAG_ELO, None, setup).verdict()
    if by_elo.has_learned:
        return by_elo._replace(reason=f"{by_elo.reason} Elo compares it only with its own earlier selves.")
    fault = outcome_checks.fault_of_elo(windows)
    if (fault or by_elo.kind != "collapsed") and len(series(windows, schema.ROLLOUT_EPISODE_REWARD)):
        by_reward = Trend(windows, schema.ROLLOUT_EPISODE_REWARD, baseline, setup).verdict()
        if by_reward.has_learned:
            of_elo = f"Elo means nothing here: it {fault}." if fault else "Its Elo has not risen with it."
            return by_reward._replace(reason=f"{by_reward.reason} {of_elo}")
    if fault:
        return Verdict("unclear", f"Elo means nothing here: it {fault}. Nor has its reward risen. {_PLAY_RANDOM}")
    return by_elo


def _by_endings(windows: Sequence[Window]) -> Verdict | None:
    """Judge a run in which most episodes no longer end. Its curve then shows only its past, or only its failures."""
    late = last_share(windows, outcome_checks.LATE_SHARE)
    pay = series(late, schema.ROLLOUT_REWARD_PER_STEP)
    is_rewarded = len(pay) == len(late) and pay.min() > 0
    if how := outcome_checks.stopped_ending(windows):
        if len(pay) < len(late):
            return Verdict(
                "unclear",
                f"Its reward is known only for episodes that end, and {how}. It may have mastered the scene, or be "
                "stuck. Watch it play, or set Max Step.",
            )
        earns = f"It earns {pay.mean():.3g} per step, and {how}."
        if is_rewarded:
            return Verdict("learned", f"{earns} If it is paid to survive, it has mastered that.")
        return Verdict("only survives", f"{earns} Unless lasting is the task, it is stuck or has learned to wait.")
    if is_rewarded and outcome_checks.ended_share(windows) < 1 / 3 and outcome_checks.could_have_ended(windows):
        return Verdict(
            "still rising",
            f"Its first episodes lasted {series(windows, schema.ROLLOUT_EPISODE_LENGTH)[0]:.0f} decisions. Now most "
            "last so long that they have not ended, and are not yet in its mean reward.",
        )
    return None


def _by_reward(
    windows: Sequence[Window], baseline: Baseline | None, setup: Setup, played: Sequence[float] | None
) -> Verdict:
    """Judge by the reward per episode, and then ask whether a rise came from doing the task."""
    trend = Trend(windows, schema.ROLLOUT_EPISODE_REWARD, baseline, setup)
    verdict = trend.verdict()
    if verdict.kind == "collapsed" or setup.plays_itself:
        return verdict
    model, idling = trend.model_if_better(played), outcome_checks.idling(windows)
    has_changed = verdict.has_learned or model or (verdict.is_decided and outcome_checks.have_grown(windows, 3))
    if idling and has_changed:
        if model and model.mean > 0 and model.exceeds(trend.last):
            return _by_model(model, trend.start)
        unless = "It has given up its goal" if idling.is_sure else "Unless lasting is the task, it idles"
        return Verdict("only survives", f"{trend.rise}, and it has learned only to last: {idling.words}. {unless}.")
    if verdict.has_learned:
        takeover = next((each for each in outcome_checks.takeovers(windows) if each.is_sure), None)
        return Verdict("misses the goal", f"{trend.rise}, but {takeover.words}.") if takeover else verdict
    return _by_model(model, trend.start) if model else verdict


def _by_model(model: Level, start: Level) -> Verdict:
    scores = f"Its model scores {model.mean:.4g}, against {start.mean:.4g} at the start"
    if model.mean <= 0 and math.sqrt(model.variance) <= 0.01 * (model.mean - start.mean):
        return Verdict("unclear", f"{scores}, and the same each time, as it would by standing still. Watch it play.")
    return Verdict("learned", f"{scores}.")
