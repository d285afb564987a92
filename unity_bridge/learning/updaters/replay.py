"""This updater learns from replay, at a steady ratio of decisions to gradient steps."""

import logging
import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from unity_bridge.agents.base import Update, batches_per_gather
from unity_bridge.agents.off_policy import OffPolicyAgent, OffPolicySettings, ReplayBatch
from unity_bridge.checkpoints.files import REPLAY_FILE
from unity_bridge.common.errors import ConfigError
from unity_bridge.common.files import atomic_file
from unity_bridge.common.memory import available_memory, format_bytes
from unity_bridge.experience import tables
from unity_bridge.experience.replay import ReplayBuffer, ReplaySample, replay_bytes
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.updaters.base import Record, Updater
from unity_bridge.learning.updaters.update_ratio import UpdateRatio
from unity_bridge.metrics import schema

log = logging.getLogger(__name__)

FORMAT = 1
SHARE_OF_FREE = 0.5  # A buffer that would not fit gets this share of the free memory. The players need the rest.
ROUNDING = 1e-9  # Ten tenths of an update must make one, however the decisions were cut into batches.
SMALLEST_CHUNK = 64  # Handing over fewer decisions at a time costs more than learning from them.


class ReplayUpdater(Updater):
    """This updater owns the replay buffer, and takes one gradient step for every `steps_per_update` decisions."""

    buffer_type: type[ReplayBuffer] = ReplayBuffer

    def __init__(self, agent: OffPolicyAgent, random: np.random.Generator, ratio: UpdateRatio | None = None) -> None:
        self._agent, self._random = agent, random
        self._ratio = ratio or UpdateRatio(agent.settings.steps_per_update)
        self._settings: OffPolicySettings = agent.settings
        self._seen = 0
        self._owed = 0.0
        self._floats: set[int] = set()  # These image sensors have sent values that do not fit in bytes.
        self._announcement: str | None = None
        self._replay = self._new_replay()
        # Several batches are drawn at once only if they are plain rows that do not depend on the previous step.
        spec, memory = agent.blueprint.spec, agent.blueprint.network.memory
        is_plain = type(agent).prepare is OffPolicyAgent.prepare and not (memory or agent.settings.prioritized_replay)
        values = agent.settings.batch_size * sum(sensor.size for sensor in spec.sensors)
        self._batches_per_draw = batches_per_gather(values) if is_plain else 1

    def _stored(self) -> tuple[BehaviorSpec, int]:
        """Return the spec of the observations in replay, and the size of the memory stored with each."""
        blueprint = self._agent.blueprint
        return blueprint.spec, blueprint.network.memory_size if self._settings.initial_memory == "stored" else 0

    def _store(self, data: Transitions) -> None:
        self._add(data)

    def _add(self, data: Transitions) -> None:
        if self._finds_float_images(data.observations.sensors):
            state, self._replay = self._replay.get_state(), self._new_replay()
            self._replay.set_state(state)
        if self._announcement is not None:  # The size is logged here, because it depends on the first images.
            log.info("%s", self._announcement)
            self._announcement = None
        self._replay.add(data)

    def _finds_float_images(self, sensors: Sequence[np.ndarray]) -> bool:
        """Record which image sensors send floats, which take four times the memory. Return True if one is new."""
        found = {i for i, values in enumerate(sensors) if values.ndim == 4 and values.dtype != np.uint8} - self._floats
        self._floats |= found
        return bool(found)

    def _restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._replay.set_state(state)

    def _new_replay(self) -> ReplayBuffer:
        settings, (spec, memory_size) = self._settings, self._stored()
        capacity, free = settings.buffer_size, available_memory().free
        needed = replay_bytes(spec, capacity, memory_size, settings.prioritized_replay, self._floats)
        self._announcement = None
        if needed > free:  # ML-Agents starts in this case, because its buffer grows as it fills.
            capacity = int(SHARE_OF_FREE * capacity * free / needed)
            sizes = f"{format_bytes(needed)} when full, and {format_bytes(free)} is free"
            message = f"Replay for '{spec.name}' would take {sizes}."
            if capacity < max(settings.batch_size, SMALLEST_CHUNK):
                raise ConfigError(f"{message} Not even one batch fits. Lower batch_size, or make the sensors smaller.")
            log.warning("%s It holds %s observations in place of buffer_size.", message, f"{capacity:,}")
        else:
            self._announcement = (
                f"{spec.name}: replay holds {capacity:,} observations, {format_bytes(needed)} when full."
            )
        alpha = settings.priority_alpha if settings.prioritized_replay else None
        return self.buffer_type(spec, capacity, memory_size, alpha, self._floats)

    def wanted(self) -> int:
        """Return the number of decisions until the next gradient step, and at least `SMALLEST_CHUNK`."""
        return max(math.ceil((1 - self._owed) * self._ratio.steps_per_update), SMALLEST_CHUNK)

    def learn(self, data: Transitions, progress: float, record: Record) -> Iterator[Update]:
        """Add the data to replay. Once the warm-up is over, take and yield the gradient steps that are due."""
        self._store(data)
        agent, settings, replay = self._agent, self._settings, self._replay
        agent.notice(data)
        decisions = data.size * (agent.blueprint.spec.team_size or 1)
        self._seen += decisions
        past_warm_up = self._seen - max(settings.buffer_init_steps, settings.batch_size)
        self._ratio.observe(decisions, is_warming_up=past_warm_up <= 0)
        self._owed += min(max(past_warm_up, 0), decisions) / self._ratio.steps_per_update
        while replay.size and (count := min(int(self._owed + ROUNDING), self._batches_per_draw)):
            sample = self._draw(count, progress)
            drawn = self._batch(sample, progress, record)
            for batch in tables.split(drawn, [settings.batch_size] * count) if count > 1 else [drawn]:
                self._owed -= 1
                update = agent.update(batch, progress)
                if settings.prioritized_replay and update.priorities is not None:
                    replay.set_priorities(sample, update.priorities.numpy(force=True))
                yield update

    def _draw(self, batches: int, progress: float) -> ReplaySample:
        memory = self._agent.blueprint.network.memory
        rows = batches * self._settings.batch_size
        return self._sample(self._replay, rows // memory.sequence_length if memory else rows, progress)

    def _sample(self, replay: ReplayBuffer, count: int, progress: float) -> ReplaySample:
        """Draw `count` rows from the buffer, or `count` sequences if the network has memory."""
        settings, memory = self._settings, self._agent.blueprint.network.memory
        return replay.sample(
            count,
            self._random,
            float(self._agent.gammas[0]),
            settings.n_step,
            settings.priority_beta_at(progress),
            memory.sequence_length if memory else None,
            settings.burn_in,
        )

    def _batch(self, sample: ReplaySample, progress: float, record: Record) -> ReplayBatch:
        return self._agent.prepare(sample)

    def gauges(self, progress: float) -> dict[str, float]:
        """Return the number of transitions in replay and, if it is prioritised, the current beta."""
        gauges: dict[str, float] = {schema.TRAIN_REPLAY_SIZE: self._replay.size}
        if self._settings.prioritized_replay:
            gauges[schema.DQN.PER_BETA] = self._settings.priority_beta_at(progress)
        return gauges

    def save(self, folder: Path) -> None:
        """Write the replay buffer into `folder`, if `save_replay_buffer` is set."""
        if self._settings.save_replay_buffer:
            with atomic_file(folder / REPLAY_FILE) as file:
                np.savez(file, format=FORMAT, **self._replay.get_state())

    def load(self, folder: Path) -> None:
        """Read the saved buffer, if `save_replay_buffer` is set. If it cannot be read, warn and start empty."""
        path = folder / REPLAY_FILE
        if not self._settings.save_replay_buffer:
            return
        try:
            with np.load(path, allow_pickle=False) as saved:
                if saved["format"] > FORMAT:
                    raise ConfigError(f"{path} is from a newer Unity Bridge. Update to read it.")
                state = dict(saved)
            if self._finds_float_images([state[name] for name in state if name.startswith("sensor_")]):
                self._replay = self._new_replay()
            self._restore(state)
        except (OSError, EOFError, ValueError, KeyError, IndexError, zipfile.BadZipFile) as error:
            log.warning("Replay starts empty, because %s cannot be read (%s).", path, error)
            self._replay = self._new_replay()
        self._seen = self._replay.size * (self._stored()[0].team_size or 1)
