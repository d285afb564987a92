"""An exported model, played in a scene."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from unity_bridge.checkpoints.image_layout import announce_corrections
from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.policies import OnnxPolicy, Policy, ZeroPolicy
from unity_bridge.collecting.sampler import SampleBatch
from unity_bridge.common.errors import BridgeError, SceneError, did_you_mean
from unity_bridge.envs.pool import EnvPool
from unity_bridge.evaluation.episodes import Episode, EpisodesAbandoned, game_result, play_episodes
from unity_bridge.experience.scene_stats import reduced_stats
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import CONTINUES, OPPONENT
from unity_bridge.experience.transitions import Transitions
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.metrics import MetricsLogger
from unity_bridge.wire.players import EditorStopped

log = logging.getLogger(__name__)

PATIENCE = 5000  # A named behaviour is waited for during this many exchanges.


class Episodes(NamedTuple):
    """The episodes that one model has played, and what the scene reported meanwhile."""

    spec: BehaviorSpec
    episodes: list[Episode]
    scene_stats: dict[str, float]
    are_games: bool  # Another model played the other teams.

    @property
    def scores(self) -> list[float]:
        """What the model is ranked by: its games' results, or else its episodes' scores."""
        return [game_result(each.last_reward) if self.are_games else each.score for each in self.episodes]

    @property
    def rewards(self) -> list[float]:
        """Each episode's reward, without the group's."""
        return [each.reward for each in self.episodes]

    @property
    def lengths(self) -> list[int]:
        """Each episode's number of decisions."""
        return [each.length for each in self.episodes]


class ModelPlayer:
    """Plays an exported model as `behavior`, or else as the first behaviour that it fits.

    With an `opponent`, it plays only that behaviour's first team, and the opponent plays the other teams.
    `companion_for` gives the model of any other behaviour.
    """

    def __init__(
        self,
        model: OnnxModel,
        behavior: str | None,
        deterministic: bool,
        opponent: OnnxModel | None = None,
        companion_for: Callable[[str], OnnxModel | None] = lambda behavior: None,
    ) -> None:
        self._companion_for, self._companions = companion_for, dict[str, Policy]()
        if deterministic and not all(each.can_be_deterministic for each in (model, opponent or model)):
            raise BridgeError("This model has no deterministic outputs. Leave out --deterministic.")
        self._model, self._named, self._deterministic, self._opponent = model, behavior, deterministic, opponent
        self._playing: BehaviorSpec | None = None
        self._own: tuple[int, Policy] | None = None  # This is the model's team and its policy.
        self._misfits: dict[str, str] = {}
        self._has_met_opponent = False

    def _policy_for(self, spec: BehaviorSpec, team: int) -> Policy:
        self._misfits.setdefault(spec.name, "")
        if self._playing is None and self._named in (None, spec.name):
            try:
                self._own, self._playing = (team, OnnxPolicy(self._model, spec, self._deterministic)), spec
                announce_corrections(spec)
            except SceneError as misfit:
                if self._named is not None:
                    raise
                self._misfits[spec.name] = str(misfit)
        if self._own is not None and spec is self._playing and (self._opponent is None or team == self._own[0]):
            return self._own[1]
        if self._opponent is None or (self._own is not None and team == self._own[0]):
            if spec.name not in self._companions:
                self._companions[spec.name] = self._companion(spec)
            return self._companions[spec.name]
        if spec is self._playing and self._opponent.memory_size != self._model.memory_size:
            raise BridgeError("Two models of one behaviour can meet only if their memory_size is the same.")
        self._has_met_opponent = True
        return OnnxPolicy(self._opponent, spec, self._deterministic, OPPONENT)

    def _companion(self, spec: BehaviorSpec) -> Policy:
        if (model := self._companion_for(spec.name)) is not None:
            try:
                return OnnxPolicy(model, spec, self._deterministic and model.can_be_deterministic)
            except SceneError as misfit:
                log.warning("%s Its agents get actions of zero.", misfit)
        return ZeroPolicy(spec)

    def _require_a_behavior(self, batch: SampleBatch) -> None:
        if self._named is None:
            hint = " If its behaviour appears later in the scene, name it with --behavior."
            raise SceneError(" ".join(self._misfits.values()) + hint)
        if any(data.group.tick.max() > PATIENCE for data in batch.transitions.values()):
            raise SceneError(
                f"No behaviour named '{self._named}' has appeared, only {', '.join(map(repr, self._misfits))}."
                f"{did_you_mean(self._named, self._misfits)}"
            )

    def play(
        self, pool: EnvPool, count: int, max_length: int, keep: Callable[[Transitions], None] | None, cuts_off: bool
    ) -> Episodes:
        """Play the first `count` episodes, and show their rows to `keep` as they come.

        An episode of more than `max_length` decisions is an error, unless it `cuts_off` and scores that as it stands.
        """

        def inspect(batch: SampleBatch) -> str | None:
            stats.merge(batch.scene_stats)
            if collector.has_seen_absurd_numbers:
                raise SceneError("The scene sent NaN or infinity, so its episodes cannot be scored.")
            if self._playing is None:
                if self._misfits:
                    self._require_a_behavior(batch)
                return None
            if (data := batch.transitions.get(self._playing.name)) is not None:
                # An opponent's episodes are numbered among the model's, so then any might be counted.
                counted = data if self._opponent else data.rows(data.episode_id < count)
                if not cuts_off and ((counted.step + 1 >= max_length) & (counted.ending == CONTINUES)).any():
                    raise BridgeError(
                        f"An episode has passed {max_length:,} decisions. Give the agents a Max Step in Unity, "
                        "or raise --max-length."
                    )
                if keep is not None and counted.size:
                    keep(counted)
            return self._playing.name

        collector, stats = Collector(pool, self._policy_for), MetricsLogger()
        try:
            episodes = play_episodes(collector, count, max_length, inspect)
        except (EpisodesAbandoned, EditorStopped) as error:
            why = str(error) or "the Editor left Play mode"
            raise BridgeError(f"The episodes could not be finished, because {why}.") from error
        if self._opponent is not None and not self._has_met_opponent:
            raise SceneError("The scene has only one team, so --opponent had nobody to play. Check the Team Ids.")
        assert self._playing is not None
        collector.hand_back()
        scene_stats = {stat.name: stat.value for stat, _ in reduced_stats(stats.reduce())}
        return Episodes(self._playing, episodes, scene_stats, self._opponent is not None)
