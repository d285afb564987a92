"""Where a Runner's experience comes from."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import TRAIN
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics.logger import MetricsLogger, Packet


class SampleBatch(NamedTuple):
    transitions: dict[str, Transitions]  # by behaviour
    scene_stats: Packet
    seconds: dict[str, float]  # by activity
    lost_a_player: bool
    worker: int | None = None  # the process that gathered it, where there are several
    new_behaviors: tuple[BehaviorSpec, ...] = ()  # No policy has acted for these yet. The next batch needs one.
    parameters: bytes = b""  # These are the newest environment parameters that its Collector knew.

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
        """Without the opponents' rows, and those of an evaluation that shared the players."""
        data = self.transitions.get(behavior)
        if data is None or (is_own := data.role == TRAIN).all():
            return data
        return data.rows(is_own).compacted() if is_own.any() else None


class Sampler(Protocol):
    max_lag: float | None = None  # the updates by which its policies may be behind; None if they never are

    def sample(self, wanted: Mapping[str, int]) -> Iterator[SampleBatch]:
        """What is ready soon. `wanted` is the number of transitions after which each behaviour has work to do."""

    def set_parameters(self, parameters: bytes, reset: bool) -> None: ...

    def close(self) -> None: ...

    def reassign_policies(self) -> None:
        """Ask again which policy plays each team."""
        return

    def during_update(self, limits: Mapping[str, int]) -> contextlib.AbstractContextManager[bool]:
        """Gives whether players go on in this process meanwhile, up to `limits` transitions."""
        return contextlib.nullcontext(False)
