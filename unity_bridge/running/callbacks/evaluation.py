"""`bridge: evaluation`: test episodes now and then, and the best model kept."""

import statistics
from collections.abc import Callable, Mapping

from unity_bridge.checkpoints.best_model import BestModel
from unity_bridge.config.evaluation import EvaluationSettings
from unity_bridge.experience.scores import Score
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.metrics import pace, schema


class EvaluationCallback(Callback):
    """A member of a group is ranked with the group's reward added."""

    def __init__(
        self, run: Run, play: Callable[[str, EvaluationSettings], list[Score] | None], best: Mapping[str, BestModel]
    ) -> None:
        self._best = best
        self._run, self._play, self._settings = run, play, run.config.bridge.evaluates or EvaluationSettings()
        self._evaluated_at: dict[str, int] = {}

    def on_start(self, learner: Learner) -> None:
        self._evaluated_at[learner.name] = learner.step

    def on_summary(self, learner: Learner, scalars: dict[str, float]) -> None:
        interval = self._settings.interval or learner.settings.summary_freq
        is_due = learner.finished or learner.step // interval > self._evaluated_at[learner.name] // interval
        if not is_due or learner.is_interrupted:
            return
        self._evaluated_at[learner.name] = learner.step
        with self._run.seconds.log_time(pace.EVALUATING, reduce="lifetime_sum"):
            scores = self._play(learner.name, self._settings)
        if scores:
            own, length, group, _ = map(statistics.fmean, zip(*scores, strict=True))
            totals = [each.reward + each.group_reward for each in scores]
            self._best[learner.name].consider(totals, self._run.stage, learner.state_dict)
            scalars |= {schema.EVAL_EPISODE_REWARD: own, schema.EVAL_EPISODE_LENGTH: length}
            if any(each.group_reward for each in scores):
                scalars[schema.EVAL_GROUP_REWARD] = group
