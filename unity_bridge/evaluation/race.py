"""Who plays next, and who has won, within a budget of time. It knows nothing of scenes or networks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from unity_bridge.evaluation.episodes import Episode
from unity_bridge.evaluation.ranking import is_better, rank_key

# These are the shares of the budget by which all have played once, and by which the winner is known.
FIRST_ROUND, SELECTION = 0.4, 0.72
MOST_EPISODES = 400  # One entrant plays this many in the selection, and the winner as many again for its score.
FLAWLESS_EPISODES = 60  # So many top scores show, at 95% confidence, that under 5% of episodes fall short.
CLEAR = 2.0  # An entrant that is behind by this many standard errors drops out.

Player = TypeVar("Player")


class Budget(NamedTuple):
    """The time for a race, in seconds."""

    usual: float
    most: float  # The first round may take this long, where episodes are too slow for the usual time.


@dataclass(eq=False)
class Entrant(Generic[Player]):
    """One player in a race, with the episodes that it has played."""

    player: Player
    preference: int = 0  # Among equals, the lowest wins.
    is_essential: bool = False  # There is no winner until every essential entrant has played.
    episodes: list[Episode] = field(default_factory=list)
    fresh_episodes: list[Episode] = field(default_factory=list)  # These came after it had won, so they are unbiased.
    seconds_per_episode: float = 0.0


class Race(Generic[Player]):
    """Successive halving: all entrants play a little, the worse ones drop out, and the rest play more.

    `play(player, count, max_length, seconds)` returns fewer or unfinished episodes if it runs out of seconds. What it
    raises ends the race, and `leader` still holds. `wave` episodes take about as long as one, because that many agents
    play at once. The essential entrants come first.
    """

    def __init__(
        self,
        entrants: Sequence[Entrant[Player]],
        play: Callable[[Player, int, int, float], list[Episode]],
        wave: int,
        max_length: int,
        budget: Budget,
        clock: Callable[[], float],
    ) -> None:
        self.entrants, self._field = entrants, list(entrants)
        self.horizon = max_length  # All entrants are compared on this many decisions of each episode.
        self._play, self._wave, self._budget, self._clock, self._start = play, wave, budget, clock, clock()

    @property
    def leader(self) -> Entrant[Player] | None:
        """The best entrant so far, or None until every essential one has played."""
        is_compared = all(each.episodes for each in self.entrants if each.is_essential)
        return next(iter(self._ranked()), None) if is_compared else None

    def scores(self, episodes: Sequence[Episode]) -> list[float]:
        """Return what these episodes earned within the horizon."""
        return [each.score_within(self.horizon) for each in episodes]

    def has_time_for(self, entrant: Entrant[Player], count: int) -> bool:
        """Tell whether this many more episodes of an entrant fit into the usual time."""
        return self._fits(entrant, count, 1.0)

    def retest(self, entrant: Entrant[Player], count: int) -> list[Episode]:
        """Play `count` episodes outside the race, or else one wave, or none, as the time allows."""
        return self._more(entrant, count, 1.0)

    def run(self, share: float = 1.0, top_score: float = math.inf) -> None:
        """Play until the winner has its score, or this share of the time is used up.

        `top_score` is the most that any episode has earned before the race.
        """
        self._play_first_round()
        if self._finds_a_flawless_leader(top_score, share * SELECTION):
            return
        count = self._wave
        while len(self._drop_losers()) > 1 and len(self._field[0].episodes) < MOST_EPISODES:
            if not self._play_round(count, share * SELECTION):
                break
            count *= 2
        if (winner := self.leader) is not None:
            self._field = [winner]
            while (played := len(winner.fresh_episodes)) < MOST_EPISODES:
                if not (episodes := self._more(winner, max(self._wave, min(played, MOST_EPISODES - played)), share)):
                    break
                winner.fresh_episodes += episodes

    def _play_first_round(self) -> None:
        """Unfinished episodes count here. They shorten the horizon, so that the comparison stays fair."""
        for place, entrant in enumerate(self.entrants):
            if not (entrant.is_essential or self._fits(entrant, self._wave, FIRST_ROUND)):
                return
            waiting = sum(each.is_essential for each in self.entrants[place:])
            entrant.episodes += self._timed(entrant, self._wave, self._left(self._budget.most) / max(waiting, 1))
            self.horizon = min([self.horizon, *(each.length for each in entrant.episodes if not each.has_ended)])

    def _finds_a_flawless_leader(self, top_score: float, share: float) -> bool:
        """Nobody can beat a leader that always has the top score. So it plays alone, until it slips or is proven."""
        top = rank_key([max(top_score, *(x for each in self.entrants for x in self.scores(each.episodes)), -math.inf)])
        while (leader := self.leader) and all(rank_key([each]) == top for each in self.scores(leader.episodes)):
            if len(leader.episodes) >= FLAWLESS_EPISODES:
                return True
            if not (episodes := self._more(leader, self._wave, share)):
                break
            leader.episodes += episodes
        return False

    def _play_round(self, count: int, share: float) -> bool:
        """Return whether all in the field had the time."""
        for entrant in self._field:
            if not (episodes := self._more(entrant, count, share)):
                return False
            entrant.episodes += episodes
        return True

    def _more(self, entrant: Entrant[Player], count: int, share: float) -> list[Episode]:
        """Play `count` episodes, or else one wave, if they fit. Part of a round would count only its short episodes."""
        if not (count := next((each for each in (count, self._wave) if self._fits(entrant, each, share)), 0)):
            return []
        episodes = self._timed(entrant, count, self._left(self._budget.usual))
        is_whole = len(episodes) >= count and all(each.has_ended or each.length >= self.horizon for each in episodes)
        return episodes if is_whole else []

    def _left(self, seconds: float) -> float:
        return self._start + seconds - self._clock()

    def _fits(self, entrant: Entrant[Player], count: int, share: float) -> bool:
        pace = entrant.seconds_per_episode or max(each.seconds_per_episode for each in self.entrants)
        return pace * count <= self._left(share * self._budget.usual)

    def _timed(self, entrant: Entrant[Player], count: int, seconds: float) -> list[Episode]:
        start = self._clock()
        episodes = self._play(entrant.player, count, self.horizon, seconds)
        entrant.seconds_per_episode = (self._clock() - start) / max(len(episodes), 1)
        return episodes

    def _ranked(self) -> list[Entrant[Player]]:
        played = [each for each in self._field if each.episodes]
        return sorted(played, key=lambda each: (rank_key(self.scores(each.episodes)), each.preference))

    def _drop_losers(self) -> list[Entrant[Player]]:
        """Drop those that are clearly behind, and in any case the worse half."""
        if (leader := self.leader) is None:
            return []
        ranked, best = self._ranked(), self.scores(leader.episodes)
        better_half = ranked[: max(math.ceil(len(ranked) / 2), 2)]
        self._field = [each for each in better_half if not is_better(best, self.scores(each.episodes), CLEAR)]
        return self._field
