"""One behaviour's play-off, from its line-up to its result."""

import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from unity_bridge.collecting.episodes import EpisodesAbandoned
from unity_bridge.common.errors import BridgeError
from unity_bridge.learning.learner import Learner
from unity_bridge.running.playoff.arena import Arena, Candidate
from unity_bridge.running.playoff.candidates import Candidates, Weights
from unity_bridge.running.playoff.race import Entrant, Race
from unity_bridge.wire.players import EditorStopped

log = logging.getLogger(__name__)

SMALLEST_WAVE, LARGEST_WAVE = 8, 100
LENGTH_FACTOR, SHORTEST_CUT = 3, 2000  # an episode is scored as it stands at that many times training's longest
REPORT_SECONDS = 5.0


class Result(NamedTuple):
    winner: Candidate
    scores: list[float]
    last_scores: list[float]  # of the last model, as Unity plays it by default
    are_games: bool  # the scores are results against opponents, and not returns
    cut_at: int | None  # the length at which some of the winner's episodes were cut off


def line_up(learner: Learner, candidates: Candidates, earlier: list[Weights], for_games: bool) -> list[Entrant]:
    """In the order of their first round, since the time may not reach to all. The last model leads.

    Among equals the average is preferred, which has the least of any one update's noise.
    """
    actor, last, average = learner.agent.actor, candidates.last(), candidates.average()
    has_chance = actor.head.has_chance and not actor.network.deterministic
    if for_games:  # a policy with no chance in it can be exploited, and training reward depends on the opponent
        order = [Candidate(each, has_chance) for each in (last, *average, *earlier, *candidates.recent()[::2])]
    else:
        best = candidates.by_training_reward()
        actors = [*best[:1], *average, *earlier, last, *best[1:]]
        order = [Candidate(last, has_chance), *(Candidate(each, False) for each in actors)]
        order += [Candidate(each, has_chance) for each in actors]
    distinct = {(id(each.weights.state), each.samples): each for each in order}.values()
    favoured = [id(each.state) for each in (*average, last)]
    return [
        Entrant(each, 10 * each.samples + (favoured.index(key) if (key := id(each.weights.state)) in favoured else 2))
        for each in distinct
    ]


def play_off(
    learner: Learner,
    candidates: Candidates,
    earlier: list[Weights],
    arena: Arena,
    seconds: float,
    is_cut_short: Callable[[], bool],
) -> Result:
    """Raises EpisodesAbandoned if not even two candidates could be compared."""
    name, for_games, start = learner.name, arena.has_rivals(learner.name), time.monotonic()
    entrants, next_report = line_up(learner, candidates, earlier, for_games), start + REPORT_SECONDS
    max_length = max(LENGTH_FACTOR * candidates.longest_episode, SHORTEST_CUT) if candidates.has_endings else 10_000
    were_cut: set[int] = set()

    def check() -> None:
        nonlocal next_report
        if is_cut_short():
            raise EpisodesAbandoned("it was skipped")
        if (now := time.monotonic()) > start + seconds:
            raise EpisodesAbandoned(f"its episodes take too long for the {seconds:.0f} s that it has")
        if now > next_report:
            next_report = now + max(REPORT_SECONDS, seconds / 20)
            played = sum(len(each.scores) + len(each.fresh_scores) for each in entrants)
            log.info("%s: play-off, %d episodes so far, %.0f s left at most.", name, played, start + seconds - now)

    def play(candidate: Candidate, count: int) -> list[float]:
        arena.assign(name, candidate)
        if for_games:
            return arena.play_games(name, count, max_length, check, [each.player for each in entrants[:2]])
        scores = arena.play(name, count, max_length, check)
        if any(each.length == max_length for each in scores):
            were_cut.add(id(candidate))
        return [each.reward + each.group_reward for each in scores]

    log.info("%s: %d candidates play off, for %.0f s at most. Ctrl+C skips that.", name, len(entrants), seconds)
    wave = min(max(candidates.agents, SMALLEST_WAVE), LARGEST_WAVE)
    race, why = Race(entrants, play, 4 * wave if for_games else wave, seconds), None
    try:
        race.run()
    except (BridgeError, EditorStopped) as error:
        why = str(error).splitlines()[0].rstrip(".") if str(error) else "the Editor left Play mode"
    if (winner := race.leader) is None:
        raise EpisodesAbandoned(why or f"its episodes take too long for the {seconds:.0f} s that it has")
    arena.assign(name, winner.player)  # for the other behaviours' play-offs
    scores, cut_at = winner.fresh_scores or winner.scores, max_length if id(winner.player) in were_cut else None
    return Result(winner.player, scores, scores if winner is entrants[0] else entrants[0].scores, for_games, cut_at)
