"""The players go on while a Learner updates.

A second thread has the Collector for the length of an update and no longer. So everything else, such as loading new
weights, lessons, evaluation and self-play, finds it standing still, and needs no lock.
"""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait

import torch

from unity_bridge.collecting.collector import Collector
from unity_bridge.networks.capture.parallel import lending_a_core


class BackgroundCollector:
    """Lends a Collector to a second thread during updates."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._thread = ThreadPoolExecutor(1, "collector", torch.set_num_threads, (torch.get_num_threads(),))
        # The thread starts now, because it sets torch's thread count, and an update changes that.
        self._thread.submit(int).result()
        self._failure: BaseException | None = None

    @contextlib.contextmanager
    def collecting(self, limits: Mapping[str, int], until: threading.Event | None) -> Iterator[bool]:
        """Collect in the background, as `Sampler.during_update` describes. Gives whether it does."""
        if self._failure is not None or min(limits.values(), default=0) <= 0:
            yield False
            return
        done = threading.Event()
        stops = [done] if until is None else [done, until]
        running = self._thread.submit(self._collector.run_ahead, limits, lambda: any(x.is_set() for x in stops))
        try:
            with lending_a_core(lambda: not running.done()):
                yield True
            # On Windows, a wait without a time limit would not let Ctrl+C through.
            while until is not None and not wait([running], timeout=0.1).done:
                pass
        finally:
            done.set()
            self._failure = running.exception()

    def raise_failure(self) -> None:
        """Raise what went wrong with the players. It was kept back so that the update could be counted and saved."""
        if self._failure is not None:
            raise self._failure

    def close(self) -> None:
        """End the thread."""
        self._thread.shutdown()
