"""Ctrl+C and a system's request to end become an orderly stop."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

_ECHO_SECONDS = 0.1
# SIGBREAK is Windows' Ctrl+Break, and SIGHUP a closed terminal.
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK", "SIGHUP") if hasattr(signal, name)]


@contextlib.contextmanager
def stop_on_signals(stop: threading.Event, hurry: threading.Event) -> Iterator[None]:
    """Make signals set `stop` instead of raising, so that no update or save is cut in half.

    A second Ctrl+C, or any other signal, also sets `hurry`. A third interrupts.
    """
    presses, last = 0, -math.inf

    def handle(number: int, frame: object) -> None:
        nonlocal presses, last
        # Launchers such as uv pass on a signal that the terminal sent to us as well, so two may be one key press.
        presses, last = presses + (time.monotonic() - last > _ECHO_SECONDS), time.monotonic()
        stop.set()
        if presses > 1 or number != signal.SIGINT:
            hurry.set()
        if presses > 2:
            raise KeyboardInterrupt

    with _handled_by(handle):
        yield


def interrupt_on_signals() -> contextlib.AbstractContextManager[None]:
    """Make every request to end raise KeyboardInterrupt, for a loop that saves on Ctrl+C and on nothing else."""
    return _handled_by(signal.default_int_handler)


@contextlib.contextmanager
def _handled_by(handle: Callable[[int, Any], None]) -> Iterator[None]:
    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else []
    # A signal that is being ignored, as under nohup, stays so.
    numbers = [n for n in numbers if n == signal.SIGINT or signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
