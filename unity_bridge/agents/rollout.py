"""A rollout is experience that is ready for an on-policy update. This module also cuts it into minibatches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unity_bridge.agents.base import Measurements, batches_per_gather
from unity_bridge.agents.smoothness import NextDecisions
from unity_bridge.experience import tables
from unity_bridge.experience.steps import Actions
from unity_bridge.networks.body import Observed, Sequences
from unity_bridge.networks.layers import on_device
from unity_bridge.networks.padding import padded_size, row_weights

# With more sizes, less work goes into padding, and more into making a capture for each shape.
SIZES_PER_DOUBLING = 4


class Targets(NamedTuple):
    """These are the action taken in each row, and what the actor and the critic should learn from it."""

    action: Actions
    log_prob: Tensor  # The policy that acted gave this.
    advantage: Tensor  # It is [rows], summed over all signals.
    value: Tensor  # It is [rows, signals], in the critic's units.
    weight: Tensor | None = None  # In a padded batch this is each row's share of a mean, and 0 for padding.
    later: NextDecisions | None = None  # Only `smoothness` needs these.


class RolloutBatch(NamedTuple):
    """This batch holds some rows of a rollout: what was `observed`, and the `targets` to learn from."""

    observed: Observed
    critic_memory: Tensor
    targets: Targets


@dataclass(frozen=True)
class Rollout:
    """A rollout holds all the decisions of one update as tensors, in episode order.

    With memory, `pieces` holds the first row and the length of each training sequence, and `critic_memory`
    holds the critic's state before each.
    """

    observations: Observed
    obs_index: Tensor
    critic_memory: Tensor
    targets: Targets
    pieces: tuple[np.ndarray, np.ndarray] | None
    measurements: Measurements

    @property
    def _units(self) -> int:
        """The number of rows or, with memory, of sequences."""
        return len(self.pieces[0] if self.pieces else self.obs_index)

    def whole(self) -> RolloutBatch:
        """Return all rows as one batch."""
        return self._batch(np.arange(self._units))

    def in_order(self, size: int) -> Iterator[RolloutBatch]:
        """Yield all rows in their order, in batches of about `size`."""
        units = np.arange(self._units)
        return map(self._batch, np.array_split(units, min(len(self.obs_index) // size + 1, len(units))))

    def minibatches(self, size: int, random: np.random.Generator, padded: bool = False) -> Iterator[RolloutBatch]:
        """Yield every row once, in shuffled batches of about `size` rows.

        Batches of sequences differ in shape. If `padded`, they are filled up to one of a few shapes, and a loss must
        then weigh its rows by `targets.weight`.
        """
        units = self._units
        count = min(max(len(self.obs_index) // size, 1), units)
        parts = np.array_split(random.permutation(units), count)
        together = batches_per_gather(size * sum(x[0].numel() for x in self.observations.sensors))
        for start in range(0, count, together):
            chosen = parts[start : start + together]
            if self.pieces:
                yield from [self._batch(each, padded) for each in chosen]
            else:
                yield from tables.split(self._batch(np.concatenate(chosen)), [len(each) for each in chosen])

    def _batch(self, chosen: np.ndarray, padded: bool = False) -> RolloutBatch:
        device = self.obs_index.device
        *indices, sequences = gather(chosen, self.pieces, device, padded)
        rows, first_rows, units = (on_device(each, device) for each in (*indices, np.resize(chosen, len(indices[1]))))
        obs_index = self.obs_index.index_select(0, rows)
        sensors, mask = select((self.observations.sensors, self.observations.mask), obs_index)
        memory = self.observations.memory.index_select(
            0, obs_index if sequences is None else self.obs_index[first_rows]
        )
        targets = select(self.targets, rows)
        if padded and self.pieces:
            targets = targets._replace(weight=on_device(row_weights(self.pieces[1][chosen].sum(), len(rows)), device))
        return RolloutBatch(Observed(sensors, mask, memory, sequences), select(self.critic_memory, units), targets)


def gather(
    chosen: np.ndarray, pieces: tuple[np.ndarray, np.ndarray] | None, device: torch.device, padded: bool = False
) -> tuple[np.ndarray, np.ndarray, Sequences | None]:
    """Return the rows of the `chosen` sequences, the first row of each, and their layout in time.

    Without `pieces` there are no sequences, and `chosen` names single rows. If `padded`, the real rows are followed
    by repeats, and the real sequences by empty ones.
    """
    if pieces is None:
        return chosen, chosen, None
    starts, lengths = (column[chosen] for column in pieces)
    sizes = len(chosen), int(lengths.max()), int(lengths.sum())
    count, longest, rows = (padded_size(size, SIZES_PER_DOUBLING) for size in sizes) if padded else sizes
    starts, time = np.resize(starts, count), np.arange(min(longest, pieces[1].max()))
    real = time < np.append(lengths, [0] * (count - len(chosen)))[:, None]
    layout, pick = np.cumsum(real).reshape(real.shape) - 1, np.resize(np.flatnonzero(real), rows)
    sequences = Sequences(on_device(layout, device), on_device(pick, device))
    return (starts[:, None] + time).ravel()[pick], starts, sequences


def select(table: tables.Table, rows: Tensor) -> tables.Table:
    """Return these rows of a table of tensors. It is faster than indexing."""
    return tables.map_arrays(lambda column: _rows_of(column, rows), table)


def _rows_of(column: Tensor, rows: Tensor) -> Tensor:
    if column.ndim == 4:  # This keeps an image's channels last in memory.
        return column.permute(0, 2, 3, 1).index_select(0, rows).permute(0, 3, 1, 2)
    return column.index_select(0, rows)
