"""Test episodes: the one loop behind evaluation during a run, `eval` and `record`."""

import logging
import time
from collections.abc import Callable

import numpy as np

from unity_bridge.collecting.collector import MAX_EXCHANGES, Collector
from unity_bridge.collecting.sampler import SampleBatch
from unity_bridge.common.errors import BridgeError
from unity_bridge.experience.scores import FirstEpisodes, Score
from unity_bridge.experience.steps import TRUNCATED

log = logging.getLogger(__name__)

REPORT_SECONDS = 10.0
EXCHANGES_PER_DECISION = 20  # the most that a slow agent is waited for, among quicker ones


class EpisodesAbandoned(BridgeError):
    """Its text completes a sentence that ends in "because"."""


def play_episodes(
    collector: Collector, count: int, max_length: int, inspect: Callable[[SampleBatch], str | None]
) -> list[Score]:
    """The first `count` episodes that begin after the latest reset. A longer one is scored at `max_length`.

    `inspect` sees each batch first. It may raise, and gives the behaviour to score, once that is known.
    """
    episodes, waited, next_report = None, 0, time.monotonic() + REPORT_SECONDS
    while episodes is None or not episodes.done:
        batch = collector.collect({})
        if (behavior := inspect(batch)) is None:
            continue
        if batch.lost_a_player:
            raise EpisodesAbandoned(f"the player was lost after {len(episodes.scores) if episodes else 0} of {count}")
        waited += bool(batch.transitions)
        if waited > max_length * EXCHANGES_PER_DECISION / MAX_EXCHANGES + 1:
            raise EpisodesAbandoned("an episode was never seen to end")
        if (data := batch.transitions.get(behavior)) is None or collector.is_resetting:
            continue
        episodes = episodes or FirstEpisodes(count, collector.first_episode_since_reset(behavior))
        data, before = data.rows(data.step < max_length), len(episodes.scores)
        episodes.add(data._replace(ending=np.where(data.step + 1 == max_length, TRUNCATED, data.ending)))
        waited *= len(episodes.scores) == before
        if time.monotonic() > next_report and data.size:
            next_report, longest = time.monotonic() + REPORT_SECONDS, int(data.step.max()) + 1
            hint = "" if episodes.scores else " If they never end, give the agents a Max Step in Unity."
            story = f"{len(episodes.scores)} of {count} test episodes are done, and the longest open one"
            log.info("%s: %s has %d of at most %d decisions.%s", behavior, story, longest, max_length, hint)
    return episodes.scores
