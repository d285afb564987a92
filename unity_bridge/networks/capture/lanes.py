"""Playing a step on two cores, as when its actor and its critic do not depend on each other.

The operations and their memory are the same on one core or two, and so is every bit of the result. That leaves the
clock free to choose, and it keeps to one core while the other is busy.
"""

import functools
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

from unity_bridge.networks.capture.playback import playback
from unity_bridge.networks.capture.stages import Stage
from unity_bridge.networks.capture.tape import Operation

Play = Callable[[], None]
REMEMBERED = 3  # plays of each way, whose quickest counts
RETRY_ONE_CORE, RETRY_TWO_CORES = 200, 20  # plays between trials; one core may be twice as slow, and two hardly slower
_CORES = os.cpu_count() or 1


@functools.cache
def _helper(threads: int) -> ThreadPoolExecutor:
    """A sum's rounding depends on torch's number of threads, so the helper has the same as its caller."""
    return ThreadPoolExecutor(1, "lane", _use_threads, (threads,))


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # a thread's first use of torch would undo the setting
    torch.set_num_threads(count)


class Lanes:
    def __init__(self, stages: Sequence[tuple[Play, Play | None]]) -> None:
        self._stages, self._plays = stages, 0
        self._seconds: dict[bool, deque[float]] = {shares: deque(maxlen=REMEMBERED) for shares in (True, False)}

    def __call__(self) -> None:
        if 2 * torch.get_num_threads() > _CORES:
            return self.play(shares=False)
        shares, start = self._next_way(), time.perf_counter()
        self.play(shares)
        self._seconds[shares].append(time.perf_counter() - start)

    def _next_way(self) -> bool:
        """The quicker one, and now and then the other."""
        self._plays += 1
        if self._plays <= REMEMBERED:  # the helper's first play also sets up its thread and kernels
            return True
        shares = min(self._seconds, key=lambda way: min(self._seconds[way], default=0))
        return shares != (self._plays % (RETRY_ONE_CORE if shares else RETRY_TWO_CORES) == 0)

    def play(self, shares: bool) -> None:
        for main, beside in self._stages:
            if beside is not None and shares:
                running = _helper(torch.get_num_threads()).submit(beside)
                try:
                    main()
                finally:
                    running.result()
            else:
                main()
                if beside is not None:
                    beside()


def playback_in_lanes(operations: Sequence[Operation], stages: Sequence[Stage]) -> Play:
    def play_of(indices: list[int]) -> Play:
        return playback([operations[each] for each in indices])

    if not any(stage.beside for stage in stages):
        return play_of([index for stage in stages for index in stage.main])
    return Lanes([(play_of(main), play_of(beside) if beside else None) for main, beside in stages])
