"""This module tracks the size of returns and the length of episodes, which set a categorical critic's scale."""

import math
from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unity_bridge.experience.steps import CONTINUES, TERMINATED, TRUNCATED
from unity_bridge.experience.transitions import Transitions

PEAK_IN_UNITS = 4.0  # The critic's support reaches 5, which leaves room for a better policy than any so far.
HORIZONS_PER_EPISODE = 2
# Episode lengths are clamped to these limits. The limit is higher with true endings, because a short horizon would
# reward running and falling as much as staying up.
SHORTEST, LONGEST, LONGEST_WITH_ENDINGS = 40, 200, 400
# Where staying alive pays, the length rises from the one limit to the other over this many decisions. With a long
# horizon from the start, a body learns to stand still before it has found out what moving earns.
SURVIVAL_RAMP = 50_000
SURVIVAL_LEAD = 100  # Staying alive pays once the decisions that are rewarded outnumber the others by this many.
MAX_OPEN_EPISODES = 200_000  # A reset or a crash leaves episodes that never end.
# A reward is odd if it is this many times any return so far, until one of its size has come in so many batches.
ODD, RECURRENCES = 3.0, 3


class ReturnRange(nn.Module):
    """This module tracks each agent's running return, G = gamma G + r, to choose the critic's unit.

    `unit` is the larger of G's deviation and a share of its peak, as in SimbaV2. Values continue past a time limit, so
    G does too: a new episode takes it over from one that was interrupted.

    An odd reward is left out. The critic then clips it to the edge of its range, where it still counts as the best or
    the worst that can happen.
    """

    unit: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("unit", torch.ones(()))
        self._counted_length, self._has_true_endings, self.peak = 0, False, 0.0
        self._lead_of_rewarded = 0
        self._sums = np.zeros(3)  # These are the sums of 1, of G and of G squared.
        self._open: dict[int, float] = {}
        self._interrupted: deque[float] = deque(maxlen=MAX_OPEN_EPISODES)
        self._largest: list[float] = []  # These are the largest rewards' sizes, one per batch and in rising order.

    def notice_lengths(self, data: Transitions) -> None:
        """Record the longest episode so far, including episodes that have not ended."""
        self._has_true_endings |= bool((data.ending == TERMINATED).any())
        length = min(int(data.step.max()) + 1, LONGEST_WITH_ENDINGS if self._has_true_endings else LONGEST)
        self._lead_of_rewarded += 2 * int((data.scene_reward > 0).sum()) - data.size
        # Where staying alive pays, the episodes' length tells how well the agent plays, and not how long the task is.
        if self._has_true_endings and self._lead_of_rewarded >= SURVIVAL_LEAD:
            grown = min(self._sums[0] / SURVIVAL_RAMP, 1)
            length = round(LONGEST + grown * (LONGEST_WITH_ENDINGS - LONGEST))
        self._counted_length = max(self._counted_length, length)

    @property
    def fitting_gamma(self) -> float:
        """The discount whose horizon is half of the longest episode so far, within limits."""
        return 1 - HORIZONS_PER_EPISODE / min(max(self._counted_length, SHORTEST), LONGEST_WITH_ENDINGS)

    def expect(self, size: float) -> None:
        """Take rewards of up to this size as usual."""
        if size:
            self._largest = sorted([*self._largest, *[size] * RECURRENCES])[-RECURRENCES:]

    def _without_odd(self, rewards: np.ndarray) -> np.ndarray:
        if not (size := float(np.abs(rewards).max())):
            return rewards
        if 0 < len(self._largest) < RECURRENCES and ODD * size < self._largest[0]:
            # The very first rewards had nothing to be compared with, and now turn out to have been odd.
            self.peak, self._sums = 0.0, np.zeros(3)
            self.forget_open_episodes()
        self._largest = sorted([*self._largest, size])[-RECURRENCES:]
        return np.where(np.abs(rewards) > ODD * max(self.peak, self._largest[0]), 0, rewards)

    def update(self, data: Transitions, rewards: np.ndarray, gamma: float) -> None:
        """Add these rewards to their episodes' running returns, and recompute `unit`."""
        rewards, returns, interrupted = self._without_odd(rewards), [], self._interrupted
        for episode, reward, ending in zip(
            data.episode_id.tolist(), rewards.tolist(), data.ending.tolist(), strict=True
        ):
            if (before := self._open.pop(episode, None)) is None:
                before = interrupted.popleft() if interrupted else 0.0
            returns.append(now := gamma * before + reward)
            if ending == CONTINUES:
                self._open[episode] = now
            elif ending == TRUNCATED:
                interrupted.append(now)
        if len(self._open) > MAX_OPEN_EPISODES:
            self._open = dict(list(self._open.items())[-MAX_OPEN_EPISODES // 2 :])
        self._sums += len(returns), sum(returns), np.dot(returns, returns)
        self.peak = max(self.peak, float(np.abs(returns).max()), float(np.abs(rewards).max()))
        _, mean, square = self._sums / self._sums[0]
        if self.peak:
            self.unit.fill_(max(math.sqrt(max(square - mean**2, 0)), self.peak / PEAK_IN_UNITS))

    def forget_open_episodes(self) -> None:
        """Drop the running returns of unfinished episodes, so that later episodes do not continue them."""
        self._open.clear()
        self._interrupted.clear()

    def get_extra_state(self) -> Tensor:
        """Return the longest length, the peak and the sums, so that a checkpoint stores them."""
        return torch.from_numpy(np.array([self._counted_length, self.peak, *self._sums]))

    def set_extra_state(self, state: Any) -> None:
        """Restore the longest length, the peak and the sums from a checkpoint."""
        longest, self.peak, *sums = state.tolist()
        self._counted_length, self._sums = int(longest), np.array(sums)
        self._largest = [0.0] * RECURRENCES if self.peak else []
