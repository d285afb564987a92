"""The few versions of an actor that may be a run's best."""

import copy
import math
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from unity_bridge.checkpoints.weights import weights_of
from unity_bridge.experience.transitions import Transitions
from unity_bridge.export.tempering import tempered
from unity_bridge.networks.actor import Actor

SMALLEST_GAP, GAP_SHARE = 500, 0.05  # Snapshots are this far apart: in decisions, and as a share of the steps so far.
AVERAGED = 4  # This many recent snapshots are averaged with the last actor.
MOST_SETTLED, MOST_OPEN = 4, 10  # These many snapshots are kept whose episodes have ended, and have not.
MAX_OPEN_EPISODES = 200_000  # A reset or a crash leaves episodes that never end.


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model that may be shipped: an actor's weights, and the way in which it chooses its actions."""

    origin: str  # This completes the sentence "It is ...".
    weights: dict[str, Tensor]
    samples: bool = True  # Otherwise it takes its most likely actions.
    file: bytes | None = None  # An ONNX model plays in place of weights that have been lost.
    temperature: float | None = None  # It samples at this one. None leaves the actor as it is.

    def has_weights_of(self, other: "Candidate") -> bool:
        """Tell whether two candidates of one actor are the same network."""
        return all(torch.equal(own, other.weights[name]) for name, own in self.weights.items())

    def actor_like(self, actor: Actor) -> Actor:
        """Return a copy of `actor` that has these weights, and this temperature."""
        own = copy.deepcopy(actor)
        own.load_state_dict(self.weights)
        return own if self.temperature is None else tempered(own, self.temperature)


@dataclass(eq=False)
class _Period:
    """A snapshot, and the training from it to the next one."""

    step: int
    state: dict[str, Tensor]
    end: float = math.inf
    returns: float = 0.0  # This sums the episodes that were under way in the period.
    episodes: int = 0
    rewards: float = 0.0
    decisions: int = 0

    def rank(self) -> tuple[bool, float, int]:
        """Return its training reward per episode or, where none has ended, per decision. Later beats earlier."""
        if self.episodes:
            return True, self.returns / self.episodes, self.step
        return False, self.rewards / self.decisions if self.decisions else -math.inf, self.step

    def candidate(self) -> Candidate:
        """Return the snapshot as a candidate."""
        return Candidate(f"the model of step {self.step}", self.state)


class Position(NamedTuple):
    """How far a behaviour's training has come."""

    step: int
    updates: int
    stage: int  # This counts the lessons that are done.


class Candidates:
    """Keeps snapshots of an actor as it trains, and notes what a play-off needs to know of the scene.

    An episode's reward is credited to every version of the policy that acted in it.
    """

    def __init__(self, actor: Actor, start: Position, saved: dict[str, Any] | None = None) -> None:
        self.actor = actor
        self.agents = 1  # This many play at once.
        self.longest_episode = 0  # It is in decisions, and stays 0 until an episode has ended.
        self.extremes: list[float] = []  # These are the lowest and the highest score of a training episode.
        self._last_signs: set[float] = set()  # These are the signs of the episodes' last rewards.
        self._first_step = self._step = start.step
        self._updates, self._stage = start.updates, saved["stage"] if saved else start.stage
        self._periods = [_Period(**saved["period"])] if saved else []
        self._recent: deque[_Period] = deque(maxlen=AVERAGED)
        self._starts: dict[int, int] = {}  # This has the run's step at each open episode's beginning.
        self._longest_span = 0  # It is the most steps of the run that one episode has lasted.

    def add(self, data: Transitions, now: Position) -> None:
        """Take in rows that have been learned from, and take a snapshot if one is due."""
        step = self._step = now.step
        if now.stage != self._stage:  # Rewards from different lessons do not compare.
            self._periods, self._starts, self.extremes, self._stage = [], {}, [], now.stage
        self._starts |= dict.fromkeys(data.episode_id[data.step == 0].tolist(), step - data.size)
        if len(ended := np.flatnonzero(data.ends_in_lesson)):
            starts = np.array([self._starts.pop(each, step - data.size) for each in data.episode_id[ended].tolist()])
            self._credit(starts, data.total_return[ended])
            self._last_signs.update(np.sign(data.scene_reward[ended]).tolist())
            self.longest_episode = max(self.longest_episode, int(data.step[ended].max()) + 1)
        if self._periods and (period := self._periods[-1]).end == math.inf:
            period.rewards += float(data.scene_reward.sum())
            period.decisions += data.size
        since = step - (self._recent[-1].step if self._recent else self._first_step)
        if now.updates > self._updates and since >= max(SMALLEST_GAP, GAP_SHARE * step):
            self._updates, self.agents = now.updates, max(self.agents, len(np.unique(data.episode_id)) - len(ended))
            self._begin_period(step)

    def _credit(self, starts: np.ndarray, returns: np.ndarray) -> None:
        first, seen = int(starts.min()), [*self.extremes, float(returns.min()), float(returns.max())]
        self._longest_span, self.extremes = max(self._longest_span, self._step - first), [min(seen), max(seen)]
        for period in (each for each in self._periods if each.end > first):
            overlaps = starts < period.end
            period.returns += float(returns[overlaps].sum())
            period.episodes += int(overlaps.sum())

    def _begin_period(self, step: int) -> None:
        for period in self._periods:
            period.end = min(period.end, step)
        self._recent.append(new := _Period(step, weights_of(self.actor)))
        waiting = [each for each in self._periods if each.end + self._longest_span >= step]
        settled = sorted(set(self._periods) - set(waiting), key=_Period.rank)[-MOST_SETTLED:]
        self._periods = [*settled, *(waiting[::2] if len(waiting) >= MOST_OPEN else waiting), new]
        if len(self._starts) > MAX_OPEN_EPISODES:
            self._starts = dict(list(self._starts.items())[-MAX_OPEN_EPISODES // 2 :])

    @property
    def slowness(self) -> float:
        """The share of this training's time that its longest episode took. It is 1 if none has ended."""
        return self._longest_span / (self._step - self._first_step) if self._longest_span else 1.0

    @property
    def stakes(self) -> float:
        """The most that a training episode has won or lost, or 0 before any has ended."""
        return max(map(abs, self.extremes), default=0.0)

    @property
    def wins_and_loses(self) -> bool:
        """Whether episodes have ended with a reward and with a fine, as games against a scripted opponent do."""
        return self._last_signs >= {-1, 1}

    def last(self) -> Candidate:
        """Return the actor as it is now."""
        return Candidate("the last model", weights_of(self.actor))

    def average(self) -> list[Candidate]:
        """Return the average of the last actor and recent ones, or nothing before there are weights to average."""
        states = [each.weights for each in (*self.recent(), self.last())]
        mean = {
            name: torch.stack([each[name] for each in states]).mean(dim=0) if last.is_floating_point() else last
            for name, last in states[-1].items()
        }
        return [Candidate("the average of recent weights", mean)] if len(states) > 1 else []

    def recent(self) -> list[Candidate]:
        """Return the latest snapshots, the oldest first."""
        return [each.candidate() for each in self._recent if each.step < self._step]

    def by_training_reward(self) -> list[Candidate]:
        """Return the snapshots that earned most in training, the best first."""
        return [each.candidate() for each in self._ranked()[:MOST_SETTLED]]

    def _ranked(self) -> list[_Period]:
        return sorted((each for each in self._periods if each.decisions), key=_Period.rank, reverse=True)

    def state_dict(self) -> dict[str, Any] | None:
        """Return only the best snapshot by training reward, so that a checkpoint grows by one actor."""
        if not (ranked := self._ranked()):
            return None
        return {"stage": self._stage, "period": vars(ranked[0]) | {"end": min(ranked[0].end, self._step)}}
