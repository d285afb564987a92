"""Ctrl+C and a system's request to end become an orderly stop."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

# SIGBREAK is Windows' Ctrl+Break, and SIGHUP a closed terminal.
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK", "SIGHUP") if hasattr(signal, name)]


@contextlib.contextmanager
def stop_on_signals(stop: threading.Event) -> Iterator[None]:
    """Sets `stop` instead of raising, so that no update or save is cut in half. Insisting twice more interrupts."""
    count = 0

    def handle(number: int, frame: object) -> None:
        nonlocal count
        count += 1
        stop.set()
        # Launchers such as uv pass on a signal that the terminal sent to us as well, so two may be one key press.
        if count > 2:
            raise KeyboardInterrupt

    with _handled_by(handle):
        yield


def interrupt_on_signals() -> contextlib.AbstractContextManager[None]:
    """For the host's loop, which saves on Ctrl+C and on nothing else."""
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
