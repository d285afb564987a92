"""Learning from fresh experience."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from unity_bridge.agents.aids import Aids
from unity_bridge.agents.base import Agent, Update
from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.experience.pile import Pile
from unity_bridge.experience.transitions import Transitions
from unity_bridge.training.feeds.base import Feed, Record

MAX_HELD_BACK = 200_000  # decisions of open episodes; past it, a scene is taken to have no endings


class RolloutFeed(Feed):
    """Gathers `buffer_size` decisions, learns from them, and throws them away."""

    def __init__(self, agent: OnPolicyAgent, random: np.random.Generator, owns_normalizer: bool = True) -> None:
        self._agent, self._random, self._owns_normalizer = agent, random, owns_normalizer
        self._size: int = agent.settings.buffer_size
        self._pile = Pile()
        self.in_use: Transitions | None = None  # the rollout, while it is learned from
        self._ready = 0
        self._progress: float | None = None

    def wanted(self) -> int:
        return max(self._size - self._ready, 1)

    def _gather(self, data: Transitions) -> Transitions | None:
        """A whole rollout, if this data, the last on the pile, completes one."""
        self._ready += data.size * (self._agent.blueprint.spec.seats or 1)
        return self._take_all() if self._ready >= self._size else None

    def _take_all(self) -> Transitions:
        self._ready = 0
        return self._pile.take()

    def learn(self, data: Transitions, progress: float, record: Record) -> Iterator[Update]:
        # Schedules go by the rollout's start, or the last one would be learned at a rate of 0.
        start = self._progress = progress if self._progress is None else self._progress
        self._pile.add(data)
        if (gathered := self._gather(data)) is None:
            return
        self._progress, self.in_use = None, gathered
        agent, normalizer = self._agent, self._agent.actor.normalizer
        # The normaliser must not move between acting and the update. The exception is its first data: the untrained
        # policy barely depends on its input, and would otherwise be fitted to a scale that is about to vanish.
        is_first = normalizer.is_blank
        if is_first and self._owns_normalizer:
            normalizer.update(gathered.views.sensors, gathered.view)
        rollout = agent.prepare(gathered)
        record(rollout.measurements)
        for batch in agent.batches(rollout, self._random):
            yield agent.update(batch, start)
        if not is_first and self._owns_normalizer:
            normalizer.update(gathered.views.sensors, gathered.view)
        self.in_use = None


class EpisodeFeed(RolloutFeed):
    """Gathers `buffer_size` decisions that the current policy has followed to their episode's end.

    Decisions of episodes that are open at an update are dropped: their returns would be another policy's.
    """

    def __init__(self, agent: OnPolicyAgent, random: np.random.Generator) -> None:
        super().__init__(agent, random)
        self._open: Counter[int] = Counter()

    def wanted(self) -> int:
        return max(super().wanted(), 64)  # only endings count, and nothing tells when the next one comes

    def _gather(self, data: Transitions) -> Transitions | None:
        self._open.update(data.stream.tolist())
        self._ready += sum(self._open.pop(stream) for stream in data.stream[data.ending != 0].tolist())
        enough = self._ready >= self._size
        if not enough and self._open.total() < max(MAX_HELD_BACK, 2 * self._size):
            return None
        everything = self._take_all()
        ended = np.isin(everything.stream, list(self._open), invert=True)
        self._open.clear()
        return everything.rows(ended).compacted() if enough else everything


class WorkersFeed(Feed):
    """For an agent whose workers do the learning. All that is left here is the normalisers, which they copy."""

    def __init__(self, agent: Agent, aids: Aids) -> None:
        self._normalizer, self._aids = agent.actor.normalizer, aids

    def learn(self, data: Transitions, progress: float, record: Record) -> Iterator[Update]:
        self._normalizer.update(data.views.sensors, data.view)
        self._aids.notice(data)
        return iter(())
