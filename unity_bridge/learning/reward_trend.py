"""Tells whether a policy that is being changed earns more or less than it did.

It goes by decisions and not by episodes, because a long episode would tell of a loss too late.
"""

import math
from typing import Literal

import numpy as np

from unity_bridge.experience.steps import TERMINATED
from unity_bridge.experience.transitions import Transitions

FEWEST_ROWS, MOST_ROWS = 256, 2000  # One judgement takes between these numbers of decisions.
ERRORS, TOLERANCE = 2.5, 0.02  # A change must exceed these standard errors, plus this share of the rewards' size.
GAMMA = 0.99
STRETCH = 100  # The rewards within this many decisions of an episode are not taken to be independent.
Trend = Literal["gain", "loss", "no change"]


def _mean_and_deviation(rows: np.ndarray, value: float) -> tuple[float, float]:
    """Return what a decision earns beyond this discounted return, and the deviation that gives its standard error."""
    excess = rows[:, 0] - value * rows[:, 1]
    sums = np.bincount(np.unique(rows[:, 2], return_inverse=True)[1], excess - excess.mean())
    return excess.mean(), math.sqrt(sums @ sums / len(rows))


class RewardTrend:
    """Compares the discounted return that the latest decisions add up to with that of a reference."""

    def __init__(self) -> None:
        # Each row is a decision's reward, the share of a discounted return that it uses up, and its stretch's number.
        self._reference = self._latest = self._judged = np.zeros((0, 3))
        self._lengths: set[int] = set()  # The episodes that truly ended have had these.

    def add(self, data: Transitions, is_reference: bool) -> None:
        """Take in rows, either for the reference or to be judged."""
        self._lengths.update(data.step[data.ending == TERMINATED].tolist())
        stretches = data.episode_id % 2**30 * 2**20 + data.step // STRETCH
        rows = np.column_stack([data.scene_reward, np.where(data.ending == TERMINATED, 1, 1 - GAMMA), stretches])
        if is_reference or len(self._reference) < FEWEST_ROWS:
            self._reference = np.concatenate([self._reference, rows])[-2 * MOST_ROWS :]
        else:
            self._latest = np.concatenate([self._latest, rows])

    def judge(self) -> Trend | None:
        """Judge the rows since the last judgement, or return None if they are too few to tell."""
        reference, latest = self._reference, self._latest
        if len(latest) < FEWEST_ROWS:
            return None
        if len(self._lengths) == 1 and (reference[:, 1] == 1).sum() > 1:
            # These endings come by a clock. They tell nothing, and how many fall into a few rows is chance.
            reference, latest = (each * (1, 0, 1) + (0, 1, 0) for each in (reference, latest))
        value = reference[:, 0].mean() / reference[:, 1].mean()
        (_, before), (gain, now) = (_mean_and_deviation(each, value) for each in (reference, latest))
        errors = ERRORS * math.sqrt(1 / len(reference) + 1 / len(latest))
        tolerance = TOLERANCE * np.abs(reference[:, 0]).mean()
        # A loss is held to the reference's deviation, so that one fall counts where there were none.
        is_loss, is_gain = gain < -tolerance - errors * before, gain > tolerance + errors * max(before, now)
        if not (is_loss or is_gain or len(latest) >= MOST_ROWS):
            return None
        self._judged, self._latest = self._latest, self._latest[:0]
        return "loss" if is_loss else "gain" if is_gain else "no change"

    def rebase(self) -> None:
        """Make the rows that were judged last the reference."""
        self._reference = self._judged
