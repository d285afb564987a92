"""An exported model, played in a scene."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from unity_bridge.common.errors import BridgeError, SceneError, did_you_mean
from unity_bridge.experience.scores import FirstEpisodes, Score
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.transitions import Transitions
from unity_bridge.networks.onnx_model import OnnxModel
from unity_bridge.training.acting import OPPONENT, Decider
from unity_bridge.training.collector import Collector, Harvest
from unity_bridge.training.image_layout import announce_corrections
from unity_bridge.training.model_deciders import Bystander, ModelDecider
from unity_bridge.wire.players import EditorStopped, Launch, Players

PATIENCE = 5000  # exchanges to wait for a named behaviour to appear


class Episodes(NamedTuple):
    spec: BehaviorSpec
    scores: list[Score]

    @property
    def rewards(self) -> list[float]:
        return [score.reward for score in self.scores]

    @property
    def lengths(self) -> list[int]:
        return [score.length for score in self.scores]


class Evaluation:
    """With no `behavior`, the model plays the first one that it fits. With an `opponent`, it plays only the first team
    of that behaviour, and the opponent plays the other teams.
    """

    def __init__(
        self, model: OnnxModel, behavior: str | None, deterministic: bool, opponent: OnnxModel | None = None
    ) -> None:
        if deterministic and not all(each.can_be_deterministic for each in (model, opponent or model)):
            raise BridgeError("This model has no deterministic outputs. Leave out --deterministic.")
        self._model, self._named, self._deterministic, self._opponent = model, behavior, deterministic, opponent
        self._playing: BehaviorSpec | None = None
        self._own: tuple[int, Decider] | None = None  # with its team
        self._misfits: dict[str, str] = {}
        self._has_met_opponent = False

    def _decider_for(self, spec: BehaviorSpec, team: int) -> Decider:
        self._misfits.setdefault(spec.name, "")
        if self._playing is None and self._named in (None, spec.name):
            try:
                self._own, self._playing = (team, ModelDecider(self._model, spec, self._deterministic)), spec
                announce_corrections(spec)
            except SceneError as misfit:
                if self._named is not None:
                    raise
                self._misfits[spec.name] = str(misfit)
        if self._own is not None and spec is self._playing and (self._opponent is None or team == self._own[0]):
            return self._own[1]
        if self._opponent is None or (self._own is not None and team == self._own[0]):
            return Bystander(spec)
        if spec is self._playing and self._opponent.memory_size != self._model.memory_size:
            raise BridgeError("Two models of one behaviour can meet only if their memory_size is the same.")
        self._has_met_opponent = True
        return ModelDecider(self._opponent, spec, self._deterministic, OPPONENT)

    def _require_a_behavior(self, harvest: Harvest) -> None:
        if self._named is None:
            hint = " If its behaviour appears later in the scene, name it with --behavior."
            raise SceneError(" ".join(self._misfits.values()) + hint)
        if any(data.group.tick.max() > PATIENCE for data in harvest.transitions.values()):
            raise SceneError(
                f"No behaviour named '{self._named}' has appeared, only {', '.join(map(repr, self._misfits))}."
                f"{did_you_mean(self._named, self._misfits)}"
            )

    def play(
        self, launch: Launch, count: int, max_length: int, keep: Callable[[Transitions], None] | None = None
    ) -> Episodes:
        """`keep` is shown the rows of the first `count` streams as they come."""
        episodes = FirstEpisodes(count)
        with contextlib.closing(Players(launch)) as players:
            collector = Collector(players, self._decider_for)
            while not episodes.done:
                try:
                    harvest = collector.collect({})
                except EditorStopped:
                    harvest = None
                if harvest is None or (harvest.lost_a_player and self._misfits):
                    raise BridgeError(f"The player stopped after {len(episodes.scores)} of {count} episodes.")
                if self._playing is None:
                    if self._misfits:
                        self._require_a_behavior(harvest)
                elif (data := harvest.transitions.get(self._playing.name)) is not None:
                    # An opponent's episodes are numbered among the model's, so then any might be counted.
                    counted = data if self._opponent else data.rows(data.stream < count)
                    if counted.size and counted.step.max() >= max_length:
                        raise BridgeError(
                            f"An episode has passed {max_length:,} decisions. Give the agents a Max Step in Unity, "
                            "or raise --max-length."
                        )
                    episodes.add(data)
                    if keep is not None and counted.size:
                        keep(counted)
                if collector.has_seen_absurd_numbers:
                    raise SceneError("The scene sent NaN or infinity, so its episodes cannot be scored.")
        if self._opponent is not None and not self._has_met_opponent:
            raise SceneError("The scene has only one team, so --opponent had nobody to play. Check the Team Ids.")
        assert self._playing is not None
        return Episodes(self._playing, episodes.scores)
