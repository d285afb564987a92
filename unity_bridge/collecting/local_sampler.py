"""One Collector, in the Runner's own process."""

import contextlib
import math
from collections.abc import Iterator, Mapping

from unity_bridge.collecting.background import BackgroundCollector
from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.policies import PolicyFor
from unity_bridge.collecting.sampler import SampleBatch, Sampler
from unity_bridge.envs.pool import EnvPool


class LocalSampler(Sampler):
    def __init__(self, pool: EnvPool, policy_for: PolicyFor, lockstep: bool, threaded: bool, parameters: bytes) -> None:
        self.collector = Collector(pool, policy_for, lockstep, answers_at_once=threaded, parameters=parameters)
        self.max_lag = math.inf if threaded else None  # `during_update`'s limits bound it, so nothing need be dropped
        self._pool, self._background = pool, BackgroundCollector(self.collector) if threaded else None

    def sample(self, wanted: Mapping[str, int]) -> Iterator[SampleBatch]:
        yield self.collector.collect(wanted)
        if self._background is not None:
            self._background.raise_failure()

    def set_parameters(self, parameters: bytes, reset: bool) -> None:
        self.collector.set_parameters(parameters, reset)

    def reassign_policies(self) -> None:
        self.collector.reassign_policies()

    def during_update(self, limits: Mapping[str, int]) -> contextlib.AbstractContextManager[bool]:
        return self._background.collecting(limits) if self._background else contextlib.nullcontext(False)

    def close(self) -> None:
        if self._background is not None:
            self._background.close()
        self._pool.close()
