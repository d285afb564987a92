"""A rollout is experience that is ready for an on-policy update. This module also cuts it into minibatches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unity_bridge.agents.base import Measurements, batches_per_gather
from unity_bridge.experience import tables
from unity_bridge.experience.steps import Actions
from unity_bridge.networks.body import Observed, Sequences
from unity_bridge.networks.layers import on_device


class Targets(NamedTuple):
    """These are the action taken in each row, and what the actor and the critic should learn from it."""

    action: Actions
    log_prob: Tensor  # The policy that acted gave this.
    advantage: Tensor  # It is [rows], summed over all signals.
    value: Tensor  # It is [rows, signals], in the critic's units.


class RolloutBatch(NamedTuple):
    """This batch holds some rows of a rollout: what was `observed`, and the `targets` to learn from."""

    observed: Observed
    critic_memory: Tensor
    targets: Targets


@dataclass(frozen=True)
class Rollout:
    """A rollout holds all the decisions of one update as tensors, in episode order.

    With memory, `pieces` holds the first row and the length of each training sequence.
    """

    observations: Observed
    obs_index: Tensor
    critic_memory: Tensor
    targets: Targets
    pieces: tuple[np.ndarray, np.ndarray] | None
    measurements: Measurements

    def whole(self) -> RolloutBatch:
        """Return all rows as one batch."""
        return self._batch(np.arange(len(self.pieces[0] if self.pieces else self.obs_index)))

    def minibatches(self, size: int, random: np.random.Generator) -> Iterator[RolloutBatch]:
        """Yield every row once, in shuffled batches of about `size` rows."""
        units = len(self.pieces[0] if self.pieces else self.obs_index)
        count = min(max(len(self.obs_index) // size, 1), units)
        parts = np.array_split(random.permutation(units), count)
        if self.pieces:
            yield from map(self._batch, parts)
            return
        together = batches_per_gather(len(parts[0]) * sum(x[0].numel() for x in self.observations.sensors))
        for start in range(0, count, together):
            chosen = parts[start : start + together]
            yield from tables.split(self._batch(np.concatenate(chosen)), [len(each) for each in chosen])

    def _batch(self, chosen: np.ndarray) -> RolloutBatch:
        *indices, sequences = gather(chosen, self.pieces, self.obs_index.device)
        rows, first_rows = (on_device(index, self.obs_index.device) for index in indices)
        obs_index = self.obs_index.index_select(0, rows)
        sensors, mask = _select((self.observations.sensors, self.observations.mask), obs_index)
        memory = self.observations.memory.index_select(
            0, obs_index if sequences is None else self.obs_index[first_rows]
        )
        observed = Observed(sensors, mask, memory, sequences)
        return RolloutBatch(observed, self.critic_memory.index_select(0, first_rows), _select(self.targets, rows))


def gather(
    chosen: np.ndarray, pieces: tuple[np.ndarray, np.ndarray] | None, device: torch.device
) -> tuple[np.ndarray, np.ndarray, Sequences | None]:
    """Return the rows of the `chosen` sequences, the first row of each, and their layout in time.

    Without `pieces` there are no sequences, and `chosen` names single rows.
    """
    if pieces is None:
        return chosen, chosen, None
    starts, lengths = (column[chosen] for column in pieces)
    time = np.arange(lengths.max())
    real = time < lengths[:, None]
    layout, pick = np.cumsum(real).reshape(real.shape) - 1, np.flatnonzero(real)
    sequences = Sequences(on_device(layout, device), on_device(pick, device))
    return (starts[:, None] + time)[real], starts, sequences


def _select(table: tables.Table, rows: Tensor) -> tables.Table:
    return tables.map_arrays(lambda column: _rows_of(column, rows), table)


def _rows_of(column: Tensor, rows: Tensor) -> Tensor:
    if column.ndim == 4:  # This keeps an image's channels last in memory.
        return column.permute(0, 2, 3, 1).index_select(0, rows).permute(0, 3, 1, 2)
    return column.index_select(0, rows)
