"""Samples the raw experience that the checks look at: a long sample as a run starts, and shorter ones later."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from unity_bridge.diagnosis import action_effects
from unity_bridge.diagnosis.action_effects import Trials
from unity_bridge.diagnosis.episodes import EpisodeStats
from unity_bridge.diagnosis.sensor_ranges import SensorRange
from unity_bridge.experience import tables, transitions
from unity_bridge.experience.action_changes import ActionChanges
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import Actions
from unity_bridge.experience.transitions import Transitions

FIRST_SAMPLE, LATER_SAMPLE, LONGEST_GAP = 5000, 2000, 500_000
TRIALS = 4000
ROWS_AT_ONCE, VALUES_AT_ONCE = 1000, 2**22
ACTION_BINS, MOST_ACTIONS_LISTED = 10, 64


class Evidence:
    """Gathers one behaviour's episode statistics, sensor ranges and actions from samples of consecutive decisions.

    `steps` is the number of steps that the run has left. The effects of actions are tested only if the policy
    `acts_at_random` at first.
    """

    def __init__(self, spec: BehaviorSpec, to_unity: Callable[[Actions], Actions], steps: int, acts_at_random: bool):
        self.spec, self.episodes = spec, EpisodeStats()
        self.sensors = [SensorRange(index, sensor) for index, sensor in enumerate(spec.sensors) if sensor.size]
        self.actions: Actions | None = None  # These are the latest sample's actions, in Unity's range.
        self._changes, self._changes_so_far = ActionChanges(), ActionChanges()  # The first are those actions'.
        self.effects: list[bool | None] = []
        self.reward_is_steady = False  # This is True if most decisions of the first sample had the same reward.
        self._to_unity, self._steps = to_unity, steps
        self._from, self._until = 0, FIRST_SAMPLE
        self._rows_at_once = min(ROWS_AT_ONCE, VALUES_AT_ONCE // sum(each.size for each in spec.sensors))
        self._waiting: list[Transitions] = []
        self._waiting_rows, self._tests_effects = 0, acts_at_random
        self._actions: deque[Actions] = deque(maxlen=100)
        self._trials: deque[Trials] = deque()

    def add(self, data: Transitions) -> bool:
        """Take a batch, and return True if it completed a sample, so that there is something new to check."""
        episodes = self.episodes
        episodes.add(data)
        if episodes.decisions <= self._from:
            return False
        self._waiting.append(data)
        self._waiting_rows += data.size
        if episodes.decisions >= self._until and (self._from or episodes.has_explored):
            self.end_sample()
            return True
        if self._waiting_rows >= self._rows_at_once:
            self._analyse_waiting()
        return False

    def _analyse_waiting(self) -> None:
        data, self._waiting, self._waiting_rows = transitions.join(self._waiting), [], 0
        for sensor in self.sensors:
            sensor.add(data)
        self._actions.append(action := self._to_unity(data.action))
        self._changes_so_far.add(data, action)
        if self._tests_effects:
            self._trials.append(Trials.of(self.spec, data, action))
            while sum(len(each.step) for each in self._trials) - len(self._trials[0].step) >= TRIALS:
                self._trials.popleft()

    def end_sample(self) -> None:
        """Analyse the current sample, and schedule the next to end when the decisions have doubled, at the latest."""
        if self._waiting:
            self._analyse_waiting()
        if self._actions and (self.actions is None or sum(len(each.discrete) for each in self._actions) >= 500):
            self.actions, self._changes = tables.concatenate(list(self._actions)), self._changes_so_far
        if self._trials and self.episodes.has_explored:
            trials = tables.take(tables.concatenate(list(self._trials)), slice(-TRIALS, None))
            self.effects = action_effects.effects(self.spec.actions, trials)
            self.reward_is_steady = np.isclose(trials.reward, np.median(trials.reward)).mean() > 0.8
        self._tests_effects, self._changes_so_far = False, ActionChanges()
        self._actions.clear()
        self._trials.clear()
        now = self.episodes.decisions
        self._until = min(now + min(now, LONGEST_GAP), self._steps) if now < self._steps else np.iinfo(np.int64).max
        self._from = max(self._until - LATER_SAMPLE, now)

    def sensors_as_dicts(self) -> list[dict[str, Any]]:
        """Return the range of each sensor that has sent something, in the form that `diagnosis.json` stores."""
        return [each.as_dict() for each in self.sensors if each.rows]

    def action_shares(self) -> list[dict[str, Any]]:
        """Return a histogram of each action: over equal bins from -1 to 1, or over a discrete branch's choices.

        Each comes with the action's mean change between decisions, where episodes have more than one.
        """
        if self.actions is None:
            return []
        continuous, discrete = (each.T[:MOST_ACTIONS_LISTED] for each in self.actions)
        counts = {
            "continuous": [np.histogram(each.clip(-1, 1), ACTION_BINS, (-1, 1))[0] for each in continuous],
            "branch": list(map(np.bincount, discrete, [None] * len(discrete), self.spec.actions.branches)),
        }
        means, split = np.round(self._changes.means, 4).tolist(), self.spec.actions.continuous
        changes = {"continuous": means[:split], "branch": means[split:]}
        return [
            {"kind": kind, "index": index, "shares": (each / each.sum()).round(4).tolist()}
            | ({"change": changes[kind][index]} if means else {})
            for kind, of_kind in counts.items()
            for index, each in enumerate(of_kind)
        ]
