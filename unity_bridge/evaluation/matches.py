"""Games between exported models, in which each plays every side that it can equally often."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterator

from unity_bridge.checkpoints.image_layout import announce_corrections
from unity_bridge.collecting.collector import MAX_EXCHANGES, Collector
from unity_bridge.collecting.policies import Policy, PolicyFor
from unity_bridge.collecting.referee import Game, Referee
from unity_bridge.collecting.sampler import SampleBatch
from unity_bridge.common.errors import SceneError
from unity_bridge.envs.pool import EnvPool
from unity_bridge.evaluation.contestants import Contestant
from unity_bridge.evaluation.episodes import Episode
from unity_bridge.evaluation.games import play_games
from unity_bridge.evaluation.model_player import (
    PATIENCE,
    Episodes,
    explaining_failure,
    no_such_behavior,
    require_sound_numbers,
    stats_of,
    too_long,
)
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import TRAIN
from unity_bridge.metrics import MetricsLogger


class Matches:
    """Plays matches in a scene. A game of more than `max_length` decisions is an error, unless it `cuts_off`."""

    def __init__(self, pool: EnvPool, max_length: int, cuts_off: bool) -> None:
        self.teams: dict[int, dict[str, BehaviorSpec]] = defaultdict(dict)  # This has each team's behaviours.
        self._pool, self._max_length, self._cuts_off = pool, max_length, cuts_off

    @contextlib.contextmanager
    def _collector(self, policy_for: PolicyFor) -> Iterator[Collector]:
        collector = Collector(self._pool, policy_for)
        with explaining_failure():
            yield collector
        collector.hand_back()

    def find_teams(self, exchanges: int = MAX_EXCHANGES, behavior: str | None = None) -> bool:
        """Play at random until two teams and the behaviour have appeared, and return whether they did in time."""
        random = Contestant.random(0)

        def policy_for(spec: BehaviorSpec, team: int) -> Policy:
            if not self.teams_of(spec.name):
                announce_corrections(spec)
            self.teams[team][spec.name] = spec
            return random.policy(spec, TRAIN)

        def are_found() -> bool:
            return len(self.teams) > 1 and (behavior is None or bool(self.teams_of(behavior)))

        if not are_found():
            with self._collector(policy_for) as collector:
                while collector.reports_seen < (MAX_EXCHANGES if are_found() else exchanges):
                    collector.collect({})
        return are_found()

    def teams_of(self, behavior: str) -> list[int]:
        """Return the teams on which this behaviour plays."""
        return sorted(team for team, specs in self.teams.items() if behavior in specs)

    def behavior_of(self, player: Contestant) -> BehaviorSpec:
        """Return the behaviour that a player is for, or else the first that it fits."""
        specs = {name: spec for team in sorted(self.teams) for name, spec in self.teams[team].items()}
        if player.behavior is not None and player.behavior not in specs:
            raise no_such_behavior(player.behavior, specs)
        return player.first_fit(specs.values())

    def play(self, player: Contestant, opponent: Contestant, count: int) -> Episodes:
        """Play `count` games, shared out among the teams of the player's behaviour. The opponent has the others."""
        self.find_teams(PATIENCE, player.behavior)
        spec = self.behavior_of(player)
        if len(self.teams) < 2:
            raise SceneError("The scene has only one team, so --opponent had nobody to play. Check the Team Ids.")
        teams, stats = self.teams_of(spec.name), MetricsLogger()
        episodes, results = [], {}
        for place, team in enumerate(teams[:count]):
            share = len(range(place, count, len(teams)))
            games = self._play_on(team, player._replace(behavior=spec.name), opponent, share, stats)
            sides, results[team] = [each.sides[team] for each in games], [each.results[team] for each in games]
            episodes += [Episode(each.reward, each.length, each.group_reward) for each in sides]
        return Episodes(spec, episodes, stats_of(stats), results)

    def _play_on(
        self, team: int, player: Contestant, opponent: Contestant, count: int, stats: MetricsLogger
    ) -> list[Game]:
        for other in self.teams.keys() - {team}:
            opponent.require_a_part_in(self.teams[other].values())

        @functools.cache
        def policy(spec: BehaviorSpec, is_own: bool) -> Policy:
            state_size = max(each.memory_size(spec) for each in (player, opponent))
            return (player if is_own else opponent).policy(spec, TRAIN, state_size)

        def inspect(batch: SampleBatch) -> None:
            stats.merge(batch.scene_stats)
            require_sound_numbers(collector)

        with self._collector(lambda spec, asking: policy(spec, asking == team)) as collector:
            if len(self._pool.numbers) > 1:
                collector.reset()  # A player that was busy when the last Collector left is still in an old game.
            games = play_games(collector, Referee(self._max_length), team, count, inspect)[:count]
        if not self._cuts_off and any(each.sides[team].length > self._max_length for each in games):
            raise too_long(self._max_length)
        return games
