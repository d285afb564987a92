"""Where a Runner's experience comes from."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from unity_bridge.collecting.referee import Game
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import TRAIN
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics.logger import MetricsLogger, Packet


class SampleBatch(NamedTuple):
    """All that a Sampler has gathered since its last batch."""

    transitions: dict[str, Transitions]  # The key is the behaviour.
    scene_stats: Packet
    seconds: dict[str, float]  # The key is the activity.
    lost_a_player: bool
    worker: int | None = None  # Where there are several processes, this one gathered the batch.
    new_behaviors: tuple[BehaviorSpec, ...] = ()  # No policy has acted for these yet. The next batch needs one.
    parameters: bytes = b""  # These are the newest environment parameters that its Collector knew.
    games: tuple[Game, ...] = ()  # These ended between teams. They are known only where the Collector has a referee.

    @classmethod
    def announcing(cls, spec: BehaviorSpec) -> "SampleBatch":
        """Return a batch that has no rows, and only tells of a behaviour that a worker has met."""
        return cls({}, MetricsLogger().reduce(), {}, False, new_behaviors=(spec,))

    def under(self, parameters: bytes) -> "SampleBatch":
        """Return the batch with every row marked as stale, if it was on its way when these parameters were set."""
        if parameters == self.parameters:
            return self
        stale = {name: data._replace(is_stale=np.ones(data.size, bool)) for name, data in self.transitions.items()}
        return self._replace(transitions=stale)

    def training_rows(self, behavior: str) -> Transitions | None:
        """Return a behaviour's rows, without the opponents' and those of an evaluation that shared the players."""
        data = self.transitions.get(behavior)
        if data is None or (is_own := data.role == TRAIN).all():
            return data
        return data.rows(is_own).compacted() if is_own.any() else None


class Sampler(Protocol):
    """A source of experience, whose players may be in this process or in others."""

    max_lag: float | None = None  # Its policies may be this many updates behind. None says that they never are.

    def sample(self, wanted: Mapping[str, int]) -> Iterator[SampleBatch]:
        """Give the batches that are ready soon. After `wanted` transitions, a behaviour has work to do."""

    def set_parameters(self, parameters: bytes, reset: bool) -> None:
        """Send environment parameters to every player, with a reset if that is asked for."""

    def close(self) -> None:
        """End the players."""

    def reassign_policies(self) -> None:
        """Ask again which policy plays each team."""
        return

    def during_update(
        self, limits: Mapping[str, int], until: threading.Event | None = None
    ) -> contextlib.AbstractContextManager[bool]:
        """Return a context for an update. It gives whether players go on meanwhile, up to `limits` transitions.

        They stop with the update. If `until` is given, the context instead waits for the limit or for that event.
        """
        return contextlib.nullcontext(False)
