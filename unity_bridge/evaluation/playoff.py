"""The end of a run: a few candidates play fresh episodes, and the winner is the model to ship."""

import dataclasses
import itertools
import logging
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from unity_bridge.common.errors import BridgeError
from unity_bridge.evaluation import variety
from unity_bridge.evaluation.best_model import BestModel, Record
from unity_bridge.evaluation.candidates import Candidate, Candidates
from unity_bridge.evaluation.episode_runner import EpisodeRunner, Lineup
from unity_bridge.evaluation.episodes import Episode, EpisodesAbandoned
from unity_bridge.evaluation.intervals import GAME_RESULTS, plausible_range, score_in_words
from unity_bridge.evaluation.race import Budget, Entrant, Race
from unity_bridge.evaluation.ranking import is_better
from unity_bridge.evaluation.sensor_log import SensorLog
from unity_bridge.evaluation.yardstick import MOST_OPPONENTS, Yardstick
from unity_bridge.export.tempering import usual_temperature
from unity_bridge.wire.players import EditorStopped

log = logging.getLogger(__name__)

SMALLEST_WAVE, LARGEST_WAVE = 8, 100
LENGTH_FACTOR, SHORTEST_CUT = 3, 2000  # An episode is scored as it stands at this many times training's longest.
REPORT_SECONDS = 5.0
MATCHES_PER_OPPONENT = 12  # A race in games needs about this many, over all its entrants and rounds.

Manner = tuple[bool, float | None]  # It says whether a model samples, and at which temperature.


class Result(NamedTuple):
    """What a play-off found. The winner is the best model's holder if nothing has beaten that."""

    winner: Candidate
    record: Record
    last_summary: str  # This is the last model's score, as Unity plays it by default.
    is_complete: bool  # It is false if episodes had to be cut short for lack of time.
    max_length: int  # A longer episode was scored as it stood.
    observed: SensorLog  # This is what the winner saw.


def line_up(
    candidates: Candidates, holder: Candidate | None, rated: list[Candidate] | None
) -> list[Entrant[Candidate]]:
    """Return the entrants in the order of their first round, since the time may not reach to all.

    The last model leads. Each model is tested twice: sampling its actions, and always taking the likeliest. For games,
    `rated` has the snapshots by their rating. There a low temperature stands for the likeliest actions, because a
    policy that never samples can be exploited.
    """
    actor, last, average = candidates.actor, candidates.last(), candidates.average()
    can_sample = actor.head.has_chance and not actor.network.deterministic
    best = candidates.by_training_reward() if rated is None else [x for x in rated if not x.has_weights_of(last)][:2]
    loose: Manner = can_sample, None
    sharp: Manner = False, None
    if rated is not None:
        usual = usual_temperature(actor, candidates.stakes)
        sharp = loose if usual is None else (True, variety.SHARP * usual)
        loose = loose if can_sample else sharp
    essential = [(last, loose), *((each, sharp) for each in (last, *best[:1]))]
    others = [(each, manner) for manner in (sharp, loose) for each in (*average, *best)]
    # Among equals the holder stays. After it comes the average, which has the least of any one update's noise.
    favoured, preferred, entrants = [*average, last], sharp if rated is None else loose, []
    for each, manner in dict.fromkeys([*essential, *others]):
        preference = 10 * (manner != preferred) + (favoured.index(each) if each in favoured else len(favoured))
        player = dataclasses.replace(each, samples=manner[0], temperature=manner[1])
        entrants.append(Entrant(player, preference, (each, manner) in essential))
    if holder is not None:
        entrants.insert(1, Entrant(holder, preference=-1, is_essential=True))
    return entrants


class Playoff:
    """One behaviour's play-off. `parameters` names the lesson in which it is played.

    If the `yardstick` knows of a rival team, all candidates play games against the same few of its fixed players.
    """

    def __init__(
        self,
        name: str,
        candidates: Candidates,
        best: BestModel,
        runner: EpisodeRunner,
        parameters: str,
        yardstick: Yardstick,
    ) -> None:
        self._name, self._candidates, self._best, self._runner = name, candidates, best, runner
        self._parameters, self._yardstick, self._teams = parameters, yardstick, yardstick.teams_of(name)
        self._for_games = bool(self._teams)
        self._max_length = max(LENGTH_FACTOR * candidates.longest_episode, SHORTEST_CUT)
        at_once = candidates.agents // (max(candidates.actor.spec.group_size, 1) if self._for_games else 1)
        self._wave = min(max(at_once, SMALLEST_WAVE), LARGEST_WAVE)

    def run(self, budget: Budget, reason_to_stop: Callable[[], str | None]) -> Result:
        """Play the race. Raises EpisodesAbandoned if that gives no ground for a choice."""
        name, runner, best = self._name, self._runner, self._best
        holder = best.holder if best.is_scored else None
        entrants = line_up(self._candidates, holder, self._yardstick.best_models(name) if self._for_games else None)
        panel, next_report = self._panel(budget, entrants[0].player), time.monotonic() + REPORT_SECONDS

        def check() -> None:
            nonlocal next_report
            if reason := reason_to_stop():
                raise EpisodesAbandoned(reason)
            if time.monotonic() > next_report:
                next_report = time.monotonic() + max(REPORT_SECONDS, budget.usual / 20)
                played = sum(len(each.episodes) + len(each.fresh_episodes) for each in entrants)
                log.info("%s: play-off, %d episodes so far.", name, played)

        def play(candidate: Candidate, count: int, max_length: int, seconds: float) -> list[Episode]:
            if self._for_games:
                return self._games(candidate, panel, count, seconds, check)
            runner.playing[name] = candidate
            return runner.play(name, count, max_length, seconds, check)

        def entropy_of(candidate: Candidate) -> float:
            if self._candidates.actor.spec.actions.continuous:
                return math.inf
            # A model is surest of itself in the games that it plays against itself.
            seconds, itself = variety.TIME_SHARE * budget.usual / len(variety.LADDER), [{name: candidate}]
            if self._for_games:
                episodes = self._games(candidate, itself, self._wave * len(self._teams), seconds, check)
            else:
                episodes = play(candidate, self._wave, self._max_length, seconds)
            return runner.entropy(name) * statistics.fmean(each.length for each in episodes) if episodes else math.inf

        limit = f", or up to {budget.most:.0f} s if episodes are slow" if budget.most > budget.usual else " at most"
        log.info(
            "%s: %d candidates play off, for %.0f s%s. Ctrl+C skips that.", name, len(entrants), budget.usual, limit
        )
        wave, usual = self._wave * max(len(panel) * len(self._teams), 1), self._temperature_to_vary()
        race = Race(entrants, play, wave, self._max_length, budget, runner.clock)
        defender = next((each for each in entrants if each.player is holder), None)
        why, winner = f"its episodes take too long for the {budget.most:.0f} s that it has", None
        try:
            if usual is None:
                race.run(top_score=math.inf if self._for_games else max(self._candidates.extremes, default=math.inf))
            else:
                race.run(1 - variety.TIME_SHARE)
            if usual and (winner := self._winner(race, defender)) and winner is not defender:
                winner = variety.varied(
                    race, winner, usual, entropy_of, self._for_games, self._candidates.actor.head.has_chance
                )
        except (BridgeError, EditorStopped) as error:
            why = str(error).splitlines()[0].rstrip(".") if str(error) else "the Editor left Play mode"
        finally:
            runner.playing.pop(name, None)
        if (winner := winner or self._winner(race, defender)) is None:
            raise EpisodesAbandoned(why)
        player = runner.playing[name] = winner.player  # The other behaviours' candidates are tested beside it.
        scores = race.scores(winner.fresh_episodes or winner.episodes)
        is_complete = race.horizon == self._max_length
        comparable = scores if is_complete and not self._for_games else []
        record = Record(
            self._summary(race, winner), player.samples, comparable, self._parameters, None, player.temperature
        )
        last_summary = f"{self._summary(race, entrants[0])}, with Deterministic Inference off"
        return Result(player, record, last_summary, is_complete, self._max_length, runner.observed[player])

    def _temperature_to_vary(self) -> float | None:
        """Return the actor's usual temperature, if the model may be somebody's opponent."""
        candidates = self._candidates
        may_be_a_game = candidates.wins_and_loses and not candidates.actor.spec.actions.continuous
        return usual_temperature(candidates.actor, candidates.stakes) if self._for_games or may_be_a_game else None

    def _panel(self, budget: Budget, last: Candidate) -> Sequence[Lineup]:
        """Return the opponents in games. Where games are slow, fewer opponents leave time for all candidates."""
        if not self._for_games:
            return []
        panel = [each.lineup for each in self._yardstick.panel(self._name)]
        seconds = self._yardstick.seconds_per_game * self._wave * len(self._teams) * MATCHES_PER_OPPONENT
        count = min(max(int(budget.usual / max(seconds, 1e-9)), 1), MOST_OPPONENTS + len(self._yardstick.models))
        return (panel if self._yardstick.snapshots else [{self._name: last}, *panel])[:count]

    def _games(
        self, candidate: Candidate, panel: Sequence[Lineup], count: int, seconds: float, check: Callable[[], None]
    ) -> list[Episode]:
        """Return an episode for each game, whose score is its result. All opponents and sides have equally many."""
        runner, rounds = self._runner, list(itertools.product(panel, self._teams))
        end, count, played = runner.clock() + seconds, math.ceil(count / len(rounds)), list[list[Episode]]()
        for opponent, team in rounds:
            share = (end - runner.clock()) / (len(rounds) - len(played))
            games = runner.play_games({self._name: candidate}, opponent, team, count, self._max_length, share, check)
            played.append([Episode(each.results[team], each.sides[team].length) for each in games])
            if not (count := min(count, len(games))):
                return []
        return [each for own in played for each in own[:count]]

    def _winner(self, race: Race[Candidate], holder: Entrant[Candidate] | None) -> Entrant[Candidate] | None:
        """Return the race's leader, unless the evidence is too weak to ship it."""
        if (leader := race.leader) is None:
            return None
        scores = race.scores([*leader.episodes, *leader.fresh_episodes])
        is_cut_short = race.horizon < self._max_length
        if holder is None:
            # The beginnings of episodes decide only if they tell sampling and the likeliest actions apart.
            played = [each for each in race.entrants if each.episodes and each is not leader]
            rivals = [each for each in played if each.player.samples != leader.player.samples] or played
            is_clear = any(is_better(scores, race.scores(each.episodes)) for each in rivals)
            return leader if is_clear or not is_cut_short else None
        if leader is holder:
            return holder
        if is_cut_short and self._best.stored_scores(self._parameters):
            # Unfinished episodes beat finished ones only by outlasting them while they earn.
            is_whole = all(each.has_ended and each.length <= race.horizon for each in holder.episodes)
            if not is_whole or any(each.score <= 0 for each in leader.episodes if not each.has_ended):
                return None
        own, reported = race.scores(holder.episodes), race.scores(leader.fresh_episodes or leader.episodes)
        is_beaten = self._best.is_beaten_by(scores, own, self._parameters) and is_better(reported, own, errors=0)
        return leader if is_beaten else holder

    def _summary(self, race: Race[Candidate], entrant: Entrant[Candidate]) -> str:
        episodes = entrant.fresh_episodes or entrant.episodes
        scores = race.scores(episodes)
        if self._for_games:
            return f"scored {score_in_words(scores, GAME_RESULTS, 'game')} against fixed players, where a win is 1"
        is_cut = any(not each.has_ended or each.length > race.horizon for each in episodes)
        limits = plausible_range(scores, () if is_cut else self._candidates.extremes)
        return f"scored {score_in_words(scores, limits)}" + f", cut off at {race.horizon:,} decisions" * is_cut
