"""`bridge: stop`: when a behaviour has trained enough, before its `max_steps`."""

import math
import statistics
import time
from collections import deque
from typing import Any

from unity_bridge.config.evaluation import StopRule
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.metrics import schema

EPISODES = 100


class _History:
    """One behaviour's rewards, within one stage of the curricula."""

    def __init__(self, rule: StopRule) -> None:
        self.rule, self.deadline = rule, time.monotonic() + 60 * (rule.minutes or math.inf)
        self.rewards: deque[float] = deque(maxlen=rule.episodes or EPISODES)
        self.best, self.best_step, self.stage = -math.inf, 0, 0


class EarlyStopCallback(Callback):
    """Stops a behaviour by its rules. It goes by evaluation's rewards if the run has those, and else by training's."""

    state_key = "judge"

    def __init__(self, run: Run) -> None:
        self._run, self._histories = run, dict[str, _History]()

    def _history(self, learner: Learner) -> _History:
        if learner.name not in self._histories:
            self._histories[learner.name] = _History(self._run.config.bridge.stop_rule(learner.name))
        return self._histories[learner.name]

    def on_start(self, learner: Learner) -> None:
        """Start the behaviour's clock."""
        self._history(learner)  # Making the history starts its clock.

    def on_batch(self, learner: Learner, data: Transitions) -> None:
        """Note the episodes that have ended, with their groups' rewards. A new lesson clears them."""
        history, stage = self._history(learner), self._run.stage
        if stage != history.stage:
            history.best, history.stage = -math.inf, stage
            history.rewards.clear()
        history.rewards.extend(data.total_return[data.ends_in_lesson].tolist())

    def on_scene_change(self, learner: Learner, description: str) -> None:
        """Forget the rewards from the scene as it was."""
        (history := self._history(learner)).best = -math.inf
        history.rewards.clear()

    def on_turn(self, learner: Learner) -> None:
        """Stop the behaviour if its minutes are over."""
        if time.monotonic() > (history := self._history(learner)).deadline and self._run.training:
            learner.stop(f"it has trained for {history.rule.minutes:g} minutes")

    def on_summary(self, learner: Learner, scalars: dict[str, float]) -> None:
        """Stop the behaviour if its reward has reached the target, or has not risen for too long."""
        history, step = self._history(learner), learner.step
        if learner.is_interrupted or not self._run.training or (mean := self._mean(history, scalars)) is None:
            return
        rule = history.rule
        if mean > history.best + (rule.min_improvement or 0):
            history.best, history.best_step = mean, step
        if rule.reward is not None and mean >= rule.reward and self._run.stage >= self._run.config.last_stage:
            learner.stop(f"its mean reward, {mean:.4g}, has reached {rule.reward:g}")
        elif rule.plateau_steps and step - history.best_step >= rule.plateau_steps:
            learner.stop(f"its mean reward has not risen above {history.best:.4g} since step {history.best_step}")

    def _mean(self, history: _History, scalars: dict[str, float]) -> float | None:
        if not self._run.config.bridge.evaluates:
            return statistics.fmean(history.rewards) if len(history.rewards) == history.rewards.maxlen else None
        own = scalars.get(schema.EVAL_EPISODE_REWARD)
        return None if own is None else own + scalars.get(schema.EVAL_GROUP_REWARD, 0)

    def state_dict(self, learner: Learner) -> dict[str, Any]:
        """Return the best mean so far, and the latest rewards."""
        own = self._history(learner)
        return {"best": own.best, "best_step": own.best_step, "stage": own.stage, "rewards": list(own.rewards)}

    def load_state_dict(self, learner: Learner, state: dict[str, Any]) -> None:
        """Take up what `state_dict` returned."""
        own = self._history(learner)
        own.best, own.best_step, own.stage = state["best"], state["best_step"], state["stage"]
        own.rewards.extend(state["rewards"])
