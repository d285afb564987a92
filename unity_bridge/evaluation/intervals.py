"""Means with 95% intervals: of one model's episodes, and of one config's seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

GAME_RESULTS = (0.0, 1.0)
ROUNDING = 1e-6  # Sums of float32 rewards differ in their last digits.
_DRAWS, _DRAWS_AT_ONCE = 2000, 100  # All at once would take too much memory for very many episodes.


class Estimate(NamedTuple):
    """A value and its 95% interval. A single sample has no interval."""

    value: float
    low: float | None
    high: float | None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Both ends of the interval, if it has one."""
        return None if self.low is None or self.high is None else (self.low, self.high)


def plausible_range(scores: Sequence[float], seen_elsewhere: Sequence[float] = ()) -> tuple[float, float]:
    """Return the lowest and the highest score that one more episode might have.

    Nothing in a scene states these. So an unseen outcome is taken to differ from the seen ones by as much as their
    own size, or by 1 if all are 0. `seen_elsewhere` has the scores of other models, such as those of training.
    """
    low, high = min(scores), max(scores)
    span = max(abs(low), abs(high), high - low) or 1.0
    is_top_known = len(set(seen_elsewhere)) > 1 and max(seen_elsewhere) >= high - ROUNDING * span
    return min([high - span, *seen_elsewhere]), max([high if is_top_known else low + span, *seen_elsewhere])


def mean_score(scores: Sequence[float], limits: tuple[float, float] | None = None) -> Estimate:
    """Return the mean and its 95% interval, which allows for outcomes within `limits` that were not seen yet.

    This is a Bayesian bootstrap with one more episode at the limit (Gaffke's bound). For wins and losses it gives the
    exact Clopper-Pearson interval. A plain bootstrap would call twelve equal episodes certain.
    """
    mean = float(np.mean(scores))
    if len(scores) < 2:
        return Estimate(mean, None, None)
    lowest, highest = limits or plausible_range(scores)
    values, counts = np.unique(scores, return_counts=True)
    random, means = np.random.default_rng(0), np.empty((2, _DRAWS))
    shapes, outcomes = np.append(counts, 1), np.array([np.append(values, unseen) for unseen in (lowest, highest)])
    for first in range(0, _DRAWS, _DRAWS_AT_ONCE):
        weights = random.gamma(shapes, size=(_DRAWS_AT_ONCE, len(shapes)))
        means[:, first : first + _DRAWS_AT_ONCE] = outcomes @ weights.T / weights.sum(axis=1)
    return Estimate(
        mean, min(float(np.quantile(means[0], 0.025)), mean), max(float(np.quantile(means[1], 0.975)), mean)
    )


def score_in_words(scores: Sequence[float], limits: tuple[float, float] | None = None, unit: str = "episode") -> str:
    """Return a text such as "98 (95% interval 91 to 100) over 36 episodes"."""
    mean, low, high = mean_score(scores, limits)
    interval = "" if low is None else f" (95% interval {low:.4g} to {high:.4g})"
    return f"{mean:.4g}{interval} over {len(scores)} {unit}{'s' * (len(scores) > 1)}"


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Return the mean over the last axis without its lowest and highest quarter, rounded down to whole samples."""
    count = values.shape[-1]
    return np.sort(values, axis=-1)[..., count // 4 : count - count // 4].mean(axis=-1)


def mean_over_seeds(values: Sequence[float]) -> Estimate:
    """Return the interquartile mean of a few noisy runs, with a percentile bootstrap's interval.

    This follows Agarwal et al. 2021, "Deep RL at the Edge of the Statistical Precipice".
    """
    samples = np.asarray(values, dtype=np.float64)
    if len(samples) < 2:
        return Estimate(float(samples[0]), None, None)
    random = np.random.default_rng(0)
    resampled = [interquartile_mean(random.choice(samples, len(samples))) for _ in range(_DRAWS)]
    low, high = np.percentile(resampled, [2.5, 97.5])
    return Estimate(float(interquartile_mean(samples)), float(low), float(high))
