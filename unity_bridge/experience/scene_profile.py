"""What a scene has looked like to one behaviour. A checkpoint keeps this, so that a later run can tell a change."""

from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.transitions import Transitions

PROFILE = "scene_profile"  # This is a key of a checkpoint's `around`.
EPISODES = 96  # The scores of this many are kept.
RECENT_DECISIONS = 20_000  # The rewards' sizes are means over about this many.
SAMPLED_ROWS = 32  # A batch's observations are averaged over about this many rows, which keeps that cheap.
_NUMBERS = ("decisions", "longest_episode", "reward_range", "score_range", "reward_size", "reward_square")


class ValueRanges(NamedTuple):
    """Describes each value of a vector sensor, in flat arrays."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    square: np.ndarray  # This is the mean square.


class SceneProfile:
    """Keeps the ranges of a scene's vector observations and rewards, and the scores of its latest episodes."""

    def __init__(self, spec: BehaviorSpec) -> None:
        self._vectors = [index for index, each in enumerate(spec.sensors) if each.kind == "vector" and each.size]
        self.sensors: dict[int, ValueRanges] = {}
        self.decisions = self.longest_episode = 0
        self.reward_range, self.score_range = list[float](), list[float]()  # Each is the lowest and the highest.
        self.reward_size = self.reward_square = 0.0  # These are a decision's mean absolute and mean squared reward.
        self.scores: deque[float] = deque(maxlen=EPISODES)
        self.lengths: deque[int] = deque(maxlen=EPISODES)  # These belong to the same episodes.

    def add(self, data: Transitions) -> None:
        """Take in a batch."""
        recent_share = data.size / (min(self.decisions, RECENT_DECISIONS) + data.size)
        self.decisions += data.size
        self.longest_episode = max(self.longest_episode, int(data.step.max()) + 1)
        share, sampled = data.size / self.decisions, data.obs_index[:: data.size // SAMPLED_ROWS | 1]
        for index in self._vectors:
            values = (sent := data.observations.sensors[index]).reshape(len(sent), -1)
            some = values[sampled].astype(np.float64)
            new = ValueRanges(values.min(axis=0), values.max(axis=0), some.mean(axis=0), (some**2).mean(axis=0))
            old = self.sensors.get(index, new)
            means = (before + share * (now - before) for before, now in zip(old[2:], new[2:], strict=True))
            self.sensors[index] = ValueRanges(np.minimum(old.low, new.low), np.maximum(old.high, new.high), *means)
        rewards = data.scene_reward.astype(np.float64)
        self.reward_range = _widened(self.reward_range, rewards)
        self.reward_size += recent_share * (float(np.abs(rewards).mean()) - self.reward_size)
        self.reward_square += recent_share * (float(np.square(rewards).mean()) - self.reward_square)
        if len(scores := data.total_return[data.ends_in_lesson]):
            self.score_range = _widened(self.score_range, scores)
            self.scores.extend(scores[-EPISODES:].tolist())
            self.lengths.extend((data.step[data.ends_in_lesson][-EPISODES:] + 1).tolist())

    def as_dict(self) -> dict[str, Any]:
        """Return the profile in plain types."""
        sensors = {index: [column.tolist() for column in each] for index, each in self.sensors.items()}
        episodes = {"scores": list(self.scores), "lengths": list(self.lengths)}
        return {name: getattr(self, name) for name in _NUMBERS} | {"sensors": sensors, **episodes}

    @classmethod
    def from_dict(cls, spec: BehaviorSpec, values: Mapping[str, Any]) -> "SceneProfile":
        """Return the profile that `as_dict` described."""
        own = cls(spec)
        vars(own).update({name: values[name] for name in _NUMBERS})
        own.sensors = {index: ValueRanges(*map(np.array, each)) for index, each in values["sensors"].items()}
        own.scores.extend(values["scores"])
        own.lengths.extend(values.get("lengths") or [0] * len(own.scores))
        return own


def _widened(extremes: list[float], values: np.ndarray) -> list[float]:
    both = [*extremes, float(values.min()), float(values.max())]
    return [min(both), max(both)]
