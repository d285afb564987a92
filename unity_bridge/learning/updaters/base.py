"""What a Learner needs of an updater."""

from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from unity_bridge.agents.base import Measurements, Update
from unity_bridge.experience.transitions import Transitions

Record = Callable[[Measurements], None]

# Losses are recorded at one gradient step in this many. A prime, so that it keeps no pace with epochs.
MEASURE_EVERY = 13


@torch.no_grad()
def numbers_of(update: Update) -> dict[str, float]:
    return {tag: float(value) for tag, value in update.measure().items()}


class Updater:
    """Stands between arriving experience and an agent's gradient steps."""

    def wanted(self) -> int:
        """How many more transitions may arrive before there is something to do."""
        return 1

    def learn(self, data: Transitions, progress: float, record: Record) -> Iterator[Update]:
        """Take the data in, and make the agent's gradient steps that are then due, one per item."""
        raise NotImplementedError

    def gauges(self, progress: float) -> dict[str, float]:
        """Tags that hold at any moment."""
        return {}

    def save(self, folder: Path) -> None:
        """What is too large for the checkpoint."""

    def load(self, folder: Path) -> None:
        pass


class UpdaterWrapper(Updater):
    """Adds to another updater."""

    def __init__(self, inner: Updater) -> None:
        self.inner = inner

    def wanted(self) -> int:
        return self.inner.wanted()

    def gauges(self, progress: float) -> dict[str, float]:
        return self.inner.gauges(progress)

    def save(self, folder: Path) -> None:
        self.inner.save(folder)

    def load(self, folder: Path) -> None:
        self.inner.load(folder)
