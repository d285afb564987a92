"""This module prints our log lines in the same format as ML-Agents prints its own."""

import contextlib
import io
import logging
import sys
from collections.abc import Iterator
from typing import TextIO

from unity_bridge.common.errors import BridgeError


def _handler(stream: TextIO) -> logging.Handler:
    handler = logging.StreamHandler(stream)
    handler.setFormatter(logging.Formatter("[%(levelname)s] %(message)s"))
    return handler


@contextlib.contextmanager
def logging_to_console() -> Iterator[logging.Logger]:
    """Print our log lines during a call from Python, and restore the logger afterwards.

    If the caller has set up handlers or a level, those are used instead.
    """
    logger = logging.getLogger("unity_bridge")
    handlers, level = list(logger.handlers), logger.level
    if not logger.hasHandlers():
        logger.addHandler(_handler(sys.stdout))
    logger.setLevel(level or logging.INFO)
    try:
        yield logger
    finally:
        logger.handlers = handlers
        logger.setLevel(level)


def log_to(stream: TextIO, level: int = logging.INFO) -> None:
    """Send all our log lines to this stream for the rest of the process, as a command does."""
    for each in (sys.stdout, sys.stderr):
        if isinstance(each, io.TextIOWrapper):  # A user's text that the locale cannot encode must not end a run.
            each.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("unity_bridge")
    logger.handlers, logger.propagate = [_handler(stream)], False
    logger.setLevel(level)


@contextlib.contextmanager
def short_errors(shows_traceback: bool, *also: type[Exception]) -> Iterator[None]:
    """Exit with one message and no traceback after a BridgeError or one of `also`, unless `shows_traceback` is set."""
    fixable: tuple[type[Exception], ...] = () if shows_traceback else (BridgeError, *also)
    try:
        yield
    except fixable as error:
        sys.stdout.flush()
        sys.exit(f"[ERROR] {error}")
