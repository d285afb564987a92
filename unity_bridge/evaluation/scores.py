"""What a model's episodes say of it: its mean score with an interval, and whether it is better than another."""

import math
from collections.abc import Sequence

import numpy as np

from unity_bridge.metrics.intervals import Estimate

GAME_RESULTS = (0.0, 1.0)
_DRAWS = 2000
_ROUNDING = 1e-6  # Sums of float32 rewards differ in their last digits.


def plausible_range(scores: Sequence[float], seen_elsewhere: Sequence[float] = ()) -> tuple[float, float]:
    """Return the lowest and the highest score that one more episode might have.

    Nothing in a scene states these. So an unseen outcome is taken to differ from the seen ones by as much as their
    own size, or by 1 if all are 0. `seen_elsewhere` has the scores of other models, such as those of training.
    """
    low, high = min(scores), max(scores)
    span = max(abs(low), abs(high), high - low) or 1.0
    is_top_known = len(set(seen_elsewhere)) > 1 and max(seen_elsewhere) >= high - _ROUNDING * span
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
    for draw in range(_DRAWS):
        weights, unseen = random.gamma(counts), random.gamma(1)
        means[:, draw] = (weights @ values + unseen * np.array([lowest, highest])) / (weights.sum() + unseen)
    return Estimate(
        mean, min(float(np.quantile(means[0], 0.025)), mean), max(float(np.quantile(means[1], 0.975)), mean)
    )


def is_better(scores: Sequence[float], others: Sequence[float], errors: float = 1.0) -> bool:
    """Tell whether the mean of `scores` is above that of `others` by more than this many standard errors.

    One lucky episode adds as much to the error as to the mean, so it gains nothing. A few episodes can be equal by
    chance, so `scores` are taken to vary at least as much as `others` do.
    """
    own, theirs = (float(np.var(each, ddof=1)) if len(each) > 1 else 0.0 for each in (scores, others))
    error = math.sqrt(max(own, theirs) / len(scores) + theirs / len(others))
    mean, other = float(np.mean(scores)), float(np.mean(others))
    return mean - other > errors * error + _ROUNDING * max(abs(mean), abs(other))


def score_in_words(scores: Sequence[float], limits: tuple[float, float] | None = None, unit: str = "episode") -> str:
    """Return a text such as "98 (95% interval 91 to 100) over 36 episodes"."""
    mean, low, high = mean_score(scores, limits)
    interval = "" if low is None else f" (95% interval {low:.4g} to {high:.4g})"
    return f"{mean:.4g}{interval} over {len(scores)} {unit}{'s' * (len(scores) > 1)}"
