"""Who plays next, and who has won, within a budget of time. It knows nothing of scenes or networks."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

# The shares of the budget by which all have played once, and by which the winner is known.
FIRST_ROUND, SELECTION = 0.55, 0.72
ALWAYS_PLAYED = 3  # as far as the whole budget goes
MOST_EPISODES = 400  # of one entrant in the selection, and again for the winner's score
CLEAR = 2.0  # standard errors by which a loser is behind

Player = TypeVar("Player")


@dataclass(eq=False)
class Entrant(Generic[Player]):
    player: Player
    preference: int = 0  # among equals, the lowest wins
    scores: list[float] = field(default_factory=list)
    fresh_scores: list[float] = field(default_factory=list)  # from after it had won, so luck in winning is not in them
    seconds_per_episode: float = 0.0

    @property
    def mean(self) -> float:
        return round(statistics.fmean(self.scores), 6)  # sums of float32 rewards differ in their last digits

    @property
    def variance_of_mean(self) -> float:
        return statistics.pvariance(self.scores) / len(self.scores)


class Race(Generic[Player]):
    """`play(player, count)` gives that many episodes' scores. What it raises ends the race, and `leader` still holds.

    `wave` episodes take about as long as one, because that many agents play at once.
    """

    def __init__(
        self,
        entrants: Sequence[Entrant[Player]],
        play: Callable[[Player, int], list[float]],
        wave: int,
        seconds: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.entrants, self._field = entrants, list(entrants)
        self._play, self._wave, self._seconds, self._clock, self._start = play, wave, seconds, clock, clock()

    @property
    def leader(self) -> Entrant[Player] | None:
        """None until two have been compared."""
        is_compared = sum(bool(each.scores) for each in self.entrants) >= min(2, len(self.entrants))
        return self._ranked()[0] if is_compared else None

    def run(self) -> None:
        for place, entrant in enumerate(self.entrants):
            entrant.scores += self._scores(entrant, self._wave, 1.0 if place < ALWAYS_PLAYED else FIRST_ROUND)
        count = self._wave
        while len(self._drop_losers()) > 1 and len(self._field[0].scores) < MOST_EPISODES:
            if not self._play_round(count):
                break
            count *= 2
        if (winner := self.leader) is not None:
            self._field = [winner]
            while len(winner.fresh_scores) < MOST_EPISODES:
                count = max(self._wave, min(len(winner.fresh_scores), MOST_EPISODES - len(winner.fresh_scores)))
                if not (scores := self._scores(winner, count, 1.0) or self._scores(winner, self._wave, 1.0)):
                    break
                winner.fresh_scores += scores

    def _play_round(self, count: int) -> bool:
        """Whether all in the field had the time."""
        for entrant in self._field:
            if not (scores := self._scores(entrant, count, SELECTION) or self._scores(entrant, self._wave, SELECTION)):
                return False
            entrant.scores += scores
        return True

    def _scores(self, entrant: Entrant[Player], count: int, share: float) -> list[float]:
        """None of them unless they fit. A round that is cut short would count only its short episodes."""
        pace = entrant.seconds_per_episode or max(each.seconds_per_episode for each in self.entrants)
        if (start := self._clock()) + pace * count > self._start + share * self._seconds:
            return []
        scores = self._play(entrant.player, count)
        entrant.seconds_per_episode = (self._clock() - start) / count
        return scores

    def _ranked(self) -> list[Entrant[Player]]:
        return sorted((each for each in self._field if each.scores), key=lambda x: (-x.mean, x.preference))

    def _drop_losers(self) -> list[Entrant[Player]]:
        """Those that are clearly behind, and in any case the worse half."""
        if ranked := self._ranked():
            first = ranked[0]
            self._field = [
                each
                for each in ranked[: max(math.ceil(len(ranked) / 2), 2)]
                if first.mean - each.mean <= CLEAR * math.sqrt(first.variance_of_mean + each.variance_of_mean)
            ]
        return self._field if ranked else []
