"""What is decided about a behaviour at each summary: to evaluate it, to keep it as the best, and to stop."""

import statistics
from collections.abc import Callable
from typing import Any

from unity_bridge.experience.scores import Score
from unity_bridge.metrics import schema
from unity_bridge.training.best_model import BestModel
from unity_bridge.training.run import Run
from unity_bridge.training.stop_rules import StopWatch
from unity_bridge.training.summaries import Summaries


class Judge:
    def __init__(self, behavior: str, run: Run, best: BestModel, step: int, summary_freq: int) -> None:
        evaluation = run.config.bridge.evaluates
        self.examine: Callable[[], list[Score] | None] | None = None  # the loop's, which has the players
        self.watch = StopWatch(run.config.bridge.stop_rule(behavior), by_evaluation=evaluation is not None)
        self.best = best
        self._interval = (evaluation and evaluation.interval) or summary_freq
        self._examined_at, self._last_stage = step, run.config.last_stage

    def judge(self, step: int, is_last: bool, summaries: Summaries, checkpoint: Callable[[], dict[str, Any]]) -> None:
        """Before the summary at this step is written. A member of a group is judged with the group's reward added."""
        mean = None
        if self.examine is not None and (is_last or step // self._interval > self._examined_at // self._interval):
            self._examined_at = step
            if scores := self.examine():
                own, length, group, _ = map(statistics.fmean, zip(*scores, strict=True))
                self.best.consider([each.reward + each.group_reward for each in scores], summaries.stage, checkpoint)
                summaries.record({schema.EVAL_EPISODE_REWARD: own, schema.EVAL_EPISODE_LENGTH: length})
                if any(each.group_reward for each in scores):
                    summaries.record({schema.EVAL_GROUP_REWARD: group})
                mean = own + group
        self.watch.check_reward(step, mean, in_last_lesson=summaries.stage >= self._last_stage)
