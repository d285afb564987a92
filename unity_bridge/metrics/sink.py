"""What the writer hands to TensorBoard and W&B."""

from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

HISTOGRAM_BINS = 64


class Histogram(NamedTuple):
    edges: list[float]  # one more than counts
    counts: list[float]
    total: float
    total_of_squares: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Histogram":
        low, high = float(values.min()), float(values.max())
        # Equal values need a range too, and one wide enough for floats of their size to divide it.
        pad = 0.0 if high - low > 1e-9 * max(abs(low), abs(high), 1e-30) else max(0.5, abs(low) * 1e-3)
        counts, edges = np.histogram(values, HISTOGRAM_BINS, (low - pad, high + pad))
        return cls(edges.tolist(), counts.tolist(), float(values.sum()), float(np.square(values).sum()))


class Row(NamedTuple):
    """Everything written at one step."""

    step: int
    wall_time: float
    scalars: dict[str, float]
    histograms: dict[str, Histogram]


class Lines(NamedTuple):
    lines: list[tuple[str, str]]  # a label of ours, and any text


class Clip(NamedTuple):
    gif: bytes
    height: int
    width: int


class ModelFile(NamedTuple):
    path: Path
    description: str


Shown = Lines | Clip | ModelFile


class Sink(Protocol):
    def write(self, row: Row) -> None: ...

    def close(self) -> None: ...
