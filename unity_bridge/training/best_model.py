"""The model that did best in evaluation."""

import logging
import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from unity_bridge.training.checkpoints import Checkpoints, Damaged, read_checkpoint

log = logging.getLogger(__name__)


def merit(rewards: Sequence[float]) -> float:
    """The mean less its standard error. What one lucky episode adds to the first, it adds to the second too."""
    return statistics.fmean(rewards) - statistics.stdev(rewards) / math.sqrt(len(rewards))


class BestModel:
    def __init__(self, behavior: str, checkpoints: Checkpoints, resume: bool) -> None:
        self._behavior, self._checkpoints = behavior, checkpoints
        self._record = [0, -math.inf]  # lessons done, and then merit
        # From its own file, which may be newer than the checkpoint that the run resumes from.
        if resume and checkpoints.best.checkpoint.exists():
            try:
                self._record = read_checkpoint(checkpoints.best.checkpoint)["record"]
            except Damaged as damage:
                log.warning("%s The next evaluation takes its place.", damage)

    def consider(self, rewards: Sequence[float], stage: int, files: Callable[[], tuple[dict[str, Any], bytes]]) -> None:
        """`files` gives the checkpoint's content and the model. Of equals, the later is kept."""
        if (record := [stage, merit(rewards)]) >= self._record:
            content, model = files()
            self._checkpoints.save_best({**content, "record": record}, model)
            if record > self._record:
                mean, path = statistics.fmean(rewards), self._checkpoints.best.model
                log.info("%s: the best model so far, with %.4g in evaluation, is %s", self._behavior, mean, path)
            self._record = record
