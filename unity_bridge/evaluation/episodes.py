"""Test episodes: the one loop behind the play-off, evaluation during a run, `eval` and `record`."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unity_bridge.collecting.collector import MAX_EXCHANGES, Collector
from unity_bridge.collecting.sampler import SampleBatch
from unity_bridge.common.errors import BridgeError
from unity_bridge.experience.steps import OPPONENT
from unity_bridge.experience.transitions import Transitions

log = logging.getLogger(__name__)

REPORT_SECONDS = 10.0
EXCHANGES_PER_DECISION = 20  # A slow agent among quicker ones is waited for this long.


class EpisodesAbandoned(BridgeError):
    """Test episodes could not be finished. The text completes a sentence that ends in "because"."""


class PlayerLost(EpisodesAbandoned):
    """A player crashed or hung in the middle of test episodes. They can be played again once it has restarted."""


class Episode(NamedTuple):
    """One agent's test episode."""

    reward: float
    length: int
    group_reward: float = 0.0
    has_ended: bool = True  # It is false for an episode that was scored as it stood.
    returns: np.ndarray | None = None  # The score after each decision, if that was asked for.

    @property
    def score(self) -> float:
        """What models are ranked by: the agent's own reward and its group's."""
        return self.reward + self.group_reward

    def score_within(self, decisions: int) -> float:
        """Return the score of the first `decisions`, so that an unfinished episode can be compared with others."""
        if self.returns is None or self.length <= decisions:
            return self.score
        return float(self.returns[:decisions][-1])


class FirstEpisodes:
    """Follows the first `count` episodes to begin. Taking the first to end would favour short ones.

    Episodes are numbered as they begin, from `first`. An opponent's are passed over.
    """

    def __init__(self, count: int, first: int, max_length: int, keeps_returns: bool = False) -> None:
        self.finished: list[Episode] = []
        self._count, self._next, self._max_length, self._keeps_returns = count, first, max_length, keeps_returns
        self._latest: dict[int, Episode | None] = {}  # An opponent's episode has None.
        self._returns: dict[int, list[np.ndarray]] = defaultdict(list)
        self._side_by_side = 0  # This counts the episodes that began before any had ended.
        self._has_seen_an_ending = False

    @property
    def done(self) -> bool:
        """Whether all episodes have been played."""
        return len(self.finished) == self._count

    def add(self, data: Transitions) -> None:
        """Take in a batch of the behaviour's rows."""
        data = data.rows((data.episode_id >= self._next) & (data.step < self._max_length))
        self._latest |= dict.fromkeys(data.episode_id[data.role == OPPONENT].tolist())
        data = data.rows(data.role != OPPONENT)
        if not self._has_seen_an_ending:
            endings = np.flatnonzero(data.ending)
            self._side_by_side += int((data.step[: endings[0] + 1 if len(endings) else None] == 0).sum())
            self._has_seen_an_ending = bool(len(endings))
        data = data.in_episode_order()
        ids, starts, sizes = np.unique(data.episode_id, return_index=True, return_counts=True)
        last = data.rows(starts + sizes - 1)
        columns = (last.episode_return, last.step + 1, last.group.episode_return, last.ending != 0)
        self._latest |= zip(ids.tolist(), map(Episode, *map(np.ndarray.tolist, columns)), strict=True)
        if self._keeps_returns and data.size:
            for number, returns in zip(ids.tolist(), np.split(data.total_return, starts[1:]), strict=True):
                self._returns[number].append(returns)
        while not self.done and self._next in self._latest and not self._is_open(self._latest[self._next]):
            if episode := self._take(self._next):
                self.finished.append(episode)
            self._next += 1

    def _is_open(self, episode: Episode | None) -> bool:
        return episode is not None and not episode.has_ended and episode.length < self._max_length

    def _take(self, number: int) -> Episode | None:
        episode, returns = self._latest.pop(number), self._returns.pop(number, None)
        return episode._replace(returns=np.concatenate(returns)) if episode and returns else episode

    def cut_short(self) -> list[Episode]:
        """Return what can be judged when time has run out: each agent's first episode, and any that followed whole."""
        begun = [*self.finished, *filter(None, map(self._take, sorted(self._latest)))]
        begun = begun[: min(max(self._side_by_side, len(self.finished)), self._count)]
        # An open episode that is far behind the others has a stalled agent, and says nothing of the policy.
        longest = max((each.length for each in begun), default=0)
        return [each for each in begun if not self._is_open(each) or 2 * each.length >= longest]


def play_episodes(
    collector: Collector,
    count: int,
    max_length: int,
    inspect: Callable[[SampleBatch], str | None],
    is_out_of_time: Callable[[], bool] | None = None,
) -> list[Episode]:
    """Play the first `count` episodes that begin after the latest reset. A longer one is scored at `max_length`.

    `inspect` sees each batch first. It may raise, and it returns the behaviour to score once that is known.
    Once `is_out_of_time` says so, fewer episodes are returned, and some may be unfinished.
    """
    episodes, waited, next_report = None, 0, time.monotonic() + REPORT_SECONDS
    while episodes is None or not episodes.done:
        if is_out_of_time is not None and is_out_of_time():
            return episodes.cut_short() if episodes else []
        batch = collector.collect({})
        if (behavior := inspect(batch)) is None:
            continue
        if batch.lost_a_player:
            raise PlayerLost(f"the player was lost after {len(episodes.finished) if episodes else 0} of {count}")
        waited += bool(batch.transitions)
        if waited > max_length * EXCHANGES_PER_DECISION / MAX_EXCHANGES + 1:
            raise EpisodesAbandoned("an episode was never seen to end")
        if (data := batch.transitions.get(behavior)) is None or collector.is_resetting:
            continue
        if episodes is None:
            first = collector.first_episode_since_reset(behavior)
            episodes = FirstEpisodes(count, first, max_length, keeps_returns=is_out_of_time is not None)
        before = len(episodes.finished)
        episodes.add(data)
        if len(episodes.finished) > before:
            waited = 0
        if is_out_of_time is None and time.monotonic() > next_report:
            next_report, longest = time.monotonic() + REPORT_SECONDS, min(int(data.step.max()) + 1, max_length)
            hint = "" if episodes.finished else " If they never end, give the agents a Max Step in Unity."
            done = f"{len(episodes.finished)} of {count} test episodes are done, and the longest open one"
            log.info("%s: %s has %d of at most %d decisions.%s", behavior, done, longest, max_length, hint)
    return episodes.finished
