"""Turns summaries into a learning curve whose stretches can be compared, and which no single episode can move."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unity_bridge.diagnosis import noise
from unity_bridge.diagnosis.windows import Rewards, Window, accounts_for_steps, ended_decisions, present_lesson
from unity_bridge.metrics import schema

NAMES = {
    schema.DIAG_RATING: "rating against fixed players",
    schema.DIAG_ELO: "Elo",
    schema.ROLLOUT_EPISODE_REWARD: "mean reward",
    schema.ROLLOUT_REWARD_PER_STEP: "reward per step",
}
SURE = 3.3  # A difference must exceed this many standard errors. It is over 3, because several stretches are tried.
RATING_ERROR, ELO_ERROR = 40.0, 12.0
BIN_ERRORS = (0.03, 0.1)  # A mean from a histogram is off by about these shares of itself and of the deviation.
_POINT = 100  # A point that is no mean of episodes counts as this many samples.


class Level(NamedTuple):
    """Describes a stretch of a curve: the mean and variance of its episodes, their number, and its last step."""

    mean: float
    variance: float
    episodes: float
    step: int = 0
    drift: float = 0.0  # This part of the error does not shrink with more episodes.

    @classmethod
    def of(cls, values: np.ndarray, counts: np.ndarray) -> "Level":
        """Return the level of episodes with these rewards."""
        mean = float(np.average(values, weights=counts))
        return cls(mean, float(np.average((values - mean) ** 2, weights=counts)), float(counts.sum()))

    def error_against(self, other: "Level") -> float:
        """Return the standard error of the difference.

        A few episodes may all be alike by chance, so the spread of both stretches together counts too.
        """
        count = self.episodes + other.episodes
        apart = self.variance / self.episodes + other.variance / other.episodes
        together = self.variance / other.episodes + other.variance / self.episodes
        few = 1 + 3 / max(count - 1, 1)  # This comes near to Student's t.
        rounding = 3e-5 * max(abs(self.mean), abs(other.mean))
        return max(few * math.sqrt(max(apart, together) + self.drift**2 + other.drift**2), rounding)

    def exceeds(self, other: "Level", errors: float = SURE, by: float = 0.0) -> bool:
        """Tell whether this is higher by more than that many standard errors, and by more than `by`."""
        return self.mean - other.mean > max(errors * self.error_against(other), by)


class Curve:
    """Holds one measure of skill over a run. A reward includes the group's, and extreme episodes are clipped.

    At least one of the windows must have the tag. `untrained` has the rewards of the untrained policy's episodes.
    """

    def __init__(self, windows: Sequence[Window], tag: str, untrained: Rewards | None = None) -> None:
        self.tag, self.name = tag, NAMES[tag]
        self.is_by_episode = tag == schema.ROLLOUT_EPISODE_REWARD
        self._points = [each for each in windows if tag in each.scalars]
        self.steps, self.values = np.array([each.step for each in self._points]), self._column(tag)
        self._limits = (-math.inf, math.inf)  # An episode's reward is clipped to these.
        self._drifts = np.full(len(self.steps), ELO_ERROR if tag == schema.DIAG_ELO else 0.0)
        self._counts, self._variances = np.full(len(self.steps), float(_POINT)), np.full(len(self.steps), math.nan)
        self._decisions = ended_decisions(self._points) * (self.is_by_episode and accounts_for_steps(self._points))
        if self.is_by_episode:
            self._read_episodes(untrained)
        elif tag == schema.ROLLOUT_REWARD_PER_STEP:
            self._counts = np.diff(self.steps, prepend=-1.0)
        self.knows_spread = not np.isnan(self._variances).any()
        self._estimate_noise(np.isnan(self._variances))
        self.lessons = np.array([each.lesson for each in self._points])
        # `present` has the indices of the points that show the present task.
        self.present, self.began_at_resume = self._present_task()

    @property
    def is_empty(self) -> bool:
        """True if every value was 0, even before clipping."""
        return not (self.values.any() or self._column(self.tag).any())

    def _column(self, tag: str, default: float = 0.0) -> np.ndarray:
        return np.array([each.scalars.get(tag, default) for each in self._points], float)

    def _read_episodes(self, untrained: Rewards | None) -> None:
        lengths = self._column(schema.ROLLOUT_EPISODE_LENGTH, math.nan)
        guessed = np.nan_to_num(np.diff(self.steps, prepend=0) / np.maximum(lengths, 1), nan=_POINT)
        counted = self._column(schema.ROLLOUT_EPISODES, math.nan)
        self._counts = np.maximum(np.where(np.isnan(counted), guessed, counted), 1)
        # The spread of an agent's and its group's reward together is not recorded.
        if (shared := self._column(schema.ROLLOUT_GROUP_REWARD)).any():
            self.values += shared
            if untrained:
                self._limits = untrained.range_without(min(untrained.counts.sum() // 5, noise.MOST_WILD))
            return
        self._variances = self._column(schema.ROLLOUT_REWARD_STD, math.nan) ** 2
        if not any(each.rewards for each in self._points):
            return
        low, high = self._limits = noise.limits(self._points, untrained)
        for index, rewards in enumerate(each.rewards for each in self._points):
            if rewards and not np.allclose(rewards.values, rewards.values.clip(low, high), rtol=0.05, atol=0):
                self.values[index], self._variances[index], *_ = self.level_of(rewards)
                self._drifts[index] = np.dot(BIN_ERRORS, [abs(self.values[index]), math.sqrt(self._variances[index])])

    def _estimate_noise(self, is_unknown: np.ndarray) -> None:
        """Take the noise from the curve itself where the episodes' spread is unknown."""
        if len(self.values) < 5:
            # Unity advises rewards of about 1, so episodes are taken to differ by at least that much.
            guess = max(2 * np.abs(self.values).max(), 1) ** 2 if self.is_by_episode else 0
            self._variances[is_unknown] = guess
        elif is_unknown.any():
            if self.tag in (schema.ROLLOUT_EPISODE_REWARD, schema.ROLLOUT_REWARD_PER_STEP):
                self.values = np.where(is_unknown, noise.without_spikes(self.values), self.values)
            near = noise.running(1 / self._counts, 2).mean(axis=1)
            self._variances = np.where(is_unknown, noise.roughness(self.values) ** 2 / near, self._variances)
        if self.tag == schema.DIAG_RATING:
            self._variances = np.maximum(self._variances, _POINT * RATING_ERROR**2)

    def _present_task(self) -> tuple[np.ndarray, bool]:
        """Return the points since the task last changed, and whether that was at a resume and not at a new lesson."""
        present = np.flatnonzero(np.isin(self.steps, [each.step for each in present_lesson(self._points)]))
        resumes = [index for index in present[1:] if self._points[index].follows_resume and self.is_by_episode]
        falls = [index for index in resumes if self._falls_at(index, present[0])]
        present = present[present >= max(falls, default=0)]
        # After a resume, the shortest episodes end first.
        unbiased = np.setdiff1d(present, resumes)
        return unbiased if len(unbiased) else present, bool(falls)

    def _falls_at(self, index: int, first: int) -> bool:
        """Tell whether the curve loses half of its gain at this point, and does not come back at once."""
        reach = max(len(self.steps) // 20, 2)
        before = self.level(np.arange(max(index - reach, first), index))
        half = (before.mean - min(self.beginnings(np.arange(first, index))).mean) / 2
        soon = self.level(np.arange(index + 1, len(self.steps))[:reach] if index + 1 < len(self.steps) else [index])
        return self.values[index] < before.mean - half / 2 and before.exceeds(soon, 2, by=half)

    def level(self, chosen: np.ndarray | list[int]) -> Level:
        """Return the level of the chosen points."""
        between = Level.of(self.values[chosen], self._counts[chosen])
        within, drift = np.average([self._variances[chosen], self._drifts[chosen]], 1, self._counts[chosen]).tolist()
        drift += self._bias(chosen[0], chosen[-1] + 1)
        return between._replace(variance=between.variance + within, step=int(self.steps[chosen][-1]), drift=drift)

    def _bias(self, first: int, end: int) -> float:
        """Return how far the episodes that ended in a stretch may be from those that were played in it.

        Agents begin together, so at first only their short episodes end, and then all their long ones at once.
        """
        steps = self.steps[end - 1] - (self.steps[first - 1] if first else 0)
        ended = self._decisions[first:end].sum()
        if not (steps > 0 and ended > 0) or (mismatch := 1 - min(ended / steps, steps / ended) - 0.1) <= 0:
            return 0.0
        reach = max(len(self.steps) // 8, 1)
        near = slice(max(first - reach, 0), end + reach)
        own, around = (Level.of(self.values[each], self._counts[each]) for each in (slice(first, end), near))
        within = np.average(self._variances[near], weights=self._counts[near]) * self.knows_spread
        return mismatch * (abs(own.mean - around.mean) + math.sqrt(around.variance + within) / 2)

    def level_of(self, rewards: Rewards) -> Level:
        """Return the level of other episodes, such as a model's, with the extreme ones clipped like the curve's."""
        return Level.of(rewards.values.clip(*self._limits), rewards.counts)

    def tenths(self, chosen: np.ndarray) -> list[np.ndarray]:
        """Split points by the tenths of the run. Counting from the end lets a short last window join the one before."""
        part = (self.steps[-1] - self.steps[chosen]) * noise.PARTS // max(self.steps[-1], 1)
        return [chosen[part == each] for each in np.unique(part)[::-1]]

    def beginnings(self, chosen: np.ndarray) -> list[Level]:
        """Return the levels of the first of these points, of their first tenth and fifth, and of their second tenth."""
        tenth, fifth = max(len(chosen) // 10, 1), max(len(chosen) // 5, 1)
        spans = dict.fromkeys([(0, 1), (0, tenth), (0, fifth), (fifth // 2, fifth)])
        return [self.level(chosen[first:end]) for first, end in spans]
