"""Playing a step on two threads, as when its actor and its critic do not depend on each other.

The operations and their memory are the same on one core or two, and so is every bit of the result. So timings can
choose between the two ways as the run goes, and they choose one core while the other is busy.
"""

import contextlib
import functools
import os
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import torch

from unity_bridge.networks.capture.operations import Operation
from unity_bridge.networks.capture.playback import playback
from unity_bridge.networks.capture.stages import Stage

Play = Callable[[], None]
REMEMBERED = 5  # The median of this many recent timings stands for each way of playing.
TRIAL_SHARE = 0.01  # Trying the slower way may cost this share of the time.
FEWEST_BETWEEN_TRIALS, MOST_BETWEEN_TRIALS = 20, 100  # These count plays.
_CORES = os.cpu_count() or 1
_is_allowed = ContextVar("second_thread", default=True)
_is_core_lent = ContextVar[Callable[[], bool]]("lent_core", default=lambda: False)


@contextlib.contextmanager
def second_thread(allowed: bool) -> Iterator[None]:
    """Allow or forbid the second thread within this block.

    Timings show what a second core saves the step, but not what it costs the programs that were using that core.
    """
    before = _is_allowed.set(allowed)
    try:
        yield
    finally:
        _is_allowed.reset(before)


@contextlib.contextmanager
def lending_a_core(is_in_use: Callable[[], bool]) -> Iterator[None]:
    """Leave one core to other work within this block, for as long as `is_in_use` says so.

    Such work may start and stop too often for timings to follow it.
    """
    before = _is_core_lent.set(is_in_use)
    try:
        yield
    finally:
        _is_core_lent.reset(before)


@functools.cache
def _helper(threads: int) -> ThreadPoolExecutor:
    """Return the second thread. A sum's rounding depends on torch's number of threads, so it uses its caller's."""
    return ThreadPoolExecutor(1, "capture", _use_threads, (threads,))


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # A thread's first use of torch would undo the setting.
    torch.set_num_threads(count)


class ParallelPlayback:
    """Plays a capture on one thread or on two, whichever has recently been faster."""

    def __init__(self, stages: Sequence[tuple[Play, Play | None]], whole: Play) -> None:
        """Take each stage's two halves, and the `whole` step for one core, which takes the GIL only once."""
        self._stages, self._whole, self._since_trial = stages, whole, 0
        self._seconds: dict[bool, deque[float]] = {shares: deque(maxlen=REMEMBERED) for shares in (True, False)}

    def __call__(self) -> None:
        """Play the capture once, and time it if there is a choice between one thread and two."""
        if not _is_allowed.get() or 2 * torch.get_num_threads() + _is_core_lent.get()() > _CORES:
            return self.play(shares=False)
        shares, start = self._next_way(), time.perf_counter()
        self.play(shares)
        self._seconds[shares].append(time.perf_counter() - start)

    def _next_way(self) -> bool:
        """Return whether to use two threads next. It picks the faster way, and now and then tries the other."""
        if len(self._seconds[True]) < REMEMBERED:  # The first play also sets up the second thread and its kernels.
            return True
        if not self._seconds[False]:
            return False
        two, one = (statistics.median_low(self._seconds[shares]) for shares in (True, False))
        self._since_trial += 1
        is_affordable = abs(two - one) <= TRIAL_SHARE * self._since_trial * min(two, one)
        if self._since_trial < (FEWEST_BETWEEN_TRIALS if is_affordable else MOST_BETWEEN_TRIALS):
            return two < one
        self._since_trial = 0
        return two >= one

    def play(self, shares: bool) -> None:
        """Play the capture once, on two threads if `shares` is true."""
        if not shares:
            return self._whole()
        for main, beside in self._stages:
            if beside is None:
                main()
                continue
            running = _helper(torch.get_num_threads()).submit(beside)
            try:
                main()
            finally:
                running.result()


def parallel_playback(operations: Sequence[Operation], stages: Sequence[Stage]) -> Play:
    """Return a function that plays the operations, and may use two threads for the stages that have two halves."""

    def play_of(indices: list[int]) -> Play:
        return playback([operations[each] for each in indices])

    whole = play_of([index for main, beside in stages for index in main + beside])
    if not any(stage.beside for stage in stages):
        return whole
    return ParallelPlayback([(play_of(main), play_of(beside) if beside else None) for main, beside in stages], whole)
