"""Tells a curve's noise from its course: how rough it is, and which episodes or points are extreme."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unity_bridge.diagnosis.windows import Rewards, Window

PARTS = 10
MOST_EXTREMES = 10  # What happens more often than this in a part of a run is usual.
MOST_WILD = 3  # This many episodes may be wild where only their means are known.
FEWEST_IN_A_PART = 15  # This counts episodes.


def running(values: np.ndarray, reach: int) -> np.ndarray:
    """Return one row for each value, with its neighbours on both sides."""
    return sliding_window_view(np.pad(values, reach, "reflect"), 2 * reach + 1)


def roughness(values: np.ndarray) -> np.ndarray:
    """Estimate each point's standard error from how much the curve bends around it, leaving out the sharpest bends."""
    bends = np.abs(np.diff(values, 2))
    near = running(bends, 8)
    usual = np.minimum(near, np.quantile(near, 0.7, axis=1, keepdims=True)).mean(axis=1)
    # Where a goal is rare, the curve is smooth by chance in places.
    least = np.sqrt(np.mean(np.sort(bends)[: math.ceil(0.9 * len(bends)) - 2] ** 2)) / 2
    return np.pad(0.65 * np.maximum(usual, least) * (1 + 1 / len(bends)), 1, "edge")


def without_spikes(values: np.ndarray) -> np.ndarray:
    """Replace the means that stand far from their neighbours', as one wild episode makes them (Hampel's filter)."""
    medians = np.median(running(values, 2), axis=1)
    slopes = np.abs(np.diff(medians))
    distances = np.abs(values - medians)
    # What happens more often than a few times is no accident, but a part of the noise.
    usual = np.sort(distances)[-1 - min(MOST_WILD + len(values) // 50, len(values) // 3)]
    leeway = np.full(len(values), 3 * usual)
    leeway[-1] += 2 * slopes[-2]
    is_spike = distances > leeway
    # The first may be low because learning was quick, and the last because it has fallen back to where it began.
    is_spike[0] &= values[0] > medians[0]
    is_spike[-1] &= not min(values[0], medians.min()) - leeway[-1] <= values[-1] <= medians[-1]
    return np.where(is_spike, medians, values)


def limits(points: Sequence[Window], untrained: Rewards | None) -> tuple[float, float]:
    """Return the rewards beyond which an episode is extreme: far from what is usual in any part of the run."""
    episodes = sum(each.rewards.counts.sum() for each in points if each.rewards)
    size = math.ceil(len(points) / np.clip(episodes // FEWEST_IN_A_PART, 1, PARTS))
    parts = [Rewards.joined(points[max(end - size, 0) : max(end, size)]) for end in range(len(points), 0, -size)]
    parts.append(Rewards.joined(points))  # A goal that is rare in each part may still be usual in the whole.
    usual = [each.range_without(min(each.counts.sum() // 5, MOST_EXTREMES)) for each in parts if each]
    # A quick learner's first episodes are few, and far from all others.
    starts = [each for each in (untrained, points[0].rewards) if each and each.counts.sum() >= 5]
    usual += [each.range_without(each.counts.sum() / 2) for each in starts]
    return widened(float(np.min(usual)), float(np.max(usual)))


def widened(low: float, high: float) -> tuple[float, float]:
    """Return the limits that extreme rewards are clipped to, given the range of the usual ones."""
    return low - (high - low) / 2, high + (high - low) / 2
