"""Holds a run's summaries in the form that the verdict and the checks read, for live and stored runs alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from unity_bridge.metrics import schema, tags
from unity_bridge.metrics.sink import Histogram

REWARD_HISTOGRAM = schema.ROLLOUT_EPISODE_REWARD + tags.HISTOGRAM_SUFFIX
REWARD_PART = "reward/"  # A scene's statistic whose name begins so, in any case, is a part of its reward.
_LESSONS = tags.member(schema.TRAIN_LESSON, "")
_ENDINGS = (schema.DIAG_TRUNCATED_COUNT, schema.DIAG_GAIN_COUNT, schema.DIAG_LOSS_COUNT, schema.DIAG_TERMINATED_COUNT)
_USUAL_AGENTS = 64
_FEWEST_BINS = 4  # A histogram is too coarse if the middle 80% of its episodes lie in fewer bins.
_PERCENTILE_SHARES = np.array([0.3, 0.4, 0.3])  # This is Swanson's rule for the 10th, 50th and 90th percentile.


class Rewards(NamedTuple):
    """Holds the rewards of some episodes, as values with the number of episodes that earned about that much."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, histogram: Histogram, scalars: Mapping[str, float]) -> "Rewards":
        """Read a summary's histogram. Where an outlier has made its bins too wide, its percentiles are used too."""
        edges, counts = np.array(histogram.edges), np.array(histogram.counts, float)
        values = np.where(edges[:-1] * edges[1:] <= 0, 0.0, (edges[:-1] + edges[1:]) / 2)
        if all(tag in scalars for tag in schema.REWARD_PERCENTILES.values()):
            middle = np.array([scalars[tag] for tag in schema.REWARD_PERCENTILES.values()])
            first, last = np.searchsorted(edges[1:-1], middle[[0, -1]], side="right")
            if last - first < _FEWEST_BINS:
                values, counts = (
                    np.r_[values, middle],
                    np.r_[counts, counts[first : last + 1].sum() * _PERCENTILE_SHARES],
                )
                counts[first : last + 1] = 0
        return cls(values[counts > 0], counts[counts > 0])

    @classmethod
    def joined(cls, windows: Sequence["Window"]) -> "Rewards | None":
        """Return the rewards of all these summaries' episodes, or None if none has a histogram."""
        known = [each.rewards for each in windows if each.rewards]
        return cls(*map(np.concatenate, zip(*known, strict=True))) if known else None

    def above(self, reward: float) -> float:
        """Return the number of episodes that earned more than this."""
        return float(self.counts[self.values > reward].sum())

    def range_without(self, extremes: float) -> tuple[float, float]:
        """Return the lowest and the highest reward, leaving out this many episodes at each end."""
        order = np.argsort(self.values)
        passed = np.cumsum(self.counts[order])
        low, high = np.searchsorted(passed, [extremes + 1e-6, passed[-1] - extremes - 1e-6]).clip(max=len(order) - 1)
        return float(self.values[order[low]]), float(self.values[order[high]])


@dataclass(frozen=True)
class Window:
    """Holds one summary: the step at which it was written, and its values by tag."""

    step: int
    scalars: Mapping[str, float]
    rewards: Rewards | None = None  # Old versions of ML-Agents wrote no histogram of rewards.
    statistics: Mapping[str, float] = field(default_factory=dict)  # These are the scene's own, by its own names.
    follows_resume: bool = False

    @classmethod
    def of(
        cls,
        step: int,
        scalars: Mapping[str, float],
        histogram: Histogram | None,
        names: Mapping[str, str],
        follows_resume: bool = False,
    ) -> "Window":
        """Make a window from a summary and its histogram of rewards. `names` has the scene's statistics by tag."""
        rewards, known = None, {tag: float(x) for tag, x in scalars.items() if math.isfinite(x)}
        if histogram and (count := sum(histogram.counts)) > 0 and np.isfinite([*histogram.edges, count]).all():
            rewards = Rewards.of(histogram, known)
            # Stock runs and older ones have the number and spread of their episodes only in the histogram.
            variance = np.fmax(histogram.total_of_squares / count - np.square(histogram.total / count), 0)
            known = {schema.ROLLOUT_EPISODES: count, schema.ROLLOUT_REWARD_STD: float(np.sqrt(variance))} | known
        statistics = {name: known[tag] for tag, name in names.items() if tag in known}
        return cls(step, known, rewards, statistics, follows_resume)

    @property
    def lesson(self) -> float:
        """The number of lessons that are done, over all curricula."""
        return sum(x for tag, x in self.scalars.items() if tag.startswith(_LESSONS))

    @property
    def reward_parts(self) -> dict[str, float]:
        """The scene's statistics that are named as parts of its reward."""
        return {name: x for name, x in self.statistics.items() if name.lower().startswith(REWARD_PART)}


class Endings(NamedTuple):
    """Counts episodes by how they ended. Only bridge trainers record that."""

    max_step: float
    gain: float
    loss: float
    other: float

    @classmethod
    def of(cls, windows: Sequence[Window]) -> "Endings | None":
        """Add up these summaries' endings, or return None if they have none."""
        known = [each for each in windows if schema.DIAG_GAIN_COUNT in each.scalars]
        max_step, gain, loss, ended = (float(series(known, tag).sum()) for tag in _ENDINGS)
        endings = cls(max_step, gain, loss, max(ended - gain - loss, 0))
        return endings if endings.total > 0 else None

    @property
    def total(self) -> float:
        """The number of episodes."""
        return sum(self)


def series(windows: Sequence[Window], tag: str) -> np.ndarray:
    """Return a tag's values in the summaries that have it."""
    return np.array([each.scalars[tag] for each in windows if tag in each.scalars])


def with_episodes(windows: Sequence[Window]) -> list[Window]:
    """Return the summaries in which an episode ended."""
    return [each for each in windows if schema.ROLLOUT_EPISODE_REWARD in each.scalars]


def ended_decisions(windows: Sequence[Window]) -> np.ndarray:
    """Return the decisions of the episodes that ended in each summary, which is 0 where they were not counted."""
    return np.array(
        [x.scalars.get(schema.ROLLOUT_EPISODES, 0) * x.scalars.get(schema.ROLLOUT_EPISODE_LENGTH, 0) for x in windows]
    )


def accounts_for_steps(windows: Sequence[Window]) -> bool:
    """Tell whether the episodes add up to the steps, apart from those still going, as they usually do."""
    ended, steps = np.cumsum(ended_decisions(windows)), np.array([each.step for each in windows])
    half = (len(windows) - 1) // 2
    return bool((ended <= 1.1 * steps).all() and ended[-1] - ended[half] >= 0.7 * (steps[-1] - steps[half]))


def present_lesson(windows: Sequence[Window]) -> list[Window]:
    """Return the summaries of the last one's lesson, without those in which episodes of the one before still ended."""
    lessons = np.array([each.lesson for each in windows])
    if not len(changes := np.flatnonzero(np.diff(lessons, prepend=0))):
        return list(windows)
    own, before = windows[changes[-1] :], windows[max(changes[-1] - 1, 0)]
    # Only bridge trainers count those episodes. For others, each of the usual number of agents gets time to end one.
    settled = own[0].step + _USUAL_AGENTS * before.scalars.get(schema.ROLLOUT_EPISODE_LENGTH, 0)
    return [
        each
        for index, each in enumerate(own[1:], 1)
        if (each.step >= settled or 3 * index >= len(own)) and not each.scalars.get(schema.DIAG_OLD_LESSON_COUNT)
    ] or [own[-1]]


def last_share(windows: Sequence[Window], share: float) -> list[Window]:
    """Return the summaries that end in the last `share` of the steps. There is always at least one."""
    return [each for each in windows[:-1] if each.step > (1 - share) * windows[-1].step] + list(windows[-1:])
