"""The model that did best in evaluation, or in the play-off."""

import copy
import logging
import math
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from unity_bridge.checkpoints.files import Checkpoints, Damaged, read_checkpoint
from unity_bridge.checkpoints.weights import load_weights, under, weights_of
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
    """Unity chooses between sampling and the most likely actions by a tick box. This file plays as it was scored."""

    def __init__(self, behavior: str, checkpoints: Checkpoints, actor: Actor, resume: bool) -> None:
        self.weights: dict[str, Tensor] = {}  # the actor's, once there is such a model
        self.step, self.score_in_words = 0, ""
        self._behavior, self._checkpoints, self._actor = behavior, checkpoints, actor
        self._record = [0, -math.inf]  # lessons done, and then the lower bound
        # From its own file, which may be newer than the checkpoint that the run resumes from.
        if resume and checkpoints.best.checkpoint.exists():
            try:
                self._restore(read_checkpoint(checkpoints.best.checkpoint))
            except Damaged as damage:
                log.warning("%s The next best model takes its place.", damage)

    @property
    def is_scored(self) -> bool:
        return bool(self.score_in_words)

    def _restore(self, content: dict[str, Any]) -> None:
        best, actor = self._checkpoints.best, copy.deepcopy(self._actor)
        load_weights(best.checkpoint, actor, under("actor", content["agent"]))
        # Before format 3 its model sampled, and so did not play as it had been scored.
        if content["written_as"] < 3 or not best.model.exists() or _is_older(best.model, best.checkpoint):
            self._checkpoints.renew_best_model(_exported(actor, content))
        self._adopt(content)

    def _adopt(self, content: dict[str, Any]) -> None:
        self._record, self.step, self.weights = content["record"], content["step"], under("actor", content["agent"])
        score = f"{content['reward']:.4g}" if "reward" in content else f"at least {self._record[1]:.4g}"
        self.score_in_words = f"scored {score} in evaluation at step {self.step}" * math.isfinite(self._record[1])

    def consider(self, rewards: Sequence[float], stage: int, checkpoint: Callable[[], dict[str, Any]]) -> None:
        """The actor as it now is, with its most likely actions. Of equals, the later is kept."""
        if (record := [stage, lower_bound(rewards)]) >= (before := self._record):
            self.replace(checkpoint(), self._actor, False, stage, rewards)
            if record > before:
                model = self._checkpoints.best.model
                log.info("%s: the best model so far is %s, which %s.", self._behavior, model, self.score_in_words)

    def replace(
        self, checkpoint: dict[str, Any], actor: Actor, samples: bool, stage: int, rewards: Sequence[float] | None
    ) -> None:
        """With this checkpoint, and `actor` in place of its own."""
        weights = {f"actor.{name}": tensor for name, tensor in weights_of(actor).items()}
        record = {"record": [stage, lower_bound(rewards) if rewards else -math.inf], "samples": samples}
        record |= {"reward": statistics.fmean(rewards)} if rewards else {}
        content = {**checkpoint, "agent": checkpoint["agent"] | weights, **record}
        self._checkpoints.save_best(content, _exported(actor, content))
        self._adopt(content)


def _exported(actor: Actor, content: dict[str, Any]) -> bytes:
    samples = content.get("samples", False)
    return export_onnx(actor, deterministic=not samples, always_samples=samples)
