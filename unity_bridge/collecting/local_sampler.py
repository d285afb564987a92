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
    """The usual Sampler, whose players talk to this process."""

    def __init__(self, pool: EnvPool, policy_for: PolicyFor, lockstep: bool, threaded: bool, parameters: bytes) -> None:
        self.collector = Collector(pool, policy_for, lockstep, answers_at_once=threaded, parameters=parameters)
        self.max_lag = math.inf if threaded else None  # `during_update`'s limits bound it, so nothing need be dropped
        self._pool, self._background = pool, BackgroundCollector(self.collector) if threaded else None

    def sample(self, wanted: Mapping[str, int]) -> Iterator[SampleBatch]:
        """Give the Collector's next batch."""
        yield self.collector.collect(wanted)
        if self._background is not None:
            self._background.raise_failure()

    def set_parameters(self, parameters: bytes, reset: bool) -> None:
        """Pass new environment parameters on to the players."""
        self.collector.set_parameters(parameters, reset)

    def reassign_policies(self) -> None:
        """Ask again which policy plays each team."""
        self.collector.reassign_policies()

    def during_update(self, limits: Mapping[str, int]) -> contextlib.AbstractContextManager[bool]:
        """Let the players go on during an update, if the run is threaded."""
        return self._background.collecting(limits) if self._background else contextlib.nullcontext(False)

    def close(self) -> None:
        """End the background thread and the players."""
        if self._background is not None:
            self._background.close()
        self._pool.close()
