"""`<Behavior>-best.onnx`, the model to ship, and the one rule by which it is replaced."""

import dataclasses
import hashlib
import logging
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from unity_bridge.checkpoints.files import Checkpoints, Damaged, read_checkpoint
from unity_bridge.checkpoints.weights import shapes_of, under
from unity_bridge.common.errors import BridgeError
from unity_bridge.evaluation.candidates import Candidate
from unity_bridge.evaluation.intervals import mean_score
from unity_bridge.evaluation.model_card import with_card
from unity_bridge.evaluation.ranking import is_better
from unity_bridge.export.exporter import export_onnx
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.export.unity_rules import check_model
from unity_bridge.networks.actor import Actor

log = logging.getLogger(__name__)

ORIGIN = "the best model from before"


@dataclass(frozen=True)
class Record:
    """How the best model was scored. It is stored under `best` in `<Behavior>-best.pt`."""

    summary: str = ""  # This completes the sentence "It ...", and is empty for a model that has no score.
    samples: bool | None = None  # None leaves the choice to Deterministic Inference in Unity.
    scores: list[float] = field(default_factory=list)  # It is empty for games and for unfinished episodes.
    parameters: str | None = None  # These are the environment parameters of that test, if they are known.
    played_off_at: int | None = None  # This is the run's step at the last full play-off.
    temperature: float | None = None  # The file samples at this one. The stored weights are as they were trained.
    card: str | None = None  # This is the text of the file's model card, which a play-off writes.


class BestModel:
    """A scored model gives way only to one that has beaten it in the scene as it is now, and a copy of it is kept."""

    def __init__(self, checkpoints: Checkpoints, actor: Actor) -> None:
        self.record = Record()
        self.holder: Candidate | None = None  # It is None until there is a best model.
        self._checkpoints, self._actor = checkpoints, actor
        self._content: dict[str, Any] = {}

    @property
    def is_scored(self) -> bool:
        """Whether there is a model that a newer one must beat."""
        return bool(self.record.summary)

    def restore(self) -> None:
        """Read the run's best model, and write its ONNX file again if that is missing, damaged or out of date."""
        path, model = self._checkpoints.best.checkpoint, self._checkpoints.best_model()
        content: dict[str, Any] = {}
        try:
            content = read_checkpoint(path) if path.exists() else {}
        except Damaged as damage:
            log.warning("%s", damage)
        if "best" in content and shapes_of(under("actor", content["agent"])) == shapes_of(self._actor.state_dict()):
            self._adopt(content)
            if model is None or _digest(model) != content.get("model_sha256"):
                self._write(content, keeps_copy=model is not None and _is_sound(model))
                if model != self._checkpoints.best_model():
                    log.info("%s did not match its checkpoint, and is written again.", self._checkpoints.best.model)
        elif model is not None and _is_sound(model) and self._fits(model):
            self.record = Record("is from before, and the record of its score is lost")
            self.holder = Candidate(ORIGIN, {}, file=model)

    def _fits(self, model: bytes) -> bool:
        """A file that cannot play in this scene cannot defend its place, but it is still copied before it goes."""
        try:
            (session := OnnxModel(model)).require_fit(self._actor.spec)
        except BridgeError:
            return False
        return session.memory_size <= self._actor.state_size

    def stored_scores(self, parameters: str | None) -> list[float]:
        """Return the scores that the model had earlier, if it had them under these environment parameters."""
        return self.record.scores if self.record.parameters in (None, parameters) else []

    def is_beaten_by(self, scores: Sequence[float], own: Sequence[float], parameters: str) -> bool:
        """Tell whether a challenger's `scores` beat those that this model has just had in the same scene.

        Its stored scores count too, so that a few unlucky episodes cannot unseat it. They do not if its new ones show
        that the scene has changed.
        """
        stored = [] if own is self.record.scores else self._still_true(own, parameters)
        return is_better(scores, own, errors=0) and is_better(scores, [*own, *stored])

    def is_outdated_by(self, record: Record) -> bool:
        """Tell whether a new test of this model says more than its stored record does."""
        return not record.scores or len(record.scores) >= len(self._still_true(record.scores, record.parameters))

    def _still_true(self, own: Sequence[float], parameters: str | None) -> list[float]:
        stored, (_, low, high) = self.stored_scores(parameters), mean_score(own)
        if not stored or low is None or high is None:
            return stored
        return stored if low <= statistics.fmean(stored) <= high else []

    def replace(self, checkpoint: Mapping[str, Any], winner: Candidate, record: Record) -> None:
        """Make `winner` the best model. Its weights take the place of the actor's in `checkpoint`."""
        weights = {f"actor.{name}": tensor for name, tensor in winner.weights.items()}
        self._write({**checkpoint, "agent": checkpoint["agent"] | weights, "best": vars(record)}, keeps_copy=True)

    def confirm(self, **changes: Any) -> None:
        """Keep the model, and change these fields of its record. Its file is written again only for a new card."""
        card, self.record = self.record.card, dataclasses.replace(self.record, **changes)
        if not self._content:
            return
        self._content["best"] = vars(self.record)
        if self.record.card == card:
            self._checkpoints.save_best(self._content, None)
        else:
            self._write(self._content, keeps_copy=False)

    def _write(self, content: dict[str, Any], keeps_copy: bool) -> None:
        record, actor = Record(**content["best"]), _holder_in(content).actor_like(self._actor)
        network = export_onnx(actor, deterministic=record.samples is False, always_samples=record.samples is True)
        model, before = with_card(network, record.card), self._checkpoints.best_model()
        is_new = model != before
        if keeps_copy and not (before or b"").startswith(network):
            self._checkpoints.keep_copy_of_best()
        content = {key: x for key, x in content.items() if key != "written_as"} | {"model_sha256": _digest(model)}
        self._checkpoints.save_best(content, model if is_new else None)
        self._adopt(content)

    def _adopt(self, content: dict[str, Any]) -> None:
        self._content, self.record = content, Record(**content["best"])
        self.holder = _holder_in(content)


def _holder_in(content: dict[str, Any]) -> Candidate:
    record, weights = Record(**content["best"]), under("actor", content["agent"])
    return Candidate(ORIGIN, weights, record.samples is not False, temperature=record.temperature)


def _digest(model: bytes) -> str:
    return hashlib.sha256(model).hexdigest()


def _is_sound(model: bytes) -> bool:
    verdict = check_model(model, needs_trial=False)
    return not (verdict.problems or verdict.not_run)
