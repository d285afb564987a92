"""Makes a play-off's winner less predictable, where that costs nothing that can be measured.

A model that always takes its likeliest action plays the same game again and again, so whoever beats it once beats it
for ever.
"""

import dataclasses
from collections.abc import Callable

from unity_bridge.evaluation.candidates import Candidate
from unity_bridge.evaluation.race import CLEAR, Entrant, Race
from unity_bridge.evaluation.ranking import is_better

LADDER = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0)  # These are multiples of the actor's usual temperature.
SHARP = 0.25  # Candidates for games are compared at this multiple.
ENOUGH_ENTROPY = 2.5  # Two players with this many nats in an episode play well over 100 different games in 400.
ENOUGH_ALONE = 1.5  # Episodes against a script show less entropy than the same model has against itself.
FEWEST_EPISODES = 100  # In a scene with no rival team, fewer could hide a real cost.
EPISODES_FOR_HEAT = 200  # A temperature above the usual one needs this much evidence.
MOST_EPISODES = 1000
TIME_SHARE = 0.3  # This much of a play-off's time is kept for it.


def varied(
    race: Race[Candidate],
    winner: Entrant[Candidate],
    usual: float,
    entropy_of: Callable[[Candidate], float],
    for_games: bool,
    has_chance: bool,
) -> Entrant[Candidate]:
    """Return the winner at the lowest temperature that gives enough variety, or else at a lower one that costs nothing.

    `entropy_of` measures a candidate's entropy in a whole episode. In games the usual temperature is tried first if it
    is higher, because a policy that `has_chance` may have learned a mix that cannot be exploited.
    """
    player, scores = winner.player, race.scores(winner.fresh_episodes or winner.episodes)
    if len(scores) < (fewest := 1 if for_games else FEWEST_EPISODES):
        return winner
    enough = ENOUGH_ENTROPY if for_games else ENOUGH_ALONE
    now, ladder = (player.temperature or usual) * player.samples, list[Candidate]()
    highest = LADDER[-1] if len(scores) >= EPISODES_FOR_HEAT else 1.0
    for temperature in (usual * each for each in LADDER if usual * each >= now and each <= highest):
        ladder.insert(0, candidate := dataclasses.replace(player, samples=True, temperature=temperature))
        if not race.has_time_for(winner, fewest) or entropy_of(candidate) >= enough:
            break
    else:  # A scene with so few choices would only get mistakes from a higher temperature.
        ladder = [each for each in ladder if (each.temperature or 0) <= usual]
    trials = [(each, CLEAR) for each in ladder if each.temperature != now]
    if for_games and has_chance and ladder and (ladder[0].temperature or 0) < usual:
        trials.insert(0, (dataclasses.replace(ladder[0], temperature=usual), 1.0))
    # With more episodes, a smaller cost can be measured.
    while (
        trials
        and FEWEST_EPISODES <= len(scores) < MOST_EPISODES
        and race.has_time_for(winner, (1 + 2 * len(trials)) * len(scores))
    ):
        if not (episodes := race.retest(winner, len(scores))):
            break
        scores += race.scores(episodes)
    for candidate, errors in trials:
        entrant = Entrant(candidate, seconds_per_episode=winner.seconds_per_episode)
        if len(episodes := race.retest(entrant, len(scores))) < fewest:
            break
        if not is_better(scores, race.scores(episodes), errors):
            entrant.fresh_episodes = episodes
            return entrant
    return winner
