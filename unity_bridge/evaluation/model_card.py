"""A model card says where a model comes from, what it scored, and what it saw. It lies in the file's metadata."""

import dataclasses
import json
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from unity_bridge.common.errors import BridgeError
from unity_bridge.common.settings import SettingsConflict, setting
from unity_bridge.config.binding import bind
from unity_bridge.config.document import MAX_BYTES, ConfigErrors, Node
from unity_bridge.config.parameters import bind_parameters
from unity_bridge.evaluation.sensor_log import SensorLog
from unity_bridge.experience.scene_profile import SceneProfile
from unity_bridge.experience.specs import BehaviorSpec

KEY, FORMAT = "unity_bridge.card", 1
MOST_SCORES = 100  # The card of a small model must be small too.
MOST_VALUES = 16_384  # It has the ranges of this many observed values, over all sensors.
FEWEST_FOR_PEAKS = 20  # Fewer episodes do not show how large a value usually gets.


@dataclass(frozen=True)
class SensorCard:
    """This describes one sensor. The lists have an entry for each of its values, or are empty if that is unknown."""

    name: str
    low: list[float] = field(default_factory=list)
    high: list[float] = field(default_factory=list)
    peak: list[float] = field(default_factory=list)  # In half of the model's episodes, the value's size reached this.

    def __post_init__(self) -> None:
        if len(self.low) != len(self.high) or len(self.peak) not in (0, len(self.low)):
            raise SettingsConflict("low", "low, high and peak must be equally long.")
        if any(low > high for low, high in zip(self.low, self.high, strict=True)):
            raise SettingsConflict("low", "low must not be above high.")


@dataclass(frozen=True)
class ModelCard:
    """This is all that `eval --as-trained` needs to know of a model."""

    run: str
    behavior: str
    sensors: list[SensorCard]
    score: float | None = None  # This is the mean of all test episodes. Games, and unfinished episodes, give none.
    scores: list[float] = field(default_factory=list)  # These are the first of those episodes.
    max_length: int = setting(100_000, "An episode was scored as it stood after this many decisions.", at_least=1)
    # These are the environment parameters of that test, as a config has them.
    parameters: dict[str, Any] = field(default_factory=dict, metadata={"derived": True})

    def __post_init__(self) -> None:
        if (self.score is None) != (not self.scores) or len(self.scores) > MOST_SCORES:
            raise SettingsConflict("scores", f"score must come with 1 to {MOST_SCORES} scores.")

    def with_scores(self, scores: Sequence[float]) -> "ModelCard":
        """Return the card with the scores of these test episodes, if there are any."""
        mean = statistics.fmean(scores) if scores else None
        return dataclasses.replace(self, score=mean, scores=_rounded(scores[:MOST_SCORES]))

    def as_text(self) -> str:
        """Return the card as it is stored."""
        return json.dumps({"format": FORMAT, **dataclasses.asdict(self)}, separators=(",", ":"))


def _rounded(values: Iterable[float]) -> list[float]:
    return [int(x) if (x := float(f"{round(each, 7):.4g}")).is_integer() else x for each in values]


def sensor_cards(spec: BehaviorSpec, tested: SensorLog, trained: SceneProfile | None = None) -> list[SensorCard]:
    """Describe each sensor by the ranges that it had in a model's test episodes, and in its training."""
    cards, room = [], MOST_VALUES
    for index, sensor in enumerate(spec.sensors):
        episodes, in_training = tested.extremes(index), trained.sensors.get(index) if trained else None
        seen = [
            *([] if episodes is None else episodes.reshape(-1, sensor.size)),
            *(in_training[:2] if in_training else []),
        ]
        if not seen or sensor.size > room:
            cards.append(SensorCard(sensor.name))
            continue
        room, peak = room - sensor.size, []
        if episodes is not None and len(episodes) >= FEWEST_FOR_PEAKS:
            peak = _rounded(np.median(np.abs(episodes).max(axis=1), axis=0))
        cards.append(SensorCard(sensor.name, _rounded(np.min(seen, axis=0)), _rounded(np.max(seen, axis=0)), peak))
    return cards


def with_card(model: bytes, card: str | None) -> bytes:
    """Return a model that has no card yet with this card's text. The result begins with the model's own bytes."""
    if card is None:
        return model
    # Protobuf merges messages that follow each other.
    return model + onnx.ModelProto(metadata_props=[{"key": KEY, "value": card}]).SerializeToString()


def read_card(path: Path, model: bytes) -> ModelCard | None:
    """Return the card of the model that was read from `path`, or None. Raises BridgeError if the card is damaged."""
    if not (texts := [each.value for each in onnx.load_from_string(model).metadata_props if each.key == KEY]):
        return None
    try:
        if len(texts[-1]) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 10} KiB")
        if not isinstance(values := json.loads(texts[-1]), dict) or type(version := values.get("format")) is not int:
            raise ValueError("it has no format number")
        if version <= FORMAT:
            return _card_of(values)
    except (ValueError, RecursionError, BridgeError) as error:
        raise BridgeError(
            f"The metadata of {path} is damaged: {str(error)[:300]!r}. Copy the model from its run again."
        ) from error
    raise BridgeError(f"The metadata of {path} has format {version}, from a newer Unity Bridge. Update to read it.")


def _card_of(values: Mapping[str, Any]) -> ModelCard:
    node, errors = Node.of(values).without("format"), ConfigErrors(KEY)
    card, parameters = bind(node.without("parameters"), ModelCard, "it", errors), node.at("parameters") or Node(None)
    bind_parameters(parameters, errors)
    errors.raise_if_any()
    return dataclasses.replace(card, parameters=parameters.plain() or {})
