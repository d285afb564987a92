"""This module defines the data that the writer hands to TensorBoard and W&B."""

from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

HISTOGRAM_BINS = 64


class Histogram(NamedTuple):
    """A histogram holds the counts of values in bins, with their sum and their sum of squares."""

    edges: list[float]  # There is one more edge than there are counts.
    counts: list[float]
    total: float
    total_of_squares: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Histogram":
        """Return a histogram of equally wide bins. The values must be finite, and there must be at least one."""
        low, high = float(values.min()), float(values.max())
        # Equal values need a range too, and one wide enough for floats of their size to divide it.
        pad = 0.0 if high - low > 1e-9 * max(abs(low), abs(high), 1e-30) else max(0.5, abs(low) * 1e-3)
        counts, edges = np.histogram(values, HISTOGRAM_BINS, (low - pad, high + pad))
        return cls(edges.tolist(), counts.tolist(), float(values.sum()), float(np.square(values).sum()))


class Row(NamedTuple):
    """A row holds all scalars and histograms that were written at one step."""

    step: int
    wall_time: float
    scalars: dict[str, float]
    histograms: dict[str, Histogram]


class Lines(NamedTuple):
    """These lines of text are shown on a dashboard. Each is a pair of our own label and any text."""

    lines: list[tuple[str, str]]


class Clip(NamedTuple):
    """A clip is an animated GIF, with its size in pixels."""

    gif: bytes
    height: int
    width: int


class ModelFile(NamedTuple):
    """This is an exported model that W&B may upload as an artifact."""

    path: Path
    description: str


Media = Lines | Clip | ModelFile


class Sink(Protocol):
    """A sink is a destination for rows, such as an event file or a W&B run."""

    def write(self, row: Row) -> None:
        """Store or send one row."""

    def close(self) -> None:
        """Finish writing, and release the file or process."""
