"""The few actors of a run that may be its best."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from unity_bridge.checkpoints.weights import weights_of
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.learner import Learner

SMALLEST_GAP, GAP_SHARE = 500, 0.05  # between snapshots: in decisions, and as a share of the steps so far
AVERAGED = 4  # recent snapshots, beside the last actor
MOST_SETTLED, MOST_OPEN = 4, 10  # kept snapshots whose episodes have ended, and others
MAX_OPEN_EPISODES = 200_000  # a reset or a crash leaves episodes that never end


class Weights(NamedTuple):
    origin: str  # completes "It is ..."
    state: dict[str, Tensor]  # of the actor


@dataclass(eq=False)
class _Period:
    """A snapshot, and the training from it to the next one."""

    step: int
    state: dict[str, Tensor]
    end: float = math.inf
    returns: float = 0.0  # of the episodes that were under way in it
    episodes: int = 0
    rewards: float = 0.0
    decisions: int = 0

    @property
    def training_reward(self) -> tuple[bool, float]:
        """Per episode or, where none has ended, per decision."""
        if self.episodes:
            return True, self.returns / self.episodes
        return False, self.rewards / self.decisions if self.decisions else -math.inf


class Candidates:
    """An episode ends long after the weights that played it have moved on. So its return is credited to every period
    in which it was under way, and not to the one in which it ended.
    """

    def __init__(self, learner: Learner, saved: dict[str, Any] | None) -> None:
        self.agents = 1  # that play at once
        self.longest_episode, self.has_endings = 0, False
        self._learner, self._updates, self._stage = learner, learner.updates, saved["stage"] if saved else 0
        self._periods = [_Period(**saved["period"])] if saved else []
        self._recent: deque[_Period] = deque(maxlen=AVERAGED)
        self._starts: dict[int, int] = {}  # the run's step at each open episode's beginning
        self._longest_span = 0  # of an episode, in the run's steps

    def add(self, data: Transitions, stage: int) -> None:
        step, rewards = self._learner.step, data.scene_reward
        if stage != self._stage:  # rewards from different lessons do not compare
            self._periods, self._starts, self._stage = [], {}, stage
        self._starts |= dict.fromkeys(data.episode_id[data.step == 0].tolist(), step - data.size)
        if len(ended := np.flatnonzero(data.ending)):
            starts = np.array([self._starts.pop(each, step - data.size) for each in data.episode_id[ended].tolist()])
            self._credit(starts, data.episode_return[ended] + data.group.episode_return[ended])
            self.longest_episode, self.has_endings = max(self.longest_episode, int(data.step[ended].max()) + 1), True
        if self._periods and (period := self._periods[-1]).end == math.inf:
            period.rewards, period.decisions = period.rewards + float(rewards.sum()), period.decisions + data.size
        since = step - (self._recent[-1].step if self._recent else self._learner.first_step)
        if self._learner.updates > self._updates and since >= max(SMALLEST_GAP, GAP_SHARE * step):
            self.agents = max(self.agents, len(np.unique(data.episode_id)) - len(ended))
            self._begin_period(step)

    def _credit(self, starts: np.ndarray, returns: np.ndarray) -> None:
        first = int(starts.min())
        self._longest_span = max(self._longest_span, self._learner.step - first)
        for period in (each for each in self._periods if each.end > first):
            overlaps = starts < period.end
            period.returns += float(returns[overlaps].sum())
            period.episodes += int(overlaps.sum())

    def _begin_period(self, step: int) -> None:
        self._updates = self._learner.updates
        for period in self._periods:
            period.end = min(period.end, step)
        self._recent.append(new := _Period(step, weights_of(self._learner.agent.actor)))
        waiting = [each for each in self._periods if each.end + self._longest_span >= step]
        settled = sorted(set(self._periods) - set(waiting), key=_rank)[-MOST_SETTLED:]
        self._periods = [*settled, *(waiting[::2] if len(waiting) >= MOST_OPEN else waiting), new]
        if len(self._starts) > MAX_OPEN_EPISODES:
            self._starts = dict(list(self._starts.items())[-MAX_OPEN_EPISODES // 2 :])

    def last(self) -> Weights:
        return Weights("the last model", weights_of(self._learner.agent.actor))

    def average(self) -> list[Weights]:
        """None of it before there are weights to average."""
        states = [*(each.state for each in self._recent if each.step < self._learner.step), self.last().state]
        mean = {
            name: torch.stack([each[name] for each in states]).mean(dim=0) if last.is_floating_point() else last
            for name, last in states[-1].items()
        }
        return [Weights("the average of recent weights", mean)] if len(states) > 1 else []

    def recent(self) -> list[Weights]:
        return [_weights(each) for each in self._recent if each.step < self._learner.step]

    def by_training_reward(self) -> list[Weights]:
        """The best first."""
        return [_weights(each) for each in self._ranked()[:MOST_SETTLED]]

    def favourite_step(self) -> int:
        """Of the best by training reward, or else the last."""
        return next((each.step for each in self._ranked()), self._learner.step)

    def _ranked(self) -> list[_Period]:
        return sorted((each for each in self._periods if each.decisions), key=_rank, reverse=True)

    def state_dict(self) -> dict[str, Any] | None:
        """Only the best by training reward, so that a checkpoint grows by one actor."""
        if not (ranked := self._ranked()):
            return None
        return {"stage": self._stage, "period": vars(ranked[0]) | {"end": min(ranked[0].end, self._learner.step)}}


def _rank(period: _Period) -> tuple[bool, float, int]:
    return *period.training_reward, period.step


def _weights(period: _Period) -> Weights:
    return Weights(f"the model of step {period.step}", period.state)
