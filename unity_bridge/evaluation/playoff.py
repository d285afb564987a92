"""The end of a run: a few candidates play fresh episodes, and the winner is the model to ship."""

import dataclasses
import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from unity_bridge.common.errors import BridgeError
from unity_bridge.evaluation.best_model import BestModel, Record
from unity_bridge.evaluation.candidates import Candidate, Candidates
from unity_bridge.evaluation.episode_runner import EpisodeRunner
from unity_bridge.evaluation.episodes import Episode, EpisodesAbandoned
from unity_bridge.evaluation.intervals import GAME_RESULTS, plausible_range, score_in_words
from unity_bridge.evaluation.race import Budget, Entrant, Race
from unity_bridge.evaluation.ranking import is_better
from unity_bridge.wire.players import EditorStopped

log = logging.getLogger(__name__)

SMALLEST_WAVE, LARGEST_WAVE = 8, 100
LENGTH_FACTOR, SHORTEST_CUT = 3, 2000  # An episode is scored as it stands at this many times training's longest.
REPORT_SECONDS = 5.0


class Result(NamedTuple):
    """What a play-off found. The winner is the best model's holder if nothing has beaten that."""

    winner: Candidate
    record: Record
    last_summary: str  # This is the last model's score, as Unity plays it by default.
    is_complete: bool  # It is false if episodes had to be cut short for lack of time.


def line_up(candidates: Candidates, holder: Candidate | None, for_games: bool) -> list[Entrant[Candidate]]:
    """Return the entrants in the order of their first round, since the time may not reach to all.

    The last model leads. Each model is tested twice: sampling its actions, and always taking the likeliest.
    """
    actor, last, average = candidates.actor, candidates.last(), candidates.average()
    can_sample = actor.head.has_chance and not actor.network.deterministic
    if for_games:  # A policy that never samples can be exploited, and training reward depends on the opponent.
        essential = [(each, can_sample) for each in (last, *average)]
        others = [(each, can_sample) for each in candidates.recent()[::2]]
    else:
        best = candidates.by_training_reward()
        essential = [(last, can_sample), *((each, False) for each in (last, *best[:1]))]
        others = [(each, samples) for samples in (False, can_sample) for each in (*average, *best)]
    # Among equals the holder stays. After it comes the average, which has the least of any one update's noise.
    favoured, entrants = [*average, last], []
    for each, samples in dict.fromkeys([*essential, *others]):
        preference = 10 * samples + (favoured.index(each) if each in favoured else len(favoured))
        entrants.append(Entrant(dataclasses.replace(each, samples=samples), preference, (each, samples) in essential))
    if holder is not None:
        entrants.insert(1, Entrant(holder, preference=-1, is_essential=True))
    return entrants


class Playoff:
    """One behaviour's play-off. `parameters` names the lesson in which it is played."""

    def __init__(
        self, name: str, candidates: Candidates, best: BestModel, runner: EpisodeRunner, parameters: str
    ) -> None:
        self._name, self._candidates, self._best, self._runner = name, candidates, best, runner
        self._parameters, self._for_games = parameters, runner.has_rivals(name)
        self._max_length = max(LENGTH_FACTOR * candidates.longest_episode, SHORTEST_CUT)

    def run(self, budget: Budget, reason_to_stop: Callable[[], str | None]) -> Result:
        """Play the race. Raises EpisodesAbandoned if that gives no ground for a choice."""
        name, runner, best = self._name, self._runner, self._best
        holder = best.holder if best.is_scored else None
        entrants = line_up(self._candidates, holder, self._for_games)
        opponents = [each.player for each in entrants if each.player is not holder][:2]
        next_report = time.monotonic() + REPORT_SECONDS

        def check() -> None:
            nonlocal next_report
            if reason := reason_to_stop():
                raise EpisodesAbandoned(reason)
            if time.monotonic() > next_report:
                next_report = time.monotonic() + max(REPORT_SECONDS, budget.usual / 20)
                played = sum(len(each.episodes) + len(each.fresh_episodes) for each in entrants)
                log.info("%s: play-off, %d episodes so far.", name, played)

        def play(candidate: Candidate, count: int, max_length: int, seconds: float) -> list[Episode]:
            runner.playing[name] = candidate
            if self._for_games:
                return runner.play_games(name, count, max_length, seconds, check, opponents)
            return runner.play(name, count, max_length, seconds, check)

        limit = f", or up to {budget.most:.0f} s if episodes are slow" if budget.most > budget.usual else " at most"
        log.info(
            "%s: %d candidates play off, for %.0f s%s. Ctrl+C skips that.", name, len(entrants), budget.usual, limit
        )
        wave = min(max(self._candidates.agents, SMALLEST_WAVE), LARGEST_WAVE) * (4 if self._for_games else 1)
        race = Race(entrants, play, wave, self._max_length, budget, runner.clock)
        why = f"its episodes take too long for the {budget.most:.0f} s that it has"
        try:
            race.run()
        except (BridgeError, EditorStopped) as error:
            why = str(error).splitlines()[0].rstrip(".") if str(error) else "the Editor left Play mode"
        finally:
            runner.playing.pop(name, None)
        if (winner := self._winner(race, next((x for x in entrants if x.player is holder), None))) is None:
            raise EpisodesAbandoned(why)
        runner.playing[name] = winner.player  # The other behaviours' candidates are tested beside it.
        scores = race.scores(winner.fresh_episodes or winner.episodes)
        is_complete = race.horizon == self._max_length
        comparable = scores if is_complete and not self._for_games else []
        record = Record(self._summary(race, winner), winner.player.samples, comparable, self._parameters)
        return Result(winner.player, record, self._summary(race, entrants[0]), is_complete)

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
            return f"scored {score_in_words(scores, GAME_RESULTS, 'game')}, where a win is 1"
        is_cut = any(not each.has_ended or each.length > race.horizon for each in episodes)
        limits = plausible_range(scores, () if is_cut else self._candidates.extremes)
        return f"scored {score_in_words(scores, limits)}" + f", cut off at {race.horizon:,} decisions" * is_cut
