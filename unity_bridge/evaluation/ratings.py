"""Ratings on Elo's scale that are fitted to all games at once (Bradley and Terry 1952), allowing for the side."""

import math
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np

ELO_SCALE = 400 / math.log(10)  # These many points are one unit of log-odds.
# Each tally counts this part of a drawn game too, so that a player who has never lost has a finite rating.
PRIOR_GAMES = 0.5
_RIDGE, _MOST_ITERATIONS = 1e-4, 100


class Tally(NamedTuple):
    """The games that `player` played on one team against `opponent`. A win is one point, and a draw half of one."""

    player: Hashable
    opponent: Hashable
    team: int
    points: float
    games: int


class Rating(NamedTuple):
    """A player's rating, and its standard error."""

    value: float
    error: float

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval."""
        return self.value - 1.96 * self.error, self.value + 1.96 * self.error


def expected_result(lead: float) -> float:
    """Return the mean result of a player who is rated this many points above its opponent."""
    return 0.5 + 0.5 * math.tanh(lead / ELO_SCALE / 2)


def fit_ratings(tallies: Sequence[Tally], anchors: Collection[Hashable]) -> dict[Hashable, Rating]:
    """Return the likeliest rating of each player, where the `anchors` are 0.

    Each team has an advantage that is fitted too, so the first move is not counted as skill.
    """
    names = dict.fromkeys(name for each in tallies for name in (each.player, each.opponent) if name not in anchors)
    columns = {name: column for column, name in enumerate(names)}
    teams = sorted({each.team for each in tallies})
    design = np.zeros((len(tallies), len(columns) + len(teams)))
    for row, each in zip(design, tallies, strict=True):
        for name, sign in ((each.player, 1), (each.opponent, -1)):
            if name in columns:
                row[columns[name]] += sign
        row[len(columns) :] = (np.array(teams) == each.team) - 1 / max(len(teams), 2)  # The advantages cancel out.
    games = np.array([each.games + PRIOR_GAMES for each in tallies])
    points = np.array([each.points + PRIOR_GAMES / 2 for each in tallies])
    fitted = np.zeros(design.shape[1])
    for _ in range(_MOST_ITERATIONS):  # This is Newton's method, with a limit on each step.
        expected = 0.5 + 0.5 * np.tanh(design @ fitted / 2)
        information = (design.T * games * expected * (1 - expected)) @ design + _RIDGE * np.eye(len(fitted))
        step = np.linalg.solve(information, design.T @ (points - games * expected) - _RIDGE * fitted)
        fitted += step / max(longest := np.abs(step).max(initial=0), 1)
        if longest < 1e-6:
            break
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    found = {name: Rating(ELO_SCALE * float(fitted[i]), ELO_SCALE * float(errors[i])) for name, i in columns.items()}
    return found | dict.fromkeys(anchors, Rating(0.0, 0.0))
