"""Judges from a run's learning curve whether it has learned."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from unity_bridge.diagnosis.episodes import Baseline
from unity_bridge.diagnosis.findings import Setup
from unity_bridge.metrics import schema, tags

Kind = Literal["learned", "still rising", "collapsed", "never learned", "too early to tell", "wrong images"]
PARTS, LATELY = 10, 0.4
SURE, LIKELY = 3.0, 2.0  # A difference must exceed this many standard errors.
# A gain must also exceed this share of the untrained episodes' deviation, because over very many episodes any drift is
# significant.
LEAST_GAIN = 0.15
ELO_ERROR = 12.0
FEWEST_STEPS = 2000
# A flat reward means "never learned" only after this share of max_steps, kept between these numbers of steps.
PATIENCE, LEAST_PATIENCE, MOST_PATIENCE = 0.3, 20_000, 500_000
MIXED_LESSONS = "mixed_lessons"  # A live run sets this in a window that has episodes of an earlier lesson.
_LESSONS = tags.member(schema.TRAIN_LESSON, "")


class Window(NamedTuple):
    """Holds one summary: the step at which it was written, and its values by tag."""

    step: int
    scalars: Mapping[str, float]


class Verdict(NamedTuple):
    """Says whether a run has learned, with a reason for the user to read."""

    kind: Kind
    reason: str

    @property
    def has_learned(self) -> bool:
        """True if the reward has risen and the model can be expected to play as it trained."""
        return self.kind in ("learned", "still rising")

    def __str__(self) -> str:
        return f"{self.kind}. {self.reason}"


class _Level(NamedTuple):
    mean: float
    error: float
    step: int = 0

    def exceeds(self, other: "_Level", errors: float = SURE, by: float = 0.0) -> bool:
        rounding = 1e-4 * max(abs(self.mean), abs(other.mean))
        return self.mean - other.mean > max(errors * math.hypot(self.error, other.error), by, rounding)


class _Curve:
    """Holds the best measure of skill that the summaries have: Elo, else episode reward, else reward per step."""

    def __init__(self, windows: Sequence[Window]) -> None:
        measures = {
            schema.DIAG_ELO: "Elo",
            schema.ROLLOUT_EPISODE_REWARD: "mean reward",
            schema.ROLLOUT_REWARD_PER_STEP: "reward per step",
        }
        self.tag = next((tag for tag in measures if any(tag in each.scalars for each in windows)), None)
        self.name, self.is_by_episode = measures.get(self.tag or "", ""), self.tag == schema.ROLLOUT_EPISODE_REWARD
        points = [each for each in windows if self.tag in each.scalars]

        def column(tag: str | None, default: float) -> np.ndarray:
            return np.array([each.scalars.get(tag or "", default) for each in points], float)

        self.steps, self.values = np.array([each.step for each in points]), column(self.tag, 0)
        self.stages = np.array(
            [sum(x for tag, x in each.scalars.items() if tag.startswith(_LESSONS)) for each in points]
        )
        # Episodes of the previous lesson end in a lesson's first window, and long ones in later windows too.
        self.is_mixed = (np.diff(self.stages, prepend=0) != 0) | (column(MIXED_LESSONS, 0) != 0)
        shared = column(schema.ROLLOUT_GROUP_REWARD, 0) * self.is_by_episode
        self.values += shared
        self.weights = column(schema.ROLLOUT_EPISODES, 1) if self.is_by_episode else np.diff(self.steps, prepend=-1)
        # Where the episodes' spread is unknown, the error is estimated from the curve's roughness.
        bends = np.abs(np.diff(self.values, 2))
        self.errors = np.full(len(points), 0.6 * np.median(bends) if len(bends) else 0.0)
        if self.is_by_episode and not shared.any():
            spread = column(schema.ROLLOUT_REWARD_STD, math.nan) / np.sqrt(self.weights)
            self.errors = np.where(np.isnan(spread) | (self.weights < 5), np.fmax(self.errors, spread), spread)

    def level(self, chosen: np.ndarray | list[int]) -> _Level:
        """Return the weighted mean of the chosen summaries, with its standard error."""
        shares = self.weights[chosen] / self.weights[chosen].sum()
        error = ELO_ERROR if self.tag == schema.DIAG_ELO else float(np.linalg.norm(shares * self.errors[chosen]))
        return _Level(float(shares @ self.values[chosen]), error, int(self.steps[chosen][-1]))

    def tenths(self, only_last_lesson: bool = False) -> list[_Level]:
        """Return the mean of each tenth of the run.

        Tenths are counted from the end, so that a short last window joins the one before it.
        """
        part = (self.steps[-1] - self.steps) * PARTS // max(self.steps[-1], 1)
        counts = (self.stages == self.stages[-1]) | (not only_last_lesson)
        if only_last_lesson:
            counts[:-1] &= ~self.is_mixed[:-1]
        return [self.level((part == each) & counts) for each in np.unique(part[counts])[::-1]]


def judge(
    windows: Sequence[Window], baseline: Baseline | None, setup: Setup, played: Sequence[float] | None = None
) -> Verdict:
    """Return the verdict on a run, from its summaries and the untrained policy's reward.

    `played` has the test episodes' rewards of the model to ship. That model may do well although exploration keeps the
    training reward low.
    """
    verdict = _judge_curves(windows, baseline, setup, played)
    if verdict.has_learned and setup.image_faults:
        return Verdict(
            "wrong images",
            f"Its reward rose, but in Unity its model will get other images than it trained on: {setup.image_faults}. "
            "Train it with a bridge trainer, under a new --run-id.",
        )
    return verdict


def _judge_curves(
    windows: Sequence[Window], baseline: Baseline | None, setup: Setup, played: Sequence[float] | None
) -> Verdict:
    curve = _Curve(windows)
    baseline = baseline if curve.is_by_episode else None
    if curve.tag is None:
        return Verdict("too early to tell", "No episode has ended.")
    if windows[-1].scalars.get(schema.TRAIN_UPDATES) == 0:
        return Verdict("too early to tell", "It has not made its first update.")
    if curve.is_by_episode and (verdict := _long_survival(windows)):
        return verdict
    start, least = curve.level([0]), 0.0
    if baseline is not None:
        start = _Level(baseline.mean, baseline.deviation / math.sqrt(baseline.episodes))
        least = LEAST_GAIN * baseline.deviation
    recent = curve.tenths(only_last_lesson=True)
    last, peak, best = recent[-1], max(recent), max(curve.tenths())
    if setup.is_warm and start.exceeds(last, by=0.5 * abs(start.mean)) and curve.stages[0] == curve.stages[-1]:
        peak, start = start, _Level(last.mean, 0.0)
    elif not best.exceeds(start, by=least):
        if played and len(played) > 1 and baseline is not None:
            model = _Level(float(np.mean(played)), float(np.std(played)) / math.sqrt(len(played)))
            if model.exceeds(start, by=least):
                return Verdict("learned", f"Its model scores {model.mean:.4g}, against {start.mean:.4g} at the start.")
        return _without_gain(curve, start, last, setup, windows[-1].step)
    if peak.exceeds(last, by=0.5 * max(peak.mean - start.mean, 0)) and peak.exceeds(start):
        return Verdict(
            "collapsed",
            f"Its {curve.name} was {peak.mean:.4g} at step {peak.step:,}, and fell to {last.mean:.4g}. Do not ship "
            f"the last model. Lower learning_rate{'' if setup.normalizes else ', and set normalize: true'}.",
        )
    if curve.stages[-1] and not (last.exceeds(start) or last.exceeds(recent[0])):
        flat = f"its {curve.name} is {last.mean:.4g}, and has not risen"
        return Verdict("too early to tell", f"It has moved on from its first lesson. In the present one {flat}.")
    rise = f"Its {curve.name} went from {start.mean:.4g} to {last.mean:.4g}"
    if len(recent) > 1 and last == peak and last.exceeds(recent[-2], LIKELY, by=0.02 * (best.mean - start.mean)):
        return Verdict("still rising", f"{rise}, and had not levelled off. For more, raise max_steps and --resume.")
    return Verdict("learned", f"{rise}.")


def _long_survival(windows: Sequence[Window]) -> Verdict | None:
    """Return "still rising" if the agent now survives so long that most episodes have not ended.

    Only its failures are then on the curve, which would look flat.
    """

    def decisions_that_ended(window: Window) -> float:
        return window.scalars.get(schema.ROLLOUT_EPISODES, 0) * window.scalars.get(schema.ROLLOUT_EPISODE_LENGTH, 0)

    first = next((each for each in windows if decisions_that_ended(each)), None)
    before = [each for each in windows if each.step <= (1 - LATELY) * windows[-1].step]
    if first is None or not before:
        return None
    late, steps = windows[len(before) :], windows[-1].step - before[-1].step
    is_rewarded = all(each.scalars.get(schema.ROLLOUT_REWARD_PER_STEP, 0) > 0 for each in late)
    if not is_rewarded or steps < 3 * max(decisions_that_ended(first), sum(map(decisions_that_ended, late))):
        return None
    return Verdict(
        "still rising",
        f"Its first episodes lasted {first.scalars[schema.ROLLOUT_EPISODE_LENGTH]:.0f} decisions. Now most last so "
        "long that they have not ended, and are not yet in its mean reward.",
    )


def _without_gain(curve: _Curve, start: _Level, last: _Level, setup: Setup, step: int) -> Verdict:
    flat = f"Its {curve.name} was {start.mean:.4g} {'at first' if start.step else 'untrained'}, and is {last.mean:.4g}"
    if setup.is_warm:
        return Verdict("too early to tell", f"It began with a trained model, and has not beaten it: {last.mean:.4g}.")
    if setup.has_other_teacher and not curve.values.any():
        return Verdict("too early to tell", "The scene has given no reward to judge it by. Watch it play.")
    patience = min(max(PATIENCE * setup.max_steps, LEAST_PATIENCE), MOST_PATIENCE, setup.max_steps or math.inf)
    # A first summary that covers much of the run may hide all that was learned.
    if step < max(patience, FEWEST_STEPS) or (start.step > 0.25 * step and curve.values.any()):
        return Verdict("too early to tell", f"{flat}. That is too few steps or summaries to judge by.")
    return Verdict("never learned", f"{flat} after {step:,} steps.")
