"""`bridge: evaluation`: test episodes now and then, which also renew the best model."""

import logging
import statistics
from collections.abc import Callable, Mapping

from unity_bridge.checkpoints.weights import weights_of
from unity_bridge.config.evaluation import EvaluationSettings
from unity_bridge.evaluation.best_model import BestModel, Record
from unity_bridge.evaluation.candidates import Candidate
from unity_bridge.evaluation.episodes import Episode
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.metrics import pace, schema

log = logging.getLogger(__name__)

# It plays a behaviour's candidate, or else its newest weights. It returns None if the episodes could not be finished.
Play = Callable[[str, EvaluationSettings, Candidate | None], list[Episode] | None]


class EvaluationCallback(Callback):
    """Scores each behaviour's newest weights at a summary, and offers them as its best model."""

    def __init__(self, run: Run, play: Play, best: Mapping[str, BestModel]) -> None:
        self._run, self._play, self._best = run, play, best
        self._settings = run.config.bridge.evaluates or EvaluationSettings()
        self._evaluated_at: dict[str, int] = {}
        # This has the best model's scores since the run was started, by behaviour and environment parameters.
        self._scores_to_beat: dict[tuple[str, str], list[float]] = {}

    def on_start(self, learner: Learner) -> None:
        """Count the interval from the step at which the behaviour starts."""
        self._evaluated_at[learner.name] = learner.step

    def on_summary(self, learner: Learner, scalars: dict[str, float]) -> None:
        """Play the test episodes if they are due, and add their means to the summary."""
        interval = self._settings.interval or learner.settings.summary_freq
        is_due = learner.finished or learner.step // interval > self._evaluated_at[learner.name] // interval
        if not is_due or learner.is_interrupted:
            return
        self._evaluated_at[learner.name] = learner.step
        with self._run.seconds.log_time(pace.EVALUATING, reduce="lifetime_sum"):
            if not (episodes := self._play(learner.name, self._settings, None)):
                return
            self._challenge(learner, [each.score for each in episodes])
        scalars[schema.EVAL_EPISODE_REWARD] = statistics.fmean(each.reward for each in episodes)
        scalars[schema.EVAL_EPISODE_LENGTH] = statistics.fmean(each.length for each in episodes)
        if any(each.group_reward for each in episodes):
            scalars[schema.EVAL_GROUP_REWARD] = statistics.fmean(each.group_reward for each in episodes)

    def _challenge(self, learner: Learner, scores: list[float]) -> None:
        """After a resume or a change of lesson, the best model is scored again first, as the scene may differ."""
        best, parameters = self._best[learner.name], self._run.parameters_in_words
        key = learner.name, parameters
        if best.is_scored:
            if key not in self._scores_to_beat:
                if not (episodes := self._play(learner.name, self._settings, best.holder)):
                    return
                self._scores_to_beat[key] = [each.score for each in episodes]
            if not best.is_beaten_by(scores, self._scores_to_beat[key], parameters):
                return
        summary = f"scored {statistics.fmean(scores):.4g} in evaluation at step {learner.step}"
        newest = Candidate("the last model", weights_of(learner.agent.actor))
        best.replace(learner.state_dict(), newest, Record(summary, False, scores, parameters))
        self._scores_to_beat[key] = scores
        model = self._run.checkpoints_of(learner.name).best.model
        log.info("%s: the best model so far is %s, which %s.", learner.name, model, summary)
