"""Several exported models that play each other, and random play, for ratings."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from unity_bridge.evaluation.contestants import RANDOM, Contestant
from unity_bridge.evaluation.matches import Matches
from unity_bridge.evaluation.model_player import Episodes
from unity_bridge.evaluation.ratings import Rating, Tally, fit_ratings

log = logging.getLogger(__name__)

MOST_IN_FULL = 16  # Among more models, each meets only those that are 1, 2, 4 and so on places from it in the list.


class Standing(NamedTuple):
    """How one player did in a round robin."""

    rating: Rating
    played: Episodes  # It has the results of all its games, and the rewards of those against random play.
    against: dict[str, list[float]]  # These are its results, by opponent.


def _pairs(names: list[str]) -> list[tuple[str, str]]:
    pairs = itertools.combinations(range(len(names)), 2)
    return [(names[a], names[b]) for a, b in pairs if len(names) <= MOST_IN_FULL or (b - a).bit_count() == 1]


def round_robin(matches: Matches, players: Mapping[str, Contestant], count: int, seed: int) -> dict[str, Standing]:
    """Let each pair play `count` games, and fit ratings in which random play is 0.

    Models of one behaviour meet if it is on several teams, and models of two behaviours if those share no team.
    """
    behaviors = {name: matches.behavior_of(each).name for name, each in players.items()}
    teams = {name: set(matches.teams_of(behavior)) for name, behavior in behaviors.items()}

    def can_meet(one: str, other: str) -> bool:
        return len(teams[one]) > 1 if behaviors[one] == behaviors[other] else teams[one].isdisjoint(teams[other])

    models = [name for name in players if name != RANDOM]
    # Random play against itself shows what each team is worth, even where no model can change sides.
    pairs = [(name, RANDOM) for name in (RANDOM, *models)] + [each for each in _pairs(models) if can_meet(*each)]
    everybody = {RANDOM: Contestant.random(seed), **players}
    tallies, against_random = [], {}
    against: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for number, (one, other) in enumerate(pairs):
        log.info("Playing %s against %s (%d of %d).", one, other, number + 1, len(pairs))
        played = matches.play(everybody[one], everybody[other], count)
        tallies += [Tally(one, other, team, sum(own), len(own)) for team, own in (played.results or {}).items()]
        if other == RANDOM:
            against_random[one] = played
        if one != other:
            against[one][other], against[other][one] = played.scores, [1 - each for each in played.scores]
    ratings, standings = fit_ratings(tallies, [RANDOM]), {}
    for name in players:
        results = {0: [result for own in against[name].values() for result in own]}
        standings[name] = Standing(ratings[name], against_random[name]._replace(results=results), against[name])
    return standings
