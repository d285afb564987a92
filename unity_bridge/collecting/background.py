"""`threaded: true`: the players go on while a Learner updates.

A second thread has the Collector for the length of an update and no longer. So everything else, such as loading new
weights, lessons, evaluation and self-play, finds it standing still, and needs no lock.
"""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import torch

from unity_bridge.collecting.collector import Collector


class BackgroundCollector:
    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._thread = ThreadPoolExecutor(1, "collector", torch.set_num_threads, (torch.get_num_threads(),))
        self._thread.submit(int).result()  # start it now, as it sets torch's threads and an update changes those
        self._failure: BaseException | None = None

    @contextlib.contextmanager
    def collecting(self, limits: Mapping[str, int]) -> Iterator[bool]:
        if self._failure is not None:
            yield False
            return
        done = threading.Event()
        running = self._thread.submit(self._collector.run_ahead, limits, done)
        try:
            yield True
        finally:
            done.set()
            self._failure = running.exception()

    def raise_failure(self) -> None:
        """What went wrong with the players. It is kept until the update has been counted, so that it can be saved."""
        if self._failure is not None:
            raise self._failure

    def close(self) -> None:
        self._thread.shutdown()
