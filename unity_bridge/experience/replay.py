"""All off-policy algorithms use this replay buffer: a ring of observations that are linked along their episodes."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import numpy as np

from unity_bridge.experience import tables
from unity_bridge.experience.priorities import SumTree
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.step_batch import StepBatch
from unity_bridge.experience.steps import CONTINUES, TERMINATED, Actions, Observations
from unity_bridge.experience.transitions import Transitions

NONE = -1
PRIORITY_RANGE = (1e-12, 1e12)


class ReplaySample(NamedTuple):
    """A sample holds decisions drawn from replay, as raw arrays with their n-step returns.

    `now` and `later` index `observations`. With sequences, they index the flattened `layout` instead.
    """

    observations: Observations
    layout: np.ndarray | None  # It is [sequences, time], and indexes `observations`.
    now: np.ndarray
    later: np.ndarray  # This is up to n decisions later, and never past the episode's last observation.
    action: Actions
    reward: np.ndarray  # This is the discounted sum of the rewards up to `later`.
    discount: np.ndarray  # This multiplies the value at `later`. It is 0 after a true ending.
    weight: np.ndarray  # This importance weight undoes the bias of priorities.
    draw: np.ndarray  # This is the draw that each row belongs to. A sequence is one draw.
    serials: np.ndarray  # These identify each draw for `set_priorities`.
    slots: np.ndarray  # These locate each row for `single_steps`.


def join_samples(own: ReplaySample, other: ReplaySample) -> ReplaySample:
    """Join two samples into one. `other` comes from another buffer, so `set_priorities` skips its rows."""
    rows, both = len(own.now) + len(other.now), (own, other)
    if own.layout is None or other.layout is None:
        parts = [tables.take(each.observations, each.now) for each in both]
        parts += [tables.take(each.observations, each.later) for each in both]
        observations, layout, now = tables.concatenate(parts), None, np.arange(rows)
        later = now + rows
    else:
        observations = tables.concatenate([own.observations, other.observations])
        width = max(own.layout.shape[1], other.layout.shape[1])
        layouts = (own.layout, other.layout + len(own.observations.mask))
        layout = np.concatenate([np.pad(each, ((0, 0), (0, width - each.shape[1])), "edge") for each in layouts])

        def moved(places: np.ndarray, old_width: int, sequences_before: int) -> np.ndarray:
            return (places // old_width + sequences_before) * width + places % old_width

        now, later = (
            np.concatenate([moved(mine, own.layout.shape[1], 0), moved(its, other.layout.shape[1], len(own.layout))])
            for mine, its in ((own.now, other.now), (own.later, other.later))
        )
    other = other._replace(draw=other.draw + len(own.serials), serials=np.full(len(other.serials), NONE))
    columns: tuple[Any, ...] = tables.concatenate([tuple(each[4:]) for each in (own, other)])
    return ReplaySample(observations, layout, now, later, *columns)


def _columns(spec: BehaviorSpec, memory_size: int, floats: Container[int]) -> dict[str, tuple[tuple[int, ...], Any]]:
    return {
        **{
            f"sensor_{i}": (sensor.shape, np.uint8 if sensor.kind == "image" and i not in floats else np.float32)
            for i, sensor in enumerate(spec.sensors)
        },
        "mask": ((spec.actions.mask_size,), bool),
        "memory": ((memory_size,), np.float32),
        "continuous": ((spec.actions.continuous,), np.float32),
        "discrete": ((len(spec.actions.branches),), np.int64),
        "reward": ((), np.float32),
        "terminated": ((), bool),
        # This is the serial of the next observation, or NONE if no decision was made on this one.
        "following": ((), np.int64),
        "preceding": ((), np.int64),
    }


def replay_bytes(
    spec: BehaviorSpec, capacity: int, memory_size: int, prioritized: bool, floats: Container[int] = ()
) -> int:
    """Return the size of a full replay buffer in bytes. `floats` lists the image sensors that are stored as floats."""
    per_slot = sum(
        int(np.prod(shape)) * np.dtype(kind).itemsize for shape, kind in _columns(spec, memory_size, floats).values()
    )
    return (capacity + 1) * (per_slot + 9 * prioritized)


class ReplayBuffer:
    """This ring buffer stores each observation once, and draws single decisions or sequences of them.

    Observations get a serial number as they arrive, and live in slot `serial % slots`. The oldest is overwritten first,
    so a forward link never dangles. `capacity` counts observations: one per decision, and one more at the end of each
    episode.

    With `alpha`, a row is drawn in proportion to its priority to that power (Schaul et al. 2016).
    """

    def __init__(
        self,
        spec: BehaviorSpec,
        capacity: int,
        memory_size: int = 0,
        alpha: float | None = None,
        floats: Container[int] = (),
    ) -> None:
        self.size = 0  # This counts transitions, not observations.
        self._slots = capacity + 1
        self._sensors = [f"sensor_{index}" for index in range(len(spec.sensors))]
        self._data = {
            name: np.zeros((self._slots, *shape), kind)
            for name, (shape, kind) in _columns(spec, memory_size, floats).items()
        }
        self._following = self._data["following"]
        self._following[:] = NONE
        self._oldest = self._written = 0
        # This maps (episode, step) to the serial of the observation that awaits its transition.
        self._open: dict[tuple[int, int], int] = {}
        self._purge_at = 1024
        self._alpha = alpha
        self._tree = None if alpha is None else SumTree(self._slots)
        self._largest_weight = 1.0

    def add(self, data: Transitions) -> np.ndarray:
        """Store transitions, and return the serial of each.

        Each episode's rows must come in order, but episodes may be mixed and cut in any way.
        """
        first = self._written
        own, following, sources = self._number(data)
        self._written += len(sources)
        self._oldest = max(self._oldest, self._written - self._slots)
        serials = np.arange(max(first, self._oldest), self._written)
        self._store_observations(serials % self._slots, data.observations, sources[serials - first])

        self._data["preceding"][following[following >= self._oldest] % self._slots] = own[following >= self._oldest]
        rows = np.flatnonzero(own >= self._oldest)
        slots, obs_index = own[rows] % self._slots, data.obs_index[rows]
        values = {
            "following": following[rows],
            "continuous": data.action.continuous[rows],
            "discrete": data.action.discrete[rows],
            "reward": data.scene_reward[rows],
            "terminated": data.ending[rows] == TERMINATED,
            # These are written again, because the host loop learns an observation's mask and memory only with the
            # decision on it.
            "mask": data.observations.mask[obs_index],
            "memory": data.observations.memory[obs_index, : self._data["memory"].shape[1]],
        }
        for name, column in values.items():
            self._data[name][slots] = column
        self.size += len(rows)
        if self._tree is not None:
            self._tree.set(slots, self._largest_weight)  # Each new row is then likely to be drawn at least once.
        return own

    def _number(self, data: Transitions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the serials of each row's two observations, and each new serial's index in `data.observations`."""
        own, following = [], []
        sources: list[int] = []
        columns = (data.episode_id, data.step, data.obs_index, data.next_obs_index, data.ending)
        for episode_id, step, obs_index, next_obs_index, ending in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            serial = self._open.pop((episode_id, step), NONE)
            if serial == NONE or serial <= self._written + len(sources) - self._slots:
                serial = self._written + len(sources)
                sources.append(obs_index)
            own.append(serial)
            following.append(self._written + len(sources))
            sources.append(next_obs_index)
            if ending == CONTINUES:
                self._open[episode_id, step + 1] = following[-1]
        if len(self._open) > self._purge_at:  # Episodes that a reset or a crash cut off are never continued.
            self._open = {key: serial for key, serial in self._open.items() if serial >= self._oldest}
            self._purge_at = 2 * len(self._open) + 1024
        return np.array(own, np.int64), np.array(following, np.int64), np.array(sources, np.int64)

    def _store_observations(self, slots: np.ndarray, observations: Observations, rows: np.ndarray) -> None:
        self.size -= int((self._following[slots] != NONE).sum())
        self._following[slots] = self._data["preceding"][slots] = NONE
        if self._tree is not None:
            self._tree.set(slots, 0.0)
        for name, values in zip(self._sensors, observations.sensors, strict=True):
            self._store_sensor(name, slots, values[rows])
        self._data["mask"][slots] = observations.mask[rows]
        self._data["memory"][slots] = observations.memory[rows, : self._data["memory"].shape[1]]

    def _store_sensor(self, name: str, slots: np.ndarray, values: np.ndarray) -> None:
        # A grid sensor has sent values that do not fit in bytes.
        if self._data[name].dtype == np.uint8 and values.dtype != np.uint8:
            stored, filled = self._data[name], min(self._written, self._slots)
            self._data[name] = np.zeros(stored.shape, np.float32)
            self._data[name][:filled] = tables.as_floats(stored[:filled])
        self._data[name][slots] = values if self._data[name].dtype == np.uint8 else tables.as_floats(values)

    def sample(
        self,
        count: int,
        random: np.random.Generator,
        gamma: float,
        n_step: int = 1,
        beta: float = 1.0,
        sequence_length: int | None = None,
        burn_in: int = 0,
    ) -> ReplaySample:
        """Draw `count` decisions, with their `n_step` returns.

        With a `sequence_length`, draw `count` sequences instead, each preceded by up to `burn_in` earlier steps.
        """
        if not self.size:
            raise ValueError("Replay is empty: add transitions before drawing any.")
        if sequence_length is None:
            drawn = self._draw(count, random)
        else:
            drawn, lengths = self._draw_sequences(count, sequence_length, random)
        weight = self._importance(drawn, beta)
        layout, draw = None, np.arange(count)
        if sequence_length is None:
            slots = drawn
            reward, discount, last, _ = self._returns(slots, gamma, n_step)
            shown, now, later = np.concatenate([slots, last]), draw, draw + count
        else:
            path, real, offset = self._paths(drawn, burn_in, burn_in + sequence_length + n_step)
            time = np.arange(path.shape[1]) - offset[:, None]
            now = np.flatnonzero((time >= 0) & (time < lengths[:, None]) & (self._following[path] != NONE))
            slots, draw = path.ravel()[now], now // path.shape[1]
            reward, discount, _, taken = self._returns(slots, gamma, n_step)
            shown, later, layout = path[real], now + taken, np.cumsum(real).reshape(real.shape) - 1
        observations, action = self._observations_at(shown), self._actions_at(slots)
        serials = self._oldest + (drawn - self._oldest) % self._slots
        return ReplaySample(
            observations, layout, now, later, action, reward, discount, weight[draw], draw, serials, slots
        )

    def _observations_at(self, slots: np.ndarray) -> Observations:
        data = self._data
        return Observations(
            tuple(data[name][slots] for name in self._sensors), data["mask"][slots], data["memory"][slots]
        )

    def _actions_at(self, slots: np.ndarray) -> Actions:
        return Actions(self._data["continuous"][slots], self._data["discrete"][slots])

    def _draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        if self._tree is not None:
            return self._tree.find((np.arange(count) + random.random(count)) * (self._tree.total / count))
        slots = np.zeros(0, np.int64)
        while len(slots) < count:  # An episode's last observation has no transition, so that draw is repeated.
            tried = random.integers(self._oldest, self._written, 2 * count) % self._slots
            slots = np.concatenate([slots, tried[self._following[tried] != NONE]])
        return slots[:count]

    def _draw_sequences(self, count: int, length: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the first slots and the lengths of sequences, drawn so that every decision is in equally many.

        A sequence may begin before its episode does, and is then cut. So an episode's first decision begins `length`
        times as many as any other, of all lengths alike.
        """
        slots = np.zeros(0, np.int64)
        while len(slots) < count:
            tried = self._draw(count * length, random)
            kept = (self._data["preceding"][tried] == NONE) | (random.random(len(tried)) * length < 1)
            slots = np.concatenate([slots, tried[kept]])
        slots = random.permutation(slots)[:count]
        return slots, np.where(self._data["preceding"][slots] == NONE, random.integers(1, length + 1, count), length)

    def _importance(self, slots: np.ndarray, beta: float) -> np.ndarray:
        if self._tree is None:
            return np.ones(len(slots), np.float32)
        weights = self._tree.get(slots)
        return ((weights.min() / weights) ** beta).astype(np.float32)

    def _returns(self, slots: np.ndarray, gamma: float, n_step: int) -> tuple[np.ndarray, ...]:
        """Return the n-step reward, the discount after it, the slot reached and the number of steps taken."""
        reward, discount = np.zeros(len(slots), np.float32), np.ones(len(slots), np.float32)
        taken = np.zeros(len(slots), np.int64)
        for _ in range(n_step):
            goes_on = self._following[slots] != NONE
            if not goes_on.any():
                break
            reward += goes_on * discount * self._data["reward"][slots]
            discount *= np.where(goes_on, gamma * ~self._data["terminated"][slots], 1)
            taken += goes_on
            slots = np.where(goes_on, self._following[slots] % self._slots, slots)
        return reward, discount, slots, taken

    def single_steps(self, sample: ReplaySample, n_step: int) -> tuple[StepBatch, np.ndarray, np.ndarray]:
        """Return the steps behind a sample's n-step rewards, the sample row of each, and its place from 0 to n - 1."""
        slots, rows = [sample.slots], [np.arange(len(sample.slots))]
        for _ in range(n_step - 1):
            reached = self._following[slots[-1]] % self._slots
            goes_on = self._following[reached] != NONE
            slots.append(reached[goes_on])
            rows.append(rows[-1][goes_on])
        places = np.repeat(np.arange(n_step), [len(each) for each in rows])
        now, data = np.concatenate(slots), self._data
        sensors = tuple(data[name] for name in self._sensors)
        steps = StepBatch(
            tables.take(sensors, now),
            tables.take(sensors, self._following[now] % self._slots),
            self._actions_at(now),
            data["terminated"][now],
        )
        return steps, np.concatenate(rows), places

    def _paths(self, slots: np.ndarray, back: int, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the slots along each episode, a mask that is False for padding, and where each drawn slot stands."""
        offset = np.zeros(len(slots), np.int64)
        for _ in range(back):
            earlier = self._data["preceding"][slots]
            offset += earlier >= self._oldest
            slots = np.where(earlier >= self._oldest, earlier % self._slots, slots)
        path, real = [slots], [np.ones(len(slots), bool)]
        while len(path) < length and (goes_on := self._following[path[-1]] != NONE).any():
            path.append(np.where(goes_on, self._following[path[-1]] % self._slots, path[-1]))
            real.append(goes_on)
        return np.stack(path, axis=1), np.stack(real, axis=1), offset

    def set_priorities(self, sample: ReplaySample, priorities: np.ndarray) -> None:
        """Set the priorities of a sample, given one per row.

        A sequence gets the largest among its rows. A number that is not finite leaves the priority unchanged.
        """
        if self._tree is None or self._alpha is None:
            return
        largest = np.full(len(sample.serials), -np.inf)
        np.maximum.at(largest, sample.draw, np.where(np.isfinite(priorities), np.abs(priorities), -np.inf))
        kept = (largest >= 0) & (sample.serials >= self._oldest)
        weights = np.clip(largest[kept], *PRIORITY_RANGE) ** self._alpha
        self._tree.set(sample.serials[kept] % self._slots, weights)
        # It decays, or one early outlier would make all new rows crowd out the rest for good.
        self._largest_weight = float(weights.max(initial=0.999 * self._largest_weight))

    def get_state(self) -> dict[str, np.ndarray]:
        """Return the filled slots and the counters, without copying.

        Open episodes are not continued after a restore.
        """
        filled = min(self._written, self._slots)
        state = {name: column[:filled] for name, column in self._data.items()}
        if self._tree is not None:
            state["weight"] = self._tree.get(np.arange(filled))
        return {**state, "counters": np.array([self._oldest, self._written, self._slots], np.int64)}

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        """Load a state from `get_state` into this empty buffer. If it is too large, keep the newest observations."""
        oldest, self._written, slots_then = state["counters"].tolist()
        self._oldest = max(oldest, self._written - self._slots)
        serials = np.arange(self._oldest, self._written)
        source, slots = serials % slots_then, serials % self._slots
        for name, column in self._data.items():
            if name in self._sensors:
                self._store_sensor(name, slots, state[name][source])
            elif name != "memory" or state[name].shape[1:] == column.shape[1:]:
                column[slots] = state[name][source]
        decided = self._following[slots] != NONE
        self.size = int(decided.sum())
        if self._tree is not None:
            weights = state["weight"][source] if "weight" in state else 1.0
            self._tree.set(slots, weights * decided)
            self._largest_weight = float(self._tree.get(slots).max(initial=0)) or 1.0
