"""Who won a game, and the ratings that are fitted to many."""

import math

import numpy as np
import pytest

from tests.support.experience import spec_of
from unity_bridge.collecting.referee import DRAW, LOSS, WIN, Referee
from unity_bridge.evaluation.ratings import Tally, expected_result, fit_ratings
from unity_bridge.experience.reports import Report, Team
from unity_bridge.experience.steps import CONTINUES, TERMINATED, TRUNCATED, Steps


def entry(agent, reward=0.0, ending=CONTINUES, group=0, group_reward=0.0):
    """Agents with even ids are on team 0, and those with odd ids on team 1."""
    return agent, ending, reward, group, group_reward


def refereed(*messages, max_length=100, referee=None):
    referee = referee or Referee(max_length)
    for message in messages:
        by_team = {team: rows for team in (0, 1) if (rows := [each for each in message if each[0] % 2 == team])}
        steps = {
            team: Steps(*map(np.array, zip(*rows, strict=True)), None, None, None) for team, rows in by_team.items()
        }
        referee.see(Report(0, [Team(f"Test?team={team}", spec_of(), own) for team, own in steps.items()], []))
    return [each.results for each in referee.take()]


@pytest.mark.parametrize(
    ("midway", "last", "ending", "result"),
    [
        ((0, 9), (1, -1), TERMINATED, WIN),  # Shaping does not outweigh the last reward.
        ((0, 0), (-0.1, -1), TERMINATED, WIN),
        ((0, 0), (0.2, 1), TERMINATED, LOSS),
        ((3, -3), (-1, 1), TRUNCATED, WIN),  # A clock ends it, so the whole match counts.
        ((1, 2), (0, 0), TERMINATED, LOSS),
        ((0, 0), (0, 0), TRUNCATED, DRAW),
        ((0, 0), (0.49, 0.5), TERMINATED, DRAW),  # One more move's cost decides nothing.
        ((0, 0), (0.001, -0.001), TERMINATED, WIN),
    ],
)
def test_a_game_is_decided_by_comparing_the_sides(midway, last, ending, result):
    messages = [
        [entry(agent, rewards[agent], how) for agent in (0, 1)] for rewards, how in ((midway, 0), (last, ending))
    ]
    assert refereed([entry(0), entry(1)], *messages) == [{0: result, 1: 1 - result}]


def test_a_group_is_one_side_until_its_last_member_ends_and_its_own_rewards_do_not_break_a_tie():
    def everybody(**fields):
        return [entry(agent, group=1 + agent % 2, **fields) for agent in range(4)]

    goal = [entry(1, 0, TERMINATED, 2, -1), entry(2, 0, TERMINATED, 1, 1), entry(3, 0, TERMINATED, 2, -1)]
    time_is_up = [entry(0, 0.4, TRUNCATED, 1), *everybody(ending=TRUNCATED)[1:]]
    found = refereed(everybody(), [entry(0, -1, TERMINATED, 1)], goal + everybody(), time_is_up)
    assert found == [{0: WIN, 1: LOSS}, {0: DRAW, 1: DRAW}]


def test_games_that_end_together_are_paired_in_order_and_a_larger_side_is_one_side():
    ends = [entry(agent, reward, TERMINATED) for agent, reward in enumerate([5, 4, 1, 2])]
    assert [each[0] for each in refereed([entry(agent) for agent in range(4)], ends)] == [WIN, LOSS]
    ends = [entry(agent, reward, TERMINATED) for agent, reward in enumerate([1, -1, 1])]
    assert refereed([entry(agent) for agent in range(3)], ends) == [{0: WIN, 1: LOSS}]


def test_a_rival_may_end_an_exchange_later_and_a_side_with_none_goes_by_its_sign():
    start, first = [entry(0), entry(1)], [entry(0, -0.1, TERMINATED)]
    assert refereed(start, first, [entry(1, -1, TERMINATED)]) == [{0: WIN, 1: LOSS}]
    assert refereed(start, first, [entry(1)], [entry(1)]) == [{0: LOSS}]


def test_an_endless_game_is_decided_as_it_stands_and_a_reset_leaves_none_open():
    referee = Referee(max_length=3)
    assert refereed(*[[entry(0), entry(1, 1)]] * 5, referee=referee) == [{0: LOSS, 1: WIN}]
    assert referee.first_open(0) == 2
    referee.abandon(0)
    assert referee.first_open(0) == math.inf


def test_ratings_are_recovered_although_one_player_mostly_moves_first():
    truth, first_move, random = {"random": 0, "a": 150, "b": 400}, 200, np.random.default_rng(0)
    tallies = []
    for one, other, games in (("a", "random", (3000, 300)), ("b", "a", (300, 3000)), ("b", "random", (500, 500))):
        for team, count in enumerate(games):
            chance = expected_result(truth[one] - truth[other] + first_move * (1 - 2 * team))
            tallies.append(Tally(one, other, team, random.binomial(count, chance), count))
    for name, rating in fit_ratings(tallies, ["random"]).items():
        assert abs(rating.value - truth[name]) <= 3 * rating.error < 45


def test_a_player_who_never_lost_has_a_finite_rating():
    rating = fit_ratings([Tally("a", "random", team, 50, 50) for team in (0, 1)], ["random"])["a"]
    assert 600 < rating.value < 1200
