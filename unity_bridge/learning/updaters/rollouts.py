"""This updater learns from fresh experience, for the on-policy algorithms."""

import logging
from collections.abc import Iterator

import numpy as np

from unity_bridge.agents.base import Update
from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.common.errors import ConfigError
from unity_bridge.common.memory import available_memory, format_bytes
from unity_bridge.experience import tables
from unity_bridge.experience.rollout_buffer import RolloutBuffer
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.updaters.base import Record, Updater

log = logging.getLogger(__name__)

_BYTES_BESIDE_OBSERVATION = 400  # This covers a decision's other columns, and an update's copies of them.


def _require_memory(behavior: str, decisions: int, observation_bytes: float) -> bool:
    """Raise `ConfigError` if the buffer can never fit, or warn if memory is short now. Return True if it fits."""
    each = observation_bytes + _BYTES_BESIDE_OBSERVATION
    needed, (free, most) = decisions * each, available_memory()
    message = (
        f"The buffer of '{behavior}' needs {format_bytes(needed)} for {decisions:,} decisions, and "
        f"{format_bytes(free)} of memory is free. Lower buffer_size to {int(free / 2 / each):,} or less, or make the "
        "sensors smaller."
    )
    if needed > most:
        raise ConfigError(message)
    if needed > free:
        log.warning("%s", message)
    return needed <= free


class RolloutUpdater(Updater):
    """This updater gathers `buffer_size` decisions, has the agent learn from them, and discards them."""

    def __init__(self, agent: OnPolicyAgent, random: np.random.Generator, owns_normalizer: bool = True) -> None:
        self._agent, self._random, self._owns_normalizer = agent, random, owns_normalizer
        self._size: int = agent.settings.buffer_size
        self._buffer = RolloutBuffer()
        self.in_use: Transitions | None = None  # This holds the rollout while the agent learns from it.
        self._ready = 0
        self._progress: float | None = None
        # Check now with the smallest possible size, and again when the first images show whether they are bytes.
        spec = agent.blueprint.spec
        least = sum(sensor.size * (1 if sensor.kind == "image" else 4) for sensor in spec.sensors)
        self._checks_again = _require_memory(spec.name, self._size, least)

    def wanted(self) -> int:
        """Return the number of decisions that the buffer still lacks."""
        return max(self._size - self._ready, 1)

    def learn(self, data: Transitions, progress: float, record: Record) -> Iterator[Update]:
        """Add the data to the buffer. If it is then full, take and yield all gradient steps of one update."""
        # Schedules go by the rollout's start, or the last one would be learned at a rate of 0.
        start = self._progress = progress if self._progress is None else self._progress
        if self._checks_again:
            self._checks_again, spec = False, self._agent.blueprint.spec
            observation_bytes = tables.bytes_in(data.observations) / len(data.observations.mask) / (spec.team_size or 1)
            _require_memory(spec.name, self._size, observation_bytes)
        self._buffer.add(data)
        self._ready += data.size * (self._agent.blueprint.spec.team_size or 1)
        if self._ready < self._size:
            return
        gathered = self._buffer.take()
        self._ready, self._progress, self.in_use = 0, None, gathered
        agent, normalizer = self._agent, self._agent.actor.normalizer
        # The normaliser must not move between acting and the update. The exception is its first data: the untrained
        # policy barely depends on its input, and would otherwise be fitted to a scale that is about to vanish.
        is_first = normalizer.is_blank
        if is_first and self._owns_normalizer:
            normalizer.update(gathered.observations.sensors, gathered.obs_index)
        rollout = agent.prepare(gathered)
        record(rollout.measurements)
        for batch in agent.batches(rollout, self._random):
            yield agent.update(batch, start)
        if not is_first and self._owns_normalizer:
            normalizer.update(gathered.observations.sensors, gathered.obs_index)
        self.in_use = None
