"""Finds the strength of a handicap that gives a wanted score, although each episode's score is noisy."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence

# These are shares of the score's scale. A strength is accepted if its mean is so near, and its standard error so small.
NEAR, PRECISION = 0.03, 0.02
CLEAR = 2.0  # A mean that is this many standard errors from the target needs no more episodes.
MOST_STRENGTHS = 14
MOST_BATCHES = 15  # A strength has had enough after this many times `count` episodes, however noisy they are.


def find_strength(
    play: Callable[[float, int], None], scores: Mapping[float, Sequence[float]], target: float, scale: float, count: int
) -> float:
    """Return the strength, from 0 to 1, whose mean score is nearest to the target. Scores fall as it rises.

    `play(strength, count)` adds that many episodes to `scores`, which may hold some from earlier searches.
    """

    def excess(strength: float) -> float:
        return statistics.fmean(scores[strength]) - target

    def error(strength: float) -> float:
        # One more episode at the target stands for the outcomes that have not been seen yet.
        return statistics.stdev([*scores[strength], target]) / math.sqrt(len(scores[strength]))

    def is_settled(strength: float) -> bool:
        if (played := len(scores.get(strength, ()))) < max(count, 2):
            return False
        is_clear = abs(excess(strength)) > max(CLEAR * error(strength), NEAR * scale)
        return is_clear or error(strength) <= PRECISION * scale or played >= MOST_BATCHES * count

    low, high = 0.0, 1.0
    for _ in range(MOST_STRENGTHS):
        if known := [each for each in scores if low < each < high]:
            strength = min(known, key=lambda each: abs(excess(each)))
        elif low in scores and high in scores:  # A curve is seldom straight, so this keeps away from the ends.
            strength = low + (high - low) * min(max(excess(low) / (excess(low) - excess(high)), 0.2), 0.8)
        else:
            strength = (low + high) / 2
        while not is_settled(strength):
            play(strength, max(len(scores.get(strength, ())) // 2, count))
        if abs(excess(strength)) <= max(NEAR * scale, error(strength)):
            return strength
        low, high = (strength, high) if excess(strength) > 0 else (low, strength)
    return min(scores, key=lambda each: abs(excess(each)))
