"""A self-play run's strength, measured against players that never change.

Those are random play, snapshots from all of the run's length, and the exported models that the config names.
"""

import hashlib
import itertools
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from unity_bridge.collecting.referee import Game
from unity_bridge.evaluation.candidates import Candidate
from unity_bridge.evaluation.contestants import RANDOM
from unity_bridge.evaluation.ratings import ELO_SCALE, Rating, Tally, expected_result, fit_ratings

MOST_SNAPSHOTS, MOST_OPPONENTS = 8, 4
FEWEST_GAMES, MOST_GAMES = 8, 100  # These count the games on one side against one opponent.
SURE = 2.0  # A snapshot is taken to be better than the newest if it leads by this many standard errors.


@dataclass(eq=False)
class FixedPlayer:
    """A model for each of some behaviours. Random play has no `lineup`."""

    name: str
    lineup: dict[str, Candidate] | None
    step: int = 0
    met_at: int = -1  # This is the number of tallies when it last played.


def thinnest(steps: Sequence[int], kept: Collection[int] = ()) -> int:
    """Return the place of the snapshot whose loss leaves the smallest gap. It is never the first or the last."""
    return min(range(1, len(steps) - 1), key=lambda place: (place in kept, steps[place + 1] - steps[place - 1]))


# It plays one player on a team against another, for this many games at least.
Play = Callable[[FixedPlayer, FixedPlayer, int, int], list[Game]]


@dataclass
class Yardstick:
    """Keeps the fixed players of a run and the results of all their games, and fits ratings to those.

    Where the teams have different behaviours, each is rated on its own side, and random play is 0 on each.
    """

    teams: dict[int, frozenset[str]] = field(default_factory=dict)  # This has each team's behaviours.
    snapshots: list[FixedPlayer] = field(default_factory=list)
    models: list[FixedPlayer] = field(default_factory=list)
    random: FixedPlayer = field(default_factory=lambda: FixedPlayer(RANDOM, None))
    seconds_per_game: float = 0.0
    _tallies: list[Tally] = field(default_factory=list)
    _ratings: dict[Any, Rating] = field(default_factory=dict)

    def teams_of(self, behavior: str) -> list[int]:
        """Return the teams on which a behaviour can be tested. There are none unless it has a rival."""
        return [team for team in sorted(self.teams) if behavior in self.teams[team] and len(self.teams) > 1]

    def add_model(self, behavior: str, name: str, content: bytes) -> None:
        """Add an exported model. Its results go by its content, so they outlast a change of its path."""
        digest = hashlib.sha256(content).hexdigest()[:16]
        self.models.append(FixedPlayer(f"{behavior} {digest}", {behavior: Candidate(name, {}, file=content)}))

    def rating(self, player: FixedPlayer, behavior: str) -> Rating | None:
        """Return a player's rating on a behaviour's side, if it has played there."""
        return next((self._ratings.get(self._seat(player, team)) for team in self.teams_of(behavior)), None)

    def _seat(self, player: FixedPlayer, team: int) -> tuple[str, ...]:
        return player.name, *sorted(self.teams[team])

    def _can_oppose(self, player: FixedPlayer, team: int) -> bool:
        lineup = player.lineup
        return lineup is None or all(lineup.keys() & own for other, own in self.teams.items() if other != team)

    def measure(
        self, newest: FixedPlayer, behavior: str, play: Play, games: float, has_time: Callable[[], bool]
    ) -> None:
        """Rate a new snapshot by about this many games, and keep it as a fixed player.

        It always meets the opponent whose games tell most, random play, the one that has waited longest, and every new
        model. Beating only the snapshot before would prove nothing, as that can go round in a circle. It meets one more
        if it `has_time`.
        """
        count = int(min(max(games / MOST_OPPONENTS / len(self.teams), FEWEST_GAMES), MOST_GAMES))
        if not self._tallies and len(set(self.teams.values())) > 1:
            self._meet(
                self.random, self.random, play, count
            )  # No player changes sides, so only this tells their worth.
        first = list(dict.fromkeys([self._most_telling(behavior, count), self.random]))
        waiting = sorted((x for x in (*self.models, *self.snapshots) if x not in first), key=lambda each: each.met_at)
        for opponent in first:
            self._meet(newest, opponent, play, count)
        for place, opponent in enumerate(waiting):
            is_new_model = opponent in self.models and opponent.met_at < 0
            if not place or is_new_model or (len(first) + place < MOST_OPPONENTS and has_time()):
                self._meet(newest, opponent, play, count)
        newest.met_at = len(self._tallies)
        self.snapshots.append(newest)
        self._fit()
        if len(self.snapshots) > MOST_SNAPSHOTS:
            best = self.snapshots.index(self.strongest(behavior)[0])
            del self.snapshots[thinnest([each.step for each in self.snapshots], [best])]

    def _most_telling(self, behavior: str, count: int) -> FixedPlayer:
        """Return the opponent against whom these many games will fix a rating most closely."""
        level = next(filter(None, (self.rating(each, behavior) for each in self.snapshots[::-1])), Rating(0, 0)).value

        def variance(player: FixedPlayer) -> float:
            if (known := Rating(0, 0) if player is self.random else self.rating(player, behavior)) is None:
                return math.inf
            chance = expected_result(level - known.value)
            return known.error**2 + ELO_SCALE**2 / max(count * len(self.teams) * chance * (1 - chance), 1e-9)

        return min([self.random, *self.models, *self.snapshots], key=variance)

    def _meet(self, player: FixedPlayer, opponent: FixedPlayer, play: Play, count: int) -> None:
        for team in (each for each in sorted(self.teams) if self._can_oppose(opponent, each)):
            start, other = time.monotonic(), min(self.teams.keys() - {team})
            results = [each.results[team] for each in play(player, opponent, team, count)]
            self.seconds_per_game = (time.monotonic() - start) / count
            seats = self._seat(player, team), self._seat(opponent, other)
            self._tallies.append(Tally(*seats, team, sum(results), len(results)))
        opponent.met_at = len(self._tallies)

    def _fit(self) -> None:
        self._ratings = fit_ratings(self._tallies, {self._seat(self.random, team) for team in self.teams})

    def strongest(self, behavior: str) -> list[FixedPlayer]:
        """Return the snapshots that have a rating for this behaviour, the best first."""
        rated = {
            x: rating for x in self.snapshots if behavior in (x.lineup or ()) and (rating := self.rating(x, behavior))
        }
        return sorted(rated, key=lambda each: -rated[each].value)

    def best_models(self, behavior: str) -> list[Candidate]:
        """Return the behaviour's models in those snapshots."""
        return [each.lineup[behavior] for each in self.strongest(behavior) if each.lineup]

    def has_fallen(self, behavior: str) -> bool:
        """Tell whether some snapshot is clearly better than the newest."""
        if not (ranked := self.strongest(behavior)):
            return False
        best, last = (self.rating(each, behavior) for each in (ranked[0], self.snapshots[-1]))
        return bool(best and last and best.value - last.value > SURE * math.hypot(best.error, last.error))

    def panel(self, behavior: str) -> list[FixedPlayer]:
        """Return opponents for a play-off: the strongest snapshot, the models, random play and a middling snapshot."""
        ranked = self.strongest(behavior)
        players = itertools.chain(ranked[:1], self.models, [self.random], ranked[len(ranked) // 2 :][:1])
        teams = self.teams_of(behavior)
        return [each for each in dict.fromkeys(players) if all(self._can_oppose(each, team) for team in teams)]

    def state_dict(self, behavior: str) -> dict[str, Any]:
        """Return all results, and this behaviour's part of the snapshots."""
        snapshots = [
            {"name": each.name, "step": each.step, "model": vars(each.lineup[behavior])}
            for each in self.snapshots
            if each.lineup and behavior in each.lineup
        ]
        teams = {team: sorted(names) for team, names in self.teams.items()}
        tallies = list(map(tuple, self._tallies))
        return {"teams": teams, "snapshots": snapshots, "tallies": tallies, "seconds_per_game": self.seconds_per_game}

    def load_state_dict(self, behavior: str, state: Mapping[str, Any], fits: Callable[[Candidate], bool]) -> None:
        """Take up a behaviour's stored part. Snapshots that no longer fit its network are left out."""
        if len(state["tallies"]) >= len(self._tallies):
            self.teams = {team: frozenset(names) for team, names in state["teams"].items()}
            self._tallies, self.seconds_per_game = [Tally(*x) for x in state["tallies"]], state["seconds_per_game"]
            self._fit()
        known = {each.name: each for each in self.snapshots}
        for each in state["snapshots"]:
            if fits(model := Candidate(**each["model"])):
                player = known.setdefault(each["name"], FixedPlayer(each["name"], {}, each["step"]))
                player.lineup = {**(player.lineup or {}), behavior: model}
        self.snapshots = sorted(known.values(), key=lambda each: each.step)
