"""An exported model, played in a scene."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from unity_bridge.checkpoints.image_layout import announce_corrections
from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.policies import Policy
from unity_bridge.collecting.sampler import SampleBatch
from unity_bridge.common.errors import BridgeError, SceneError, did_you_mean
from unity_bridge.envs.pool import EnvPool
from unity_bridge.evaluation.contestants import Contestant
from unity_bridge.evaluation.episodes import Episode, EpisodesAbandoned, play_episodes
from unity_bridge.experience.action_changes import ActionChanges
from unity_bridge.experience.scene_stats import reduced_stats
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import CONTINUES, TRAIN
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics import MetricsLogger
from unity_bridge.wire.players import EditorStopped

PATIENCE = 5000  # A named behaviour, or a second team, is waited for during this many exchanges.


class Episodes(NamedTuple):
    """The episodes that one model has played, and what the scene reported meanwhile."""

    spec: BehaviorSpec
    episodes: list[Episode]  # Against an opponent there is one for each game, with the means of the model's side.
    scene_stats: dict[str, float]
    results: dict[int, list[float]] | None = None  # These are the games' results, by the team that the model was on.
    action_changes: Sequence[float] = ()  # They are not measured against an opponent.

    @property
    def scores(self) -> list[float]:
        """What the model is ranked by: its games' results, or else its episodes' scores."""
        if self.results is None:
            return [each.score for each in self.episodes]
        return [result for own in self.results.values() for result in own]

    @property
    def rewards(self) -> list[float]:
        """Each episode's reward, without the group's."""
        return [each.reward for each in self.episodes]

    @property
    def lengths(self) -> list[int]:
        """Each episode's number of decisions."""
        return [each.length for each in self.episodes]


@contextlib.contextmanager
def explaining_failure() -> Iterator[None]:
    """Turn an early end of the episodes into an error for the user."""
    try:
        yield
    except (EpisodesAbandoned, EditorStopped) as error:
        why = str(error) or "the Editor left Play mode"
        raise BridgeError(f"The episodes could not be finished, because {why}.") from error


def require_sound_numbers(collector: Collector) -> None:
    """Raise SceneError if the scene has sent a number that cannot be scored."""
    if collector.has_seen_absurd_numbers:
        raise SceneError("The scene sent NaN or infinity, so its episodes cannot be scored.")


def too_long(max_length: int) -> BridgeError:
    """Return the error for an episode that does not end."""
    return BridgeError(
        f"An episode has passed {max_length:,} decisions. Give the agents a Max Step in Unity, or raise --max-length."
    )


def no_such_behavior(name: str, seen: Collection[str]) -> SceneError:
    """Return the error for a behaviour that the scene does not have."""
    others = ", ".join(map(repr, seen))
    return SceneError(f"No behaviour named '{name}' has appeared, only {others}.{did_you_mean(name, seen)}")


def stats_of(logger: MetricsLogger) -> dict[str, float]:
    """Return what the scene's StatsRecorder has sent, by name."""
    return {stat.name: stat.value for stat, _ in reduced_stats(logger.reduce())}


class ModelPlayer:
    """Plays a contestant on every team of its behaviour, or else of the first behaviour that it fits."""

    def __init__(self, player: Contestant) -> None:
        self._player = player
        self._playing: BehaviorSpec | None = None
        self._policies: dict[str, Policy] = {}
        self._misfits: dict[str, str] = {}

    def _policy_for(self, spec: BehaviorSpec, team: int) -> Policy:
        if spec.name not in self._policies:
            if misfit := self._player.misfit(spec):
                if self._player.behavior == spec.name:
                    raise SceneError(misfit)
                self._misfits[spec.name] = misfit
            else:
                self._playing, self._player = spec, self._player._replace(behavior=spec.name)
                announce_corrections(spec)
            self._policies[spec.name] = self._player.policy(spec, TRAIN)
        return self._policies[spec.name]

    def _require_a_behavior(self, batch: SampleBatch) -> None:
        if self._player.behavior is None:
            hint = " If its behaviour appears later in the scene, name it with --behavior."
            raise SceneError(" ".join(self._misfits.values()) + hint)
        if any(data.group.tick.max() > PATIENCE for data in batch.transitions.values()):
            raise no_such_behavior(self._player.behavior, self._misfits)

    def play(
        self, pool: EnvPool, count: int, max_length: int, keep: Callable[[Transitions], None] | None, cuts_off: bool
    ) -> Episodes:
        """Play the first `count` episodes, and show their rows to `keep` as they come.

        An episode of more than `max_length` decisions is an error, unless it `cuts_off` and scores that as it stands.
        """

        def inspect(batch: SampleBatch) -> str | None:
            stats.merge(batch.scene_stats)
            require_sound_numbers(collector)
            if self._playing is None:
                if self._misfits:
                    self._require_a_behavior(batch)
                return None
            if (data := batch.transitions.get(self._playing.name)) is not None:
                counted = data.rows(data.episode_id < count)
                if not cuts_off and ((counted.step + 1 >= max_length) & (counted.ending == CONTINUES)).any():
                    raise too_long(max_length)
                changes.add(counted)
                if keep is not None and counted.size:
                    keep(counted)
            return self._playing.name

        collector, stats, changes = Collector(pool, self._policy_for), MetricsLogger(), ActionChanges()
        with explaining_failure():
            episodes = play_episodes(collector, count, max_length, inspect)
        assert self._playing is not None
        collector.hand_back()
        return Episodes(self._playing, episodes, stats_of(stats), action_changes=changes.means)
