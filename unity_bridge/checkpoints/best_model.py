"""The model that did best in evaluation."""

import copy
import logging
import math
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from unity_bridge.checkpoints.files import Checkpoints, Damaged, read_checkpoint
from unity_bridge.checkpoints.weights import load_weights, under
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.export import export_onnx

log = logging.getLogger(__name__)


def lower_bound(rewards: Sequence[float]) -> float:
    """The mean less its standard error. What one lucky episode adds to the first, it adds to the second too."""
    return statistics.fmean(rewards) - statistics.stdev(rewards) / math.sqrt(len(rewards))


def _is_older(model: Path, checkpoint: Path) -> bool:
    """The model is written second, so this one was held by another program, or the run was killed between the two."""
    return model.stat().st_mtime < checkpoint.stat().st_mtime


class BestModel:
    """Evaluation plays the most likely actions. Unity samples by default, so that choice is built into the file."""

    def __init__(self, behavior: str, checkpoints: Checkpoints, actor: Actor, resume: bool) -> None:
        self._behavior, self._checkpoints, self._actor = behavior, checkpoints, actor
        self._record = [0, -math.inf]  # lessons done, and then merit
        self.description: str | None = None  # for the user, once there is such a model
        # From its own file, which may be newer than the checkpoint that the run resumes from.
        if resume and checkpoints.best.checkpoint.exists():
            try:
                self._restore(read_checkpoint(checkpoints.best.checkpoint))
            except Damaged as damage:
                log.warning("%s The next evaluation takes its place.", damage)

    def _restore(self, content: dict[str, Any]) -> None:
        best = self._checkpoints.best
        # Before format 3 its model sampled, and so did not play as it had been scored.
        if content["written_as"] < 3 or not best.model.exists() or _is_older(best.model, best.checkpoint):
            actor = copy.deepcopy(self._actor)
            load_weights(best.checkpoint, actor, under("actor", content["agent"]))
            self._checkpoints.renew_best_model(export_onnx(actor, deterministic=True))
        self._adopt(content)

    def _adopt(self, content: dict[str, Any]) -> None:
        self._record = content["record"]
        score = f"{content['reward']:.4g}" if "reward" in content else f"at least {self._record[1]:.4g}"
        self.description = (
            f"{self._checkpoints.best.model}, which scored {score} in evaluation at step {content['step']}"
        )

    def consider(self, rewards: Sequence[float], stage: int, checkpoint: Callable[[], dict[str, Any]]) -> None:
        """Of the actor as it now is. Of equals, the later is kept."""
        if (record := [stage, lower_bound(rewards)]) >= self._record:
            content, is_better = (
                {**checkpoint(), "record": record, "reward": statistics.fmean(rewards)},
                record > self._record,
            )
            self._checkpoints.save_best(content, export_onnx(self._actor, deterministic=True))
            self._adopt(content)
            if is_better:
                log.info("%s: the best model so far is %s.", self._behavior, self.description)
