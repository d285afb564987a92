"""This module defines the interface between a Learner and its updater."""

from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from unity_bridge.agents.base import Measurements, Update
from unity_bridge.experience.transitions import Transitions

Record = Callable[[Measurements], None]

# Losses are recorded at one gradient step in this many. It is prime, so that it does not fall in step with epochs.
MEASURE_EVERY = 13


@torch.no_grad()
def numbers_of(update: Update) -> dict[str, float]:
    """Compute a gradient step's metrics, and return them as floats by tag."""
    return {tag: float(value) for tag, value in update.measure().items()}


class Updater:
    """An updater buffers arriving experience, and has the agent take gradient steps when they are due."""

    def wanted(self) -> int:
        """Return how many more transitions may arrive before a gradient step is due."""
        return 1

    def learn(self, data: Transitions, progress: float, record: Record) -> Iterator[Update]:
        """Store the data, take the gradient steps that are now due, and yield the result of each."""
        raise NotImplementedError

    def gauges(self, progress: float) -> dict[str, float]:
        """Return, by tag, the metrics that have a value at any moment, such as the buffer's size."""
        return {}

    def save(self, folder: Path) -> None:
        """Write into `folder` any state that is too large for the checkpoint. By default there is none."""

    def load(self, folder: Path) -> None:
        """Read the state that `save` wrote into `folder`."""


class UpdaterWrapper(Updater):
    """A wrapper adds work to another updater's `learn`, and passes all other calls on to it."""

    def __init__(self, inner: Updater) -> None:
        self.inner = inner

    def wanted(self) -> int:
        """Return how many transitions the inner updater wants."""
        return self.inner.wanted()

    def gauges(self, progress: float) -> dict[str, float]:
        """Return the inner updater's current metrics."""
        return self.inner.gauges(progress)

    def save(self, folder: Path) -> None:
        """Write the inner updater's state into `folder`."""
        self.inner.save(folder)

    def load(self, folder: Path) -> None:
        """Read the inner updater's state from `folder`."""
        self.inner.load(folder)
