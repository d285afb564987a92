"""Which file a run names as each behaviour's model for Unity."""

import logging
from pathlib import Path

from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.running.callbacks.evaluation import EvaluationCallback

log = logging.getLogger(__name__)


class ModelChoice(Callback):
    """A score stands only beside a file that earned it. Training's episodes were many older models'."""

    def __init__(self, run: Run, evaluation: EvaluationCallback | None = None) -> None:
        self.models: dict[str, Path] = {}
        self._run, self._evaluation = run, evaluation

    def on_end(self, learner: Learner) -> None:
        name, files = learner.name, learner.checkpoints
        last, best = files.newest_model(learner.step), self._evaluation and self._evaluation.best[name].description
        if (chosen := files.best.model if best else last).is_file():
            self.models[name] = chosen
        if not learner.learns or learner.step == learner.first_step:
            return
        for path in {files.final_model, files.best.model} & self._run.renewals.pending.keys():
            log.warning("%s is out of date. Close the program that holds it, and --resume writes it.", path)
        if best:
            log.info("%s: the model for Unity is %s. The last one, unscored, is %s", name, best, last)
        else:
            log.info("%s: the model for Unity, which unity-bridge eval can score, is %s", name, last)
