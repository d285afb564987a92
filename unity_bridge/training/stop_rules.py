"""When a behaviour has trained enough, before its `max_steps`."""

import math
import statistics
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

from unity_bridge.config.judging import StopRule

EPISODES = 100


class StopWatch:
    def __init__(self, rule: StopRule, by_evaluation: bool) -> None:
        self.reason: str | None = None
        self._rule, self._by_evaluation = rule, by_evaluation
        self._rewards: deque[float] = deque(maxlen=rule.episodes or EPISODES)
        self._deadline = time.monotonic() + 60 * (rule.minutes or math.inf)
        self._best, self._best_step, self._stage = -math.inf, 0, 0

    def add_episodes(self, rewards: Iterable[float], stage: int) -> None:
        """`stage` counts the lessons that are done. Rewards from different ones do not compare."""
        if stage != self._stage:
            self._best, self._stage = -math.inf, stage
            self._rewards.clear()
        self._rewards.extend(rewards)

    def check_clock(self) -> None:
        if time.monotonic() > self._deadline:
            self.reason = self.reason or f"it has trained for {self._rule.minutes:g} minutes"

    def check_reward(self, step: int, evaluated: float | None, in_last_lesson: bool) -> None:
        """At each summary, with the mean reward of the evaluation if there was one."""
        mean, rule = evaluated, self._rule
        if not self._by_evaluation and len(self._rewards) == self._rewards.maxlen:
            mean = statistics.fmean(self._rewards)
        if mean is None or self.reason:
            return
        if mean > self._best + (rule.min_improvement or 0):
            self._best, self._best_step = mean, step
        if rule.reward is not None and mean >= rule.reward and in_last_lesson:
            self.reason = f"its mean reward, {mean:.4g}, has reached {rule.reward:g}"
        elif rule.plateau_steps and step - self._best_step >= rule.plateau_steps:
            self.reason = f"its mean reward has not risen above {self._best:.4g} since step {self._best_step}"

    def get_state(self) -> dict[str, Any]:
        return {"best": self._best, "best_step": self._best_step, "stage": self._stage, "rewards": list(self._rewards)}

    def set_state(self, state: dict[str, Any]) -> None:
        self._best, self._best_step, self._stage = state["best"], state["best_step"], state["stage"]
        self._rewards.extend(state["rewards"])
