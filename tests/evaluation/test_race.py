"""The race between candidates, on a made-up clock."""

import numpy as np
import pytest

from unity_bridge.evaluation.episodes import Episode
from unity_bridge.evaluation.race import Budget, Entrant, Race


def raced(means, spread, seconds, seed=0):
    """Each episode takes a second, and the first two entrants are essential."""
    random, now = np.random.default_rng(seed), [0.0]

    def play(mean, count, max_length, seconds):
        now[0] += (count := min(count, int(seconds)))
        return [Episode(each, 1) for each in random.normal(mean, spread, count)]

    entrants = [Entrant(mean, is_essential=place < 2) for place, mean in enumerate(means)]
    (race := Race(entrants, play, 10, 100, Budget(seconds, seconds), lambda: now[0])).run()
    return race, now[0]


def test_a_race_drops_clear_losers_early_and_keeps_to_its_time():
    race, spent = raced([0, 10, 9.5, 1, 2], 1, 200)
    assert spent <= 200
    assert [len(each.episodes) for each in race.entrants if each.player < 9] == [10, 10, 10]
    assert race.leader.player == 10
    assert raced([0, 1], 1, 1)[0].leader is None


def test_with_little_time_a_few_are_tested_well():
    race, _ = raced([0, 10, 9, 8, 7, 6], 1, 40)
    assert [len(each.episodes) for each in race.entrants] == [10, 10, 0, 0, 0, 0]
    assert len(race.leader.fresh_episodes) == 20


def test_the_winners_score_has_none_of_the_luck_that_made_it_win():
    short, long = ([raced([0] * 8, 1, seconds, seed)[0] for seed in range(200)] for seconds in (200, 300))
    assert np.mean([np.mean(each.scores(each.leader.episodes)) for each in short]) > 0.15
    for races in (short, long):
        fresh = [np.mean(each.scores(each.leader.fresh_episodes)) for each in races]
        assert np.mean(fresh) == pytest.approx(0, abs=0.04)


@pytest.mark.parametrize(("most", "horizon", "winner"), [(3000, 5000, (1000, 1)), (300, 140, (1000, 1))])
def test_slow_episodes_get_overtime_and_past_that_all_are_compared_on_the_same_decisions(most, horizon, winner):
    """A decision takes a second. A player is its episodes' length and its pay for each decision."""
    now = [0.0]

    def play(player, count, max_length, seconds):
        now[0] += (length := min(player[0], max_length, int(seconds)))
        returns = np.arange(1, length + 1) * player[1]
        return [Episode(returns[-1], length, has_ended=length == player[0], returns=returns)] * count

    entrants = [Entrant(each, is_essential=True) for each in ((20, 1), (1000, 1), (500, 0.9))]
    (race := Race(entrants, play, 4, 5000, Budget(100, most), lambda: now[0])).run()
    assert (race.horizon, race.leader.player) == (horizon, winner)
    assert now[0] <= most


@pytest.mark.parametrize(("slips_at", "played"), [(None, [60, 10, 10]), (25, [30, 60, 10])])
def test_among_flawless_players_only_the_leader_plays_on(slips_at, played):
    def play(place, count, max_length, seconds):
        first = len(entrants[place].episodes)
        return [Episode(50 if (place, n) == (0, slips_at) else 100 + n * 1e-9, 1) for n in range(first, first + count)]

    entrants = [Entrant(place, preference=place) for place in range(3)]
    (race := Race(entrants, play, 10, 100, Budget(1, 1), lambda: 0)).run(top_score=100)
    assert [len(each.episodes) + len(each.fresh_episodes) for each in entrants] == played
    assert race.leader.player == played.index(60)


def test_players_that_all_fail_alike_are_not_taken_for_flawless():
    entrants = [Entrant(place) for place in range(2)]
    Race(entrants, lambda _, count, *__: [Episode(0, 1)] * count, 10, 100, Budget(1, 1), lambda: 0).run(top_score=1)
    assert min(len(each.episodes) for each in entrants) >= 400
