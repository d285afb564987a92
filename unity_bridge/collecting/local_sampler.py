"""One Collector, in the Runner's own process."""

import contextlib
import math
import threading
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
        self._pool, self._background = pool, BackgroundCollector(self.collector)

    def sample(self, wanted: Mapping[str, int]) -> Iterator[SampleBatch]:
        """Give the Collector's next batch."""
        yield self.collector.collect(wanted)
        self._background.raise_failure()

    def set_parameters(self, parameters: bytes, reset: bool) -> None:
        """Pass new environment parameters on to the players."""
        self.collector.set_parameters(parameters, reset)

    def reassign_policies(self) -> None:
        """Ask again which policy plays each team."""
        self.collector.reassign_policies()

    def during_update(
        self, limits: Mapping[str, int], until: threading.Event | None = None
    ) -> contextlib.AbstractContextManager[bool]:
        """Let the players go on during an update."""
        return self._background.collecting(limits, until)

    def close(self) -> None:
        """End the background thread and the players."""
        self._background.close()
        self._pool.close()
