"""Judges one learning curve: whether it has risen, is rising still, or has fallen back."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from unity_bridge.diagnosis import advice
from unity_bridge.diagnosis.curve import RATING_ERROR, SURE, Curve, Level
from unity_bridge.diagnosis.episodes import Baseline
from unity_bridge.diagnosis.findings import Setup, Verdict
from unity_bridge.diagnosis.windows import Rewards, Window, series
from unity_bridge.metrics import schema

LIKELY = 2.4  # A difference of this many standard errors, but under `SURE`, leaves the verdict open.
# A gain must also exceed this share of the untrained episodes' deviation, because over very many episodes any drift is
# significant.
LEAST_GAIN = 0.2
FEWEST_STEPS, FEWEST_EPISODES, FEWEST_MEANS = 2000, 30, 8
# A flat reward means "never learned" only after this share of max_steps, kept between these numbers of steps.
PATIENCE, LEAST_PATIENCE, MOST_PATIENCE = 0.3, 20_000, 500_000
_MORE_EPISODES = "More episodes would tell: train on, or score its model with unity-bridge eval."


class Trend:
    """Compares the end of one curve with its start and with its peak."""

    def __init__(self, windows: Sequence[Window], tag: str, baseline: Baseline | None, setup: Setup) -> None:
        untrained = _rewards(baseline.rewards) if baseline and baseline.rewards else None
        curve = self._curve = Curve(windows, tag, untrained)
        self._setup, self._step = setup, windows[-1].step
        self._has_changed = bool(curve.lessons[-1]) or curve.began_at_resume
        starts = curve.beginnings(np.flatnonzero(curve.lessons == curve.lessons[0]))
        # An untrained network may beat random play already, so its own rating is the start where there is one.
        first = series(windows, schema.DIAG_UNTRAINED_RATING)
        if tag == schema.DIAG_RATING and (len(first) or not setup.is_warm):
            starts = [Level(first[-1] if len(first) else 0.0, 0.0, starts[0].episodes, drift=RATING_ERROR / 2)]
        elif baseline and curve.is_by_episode:
            stored = Level(baseline.mean, baseline.deviation**2, baseline.episodes)
            starts.insert(0, curve.level_of(untrained) if untrained else stored)
        # The first episodes may be too few to compare with. Later ones stand in, unless they are known to be a dip.
        self._starts = [each for each in starts if starts[0].step or not starts[0].exceeds(each, 2)]
        if self._has_changed:
            self._starts += curve.beginnings(curve.present)
        self._parts = curve.tenths(curve.present)
        most = max(len(self._parts) // 2, 1)
        self._ends = [curve.level(np.concatenate(self._parts[-size:])) for size in (1, 2, 3, 5) if size <= most]
        self.last = self._ends[0]
        self._gain = self._gain_of(self._ends)
        self.start = self._gain[0] if self._gain else self._starts[0]

    @property
    def rise(self) -> str:
        """The change from start to end, as a sentence without its full stop."""
        return f"Its {self._curve.name} went from {self.start.mean:.4g} to {self.last.mean:.4g}"

    def _gain_of(self, levels: Sequence[Level], errors: float = SURE) -> tuple[Level, Level] | None:
        """Return the earliest start that one of these levels exceeds, with the first such level."""
        curve = self._curve
        # A deviation that is estimated from a curve's bends is far too large where the curve is steep.
        widest = math.inf if curve.knows_spread else np.abs(curve.values).max()
        for start in self._starts:
            least = LEAST_GAIN * min(math.sqrt(start.variance), widest) * curve.is_by_episode
            for level in levels:
                # Each further start is one more chance of a false gain, so it must show a clearer one.
                needed = errors + 0.5 * (start is not self._starts[0])
                if level.step > start.step and level.exceeds(start, needed, by=least):
                    return start, level
        return None

    def model_if_better(self, played: Sequence[float] | None) -> Level | None:
        """Return the level of a model's test episodes, if it is clearly above the start."""
        if not played or len(played) < 2:
            return None
        # The curve's limits would hide a model that plays far better than training ever did.
        scores = _rewards(played)
        model = Level.of(scores.values.clip(*scores.range_without(len(played) // 10)), scores.counts)
        is_better = self._gain_of([model._replace(step=self._step + 1)])
        return model._replace(mean=float(np.mean(played))) if is_better else None

    def verdict(self) -> Verdict:
        """Return what the curve says."""
        if verdict := self._fall():
            return verdict
        if not self._gain:
            return self._without_gain()
        if is_rising := self._is_rising():
            has_steps_left = self._step < 0.9 * self._setup.max_steps
            more = "Train on" if has_steps_left else "For more, raise max_steps and --resume"
            return Verdict("still rising", f"{self.rise}, and had not levelled off. {more}.")
        return Verdict("learned", f"{self.rise}.{' It may not have levelled off yet.' * (is_rising is None)}")

    def _fall(self) -> Verdict | None:
        """Return a verdict if the curve has lost over half of its gain within the present lesson."""
        curve, parts, last = self._curve, self._parts, self.last
        stretches = [np.concatenate(parts[at : at + size]) for size in (1, 3) for at in range(len(parts) - size)]
        peaks = sorted(map(curve.level, stretches), key=lambda each: 2 * each.error_against(last) - each.mean)
        if gain := self._gain_of(peaks[:1]):
            peak, half = peaks[0], (peaks[0].mean - gain[0].mean) / 2
        elif self._setup.is_warm and not self._has_changed:
            peak, half = self.start, abs(self.start.mean) / 2
        else:
            return None
        fell = f"Its {curve.name} was {peak.mean:.4g} at step {peak.step:,}, and"
        if not peak.exceeds(last, 1.5, by=half):
            return None
        if any(peak.exceeds(each, by=half) for each in self._ends):
            return Verdict(
                "collapsed",
                f"{fell} fell to {last.mean:.4g}. Do not ship the last model.{advice.steadier(self._setup)}",
            )
        if self._gain and not peak.exceeds(last, LIKELY):
            return None
        return Verdict("unclear", f"{fell} is {last.mean:.4g}, which may be a collapse or chance. {_MORE_EPISODES}")

    def _is_rising(self) -> bool | None:
        """Compare ever longer stretches at the end with those before them, until one shows a rise or rules it out.

        Return None if it seems to rise, but none does.
        """
        curve, parts = self._curve, self._parts
        gain = self.last.mean - self.start.mean
        for size in range(1, min(len(parts) // 2, 3) + 1):
            last, before = (curve.level(np.concatenate(each)) for each in (parts[-size:], parts[-2 * size : -size]))
            earlier = [curve.level(each) for each in parts[:-size]]
            pace = gain * (last.step - before.step) / last.step  # A steady rise would have gained this much.
            if last.exceeds(before, LIKELY + 0.4, by=0.25 * pace):
                return all(last.mean > each.mean for each in earlier) and (self._goes_on(size) or self._seems_to_rise())
            if last.mean - before.mean + 2 * last.error_against(before) < pace:
                return False
        return self._seems_to_rise()

    def _seems_to_rise(self) -> Literal[False] | None:
        means = [self._curve.level(each).mean for each in self._parts]
        return None if len(means) < 3 or max(means[:-2]) < means[-2] < means[-1] else False

    def _goes_on(self, size: int) -> bool:
        """Tell whether the last `size` tenths, which beat those before them, lie on a slope and not on a plateau."""
        if size == 1:
            return True
        levels = [self._curve.level(each) for each in self._parts[-2 * size :]]
        means, weights = np.array([each.mean for each in levels]), np.array([each.episodes for each in levels])

        def misfit(shape: np.ndarray) -> float:
            return float(np.polyfit(shape, means, 1, w=np.sqrt(weights), full=True)[1].sum())

        places = np.arange(2 * size)
        return misfit(places) < min(misfit(np.minimum(places, knee)) for knee in range(1, size + 1))

    def _differs_plainly(self) -> bool:
        """Tell whether there would be a gain, were it not for the doubt about which episodes have ended."""
        start, last = (each._replace(drift=0.0) for each in (self.start, self._ends[-1]))
        return self._curve.is_by_episode and last.exceeds(start, SURE + 1, by=LEAST_GAIN * math.sqrt(start.variance))

    def _without_gain(self) -> Verdict:
        curve, setup, start, last = self._curve, self._setup, self.start, self._ends[-1]
        since = self._step - curve.steps[curve.present[0]] if self._has_changed else self._step
        patience = min(max(PATIENCE * setup.max_steps, LEAST_PATIENCE), MOST_PATIENCE, setup.max_steps or math.inf)
        when = "at first" if start.step else "untrained"
        was = f"was {start.mean:.4g} {when}, and " * (start.step != self.last.step)
        flat = f"Its {curve.name} {was}is {self.last.mean:.4g}"
        if curve.began_at_resume:
            return Verdict(
                "unclear",
                f"Its {curve.name} fell to {self.last.mean:.4g} when the run was resumed, as it does if the scene has "
                "changed. Undo the change, or train on until it rises again.",
            )
        if self._has_changed:
            flat += " in a later lesson"
            before = curve.tenths(np.flatnonzero(curve.lessons != curve.lessons[-1]))
            if since < patience and self._gain_of([curve.level(each) for each in before]):
                return Verdict("too early to tell", f"{flat}, where it has not risen yet. It learned an earlier one.")
        if setup.is_warm:
            now = f"Its {curve.name} is {last.mean:.4g}."
            return Verdict("too early to tell", f"It began with a trained model, and has not beaten it. {now}")
        if setup.has_other_teacher and curve.is_empty:
            return Verdict("unclear", "The scene has given no reward to judge it by. Watch it play.")
        if self._step < max(patience, FEWEST_STEPS):
            return Verdict("too early to tell", f"{flat}. That is too few steps to judge by.")
        # A first summary that covers much of the run may hide all that was learned, and so may a few bare means.
        is_rough = not curve.knows_spread and len(curve.values) < FEWEST_MEANS and last.mean > min(curve.values[:2])
        if (start.step > 0.25 * self._step or (is_rough and curve.is_by_episode)) and not curve.is_empty:
            return Verdict("too early to tell", f"{flat}. That is too few summaries to judge by: lower summary_freq.")
        is_thin = curve.is_by_episode and curve.level(curve.present).episodes < FEWEST_EPISODES
        if is_thin or self._gain_of([last], LIKELY) or self._differs_plainly() or self._gain_of(self._ends, 3.0):
            return Verdict("unclear", f"{flat}, and chance could explain that. {_MORE_EPISODES}")
        lowest = min(map(curve.level, self._parts))
        if start.step and lowest.step < last.step and last.exceeds(lowest, SURE + 1):
            return Verdict(
                "unclear",
                f"{flat}, after a low of {lowest.mean:.4g}. It has learned if its first summaries had only the "
                "shortest episodes, or a lucky one. Watch it play.",
            )
        return Verdict("never learned", f"{flat} after {self._step:,} steps.")


def _rewards(rewards: Sequence[float]) -> Rewards:
    return Rewards(np.array(rewards, float), np.ones(len(rewards)))
