"""Which of two models is the better."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from unity_bridge.evaluation.intervals import ROUNDING


def rank_key(scores: Sequence[float]) -> float:
    """Return a key that sorts the highest mean score first. Rounding errors do not decide between equals."""
    return -round(statistics.fmean(scores), 6)


def is_better(scores: Sequence[float], others: Sequence[float], errors: float = 1.0) -> bool:
    """Tell whether the mean of `scores` is above that of `others` by more than this many standard errors.

    One lucky episode adds as much to the error as to the mean, so it gains nothing. A few episodes can be equal by
    chance, so `scores` are taken to vary at least as much as `others` do.
    """
    own, theirs = (float(np.var(each, ddof=1)) if len(each) > 1 else 0.0 for each in (scores, others))
    error = math.sqrt(max(own, theirs) / len(scores) + theirs / len(others))
    mean, other = float(np.mean(scores)), float(np.mean(others))
    return mean - other > errors * error + ROUNDING * max(abs(mean), abs(other))
