"""Test games between teams: the one loop behind `eval --opponent`, the yardstick and the play-off under self-play."""

from collections.abc import Callable

from unity_bridge.collecting.collector import MAX_EXCHANGES, Collector
from unity_bridge.collecting.referee import Game, Referee
from unity_bridge.collecting.sampler import SampleBatch
from unity_bridge.evaluation.episodes import EXCHANGES_PER_DECISION, EpisodesAbandoned, PlayerLost


def play_games(
    collector: Collector,
    referee: Referee,
    team: int,
    count: int,
    inspect: Callable[[SampleBatch], object],
    is_out_of_time: Callable[[], bool] = lambda: False,
) -> list[Game]:
    """Play until the first `count` games that `team` begins have ended. The first to end would favour short games.

    It returns games in the order in which they began, so later ones that have ended too come after those. Once
    `is_out_of_time` says so, it returns all that have ended. `inspect` sees each batch first, and may raise.
    """
    games: list[Game] = []
    settled, waited, usual_referee, collector.referee = 0, 0, collector.referee, referee
    try:
        while settled < count:
            if is_out_of_time():
                return games
            inspect(batch := collector.collect({}))
            if batch.lost_a_player:
                raise PlayerLost(f"the player was lost after {settled} of {count}")
            games += [each for each in batch.games if team in each.sides]
            games.sort(key=lambda each: each.sides[team].number)
            if not batch.transitions:
                continue  # The players are slow, and the batch is not whole yet.
            first_open, before = referee.first_open(team), settled
            settled = sum(each.sides[team].number < first_open for each in games)
            waited = 0 if settled > before else waited + 1
            if waited > referee.max_length * EXCHANGES_PER_DECISION / MAX_EXCHANGES + 1:
                raise EpisodesAbandoned("a game was never seen to end")
    finally:
        collector.referee = usual_referee
    return games
