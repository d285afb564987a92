"""Intervals and the rule for which of two models is better."""

import numpy as np
import pytest

from unity_bridge.evaluation.intervals import GAME_RESULTS, mean_score, plausible_range
from unity_bridge.evaluation.ranking import is_better


@pytest.mark.parametrize(
    ("wins", "games", "exact"), [(12, 12, (0.735, 1)), (0, 12, (0, 0.265)), (5, 20, (0.087, 0.491))]
)
def test_wins_and_losses_get_the_clopper_pearson_interval(wins, games, exact):
    assert mean_score([1] * wins + [0] * (games - wins), GAME_RESULTS)[1:] == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("score", [100, -1, 0])
def test_a_few_equal_episodes_are_not_certain_and_many_nearly_are(score):
    size = abs(score) or 1
    few, many = mean_score([score] * 12), mean_score([score] * 1000)
    assert few.low < score - 0.2 * size < score + 0.2 * size < few.high
    assert score - 0.01 * size < many.low < score < many.high < score + 0.01 * size


def test_training_tells_how_bad_and_how_good_an_episode_can_be():
    assert plausible_range([100] * 12, [-500, 100]) == (-500, 100)
    assert plausible_range([100] * 12, [1, 60]) == (0, 200)


@pytest.mark.parametrize(("usual", "rare"), [(100, 2), (0, 1), (1, -1)])
def test_the_interval_covers_the_true_mean_where_a_rare_outcome_is_often_not_seen(usual, rare):
    chance, episodes = 0.08, 12
    truth, counts = usual + chance * (rare - usual), np.random.default_rng(0).binomial(episodes, chance, 1000)
    intervals = {count: mean_score([rare] * count + [usual] * (episodes - count)) for count in set(counts)}
    assert np.mean([intervals[count].low <= truth <= intervals[count].high for count in counts]) > 0.95


def test_luck_rounding_and_a_handful_of_episodes_beat_nothing():
    assert is_better([2.1] * 10, [2] * 10)
    assert not is_better([1] * 9 + [1000], [2] * 10)
    assert not is_better([100.00001] * 10, [100] * 10)
    assert not is_better([1, 1], [1] * 90 + [0] * 10)
    assert is_better([1] * 50, [1] * 90 + [0] * 10)
