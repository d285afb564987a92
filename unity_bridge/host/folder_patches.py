"""Replaces the functions with which ML-Agents could spoil a run's folder. patches.py installs the replacements."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from unity_bridge.host import stock_checkpoints
from unity_bridge.host.session import current_session
from unity_bridge.metrics.stock_curves import StockCurves


def validate_directories(original: Any, *args: Any, **kwargs: Any) -> None:
    """Lock and check the run's folder. ML-Agents' check takes no lock, and counts a failed start's logs as a run."""
    if (session := current_session()) is None:
        return original(*args, **kwargs)
    session.open_folder()


def load_state(original: Any, path: str) -> None:
    """Skip loading the status file if the session has restored the status.

    ML-Agents trusts that file alone, though it may be missing, cut off, or left by an earlier run.
    """
    # Opening the folder restores the status.
    if (session := current_session()) is None or not session.has_opened_folder:
        original(path)


def write_record(original: Callable[..., None], *args: Any) -> None:
    """Leave the configuration, timers and status for the session to write.

    ML-Agents writes them even after a failed start, and not atomically.
    """
    # A session that has opened the folder writes them as it closes.
    if (session := current_session()) is None or not session.has_opened_folder:
        original(*args)


def checkpoint(original: Any, trainer: Any) -> Any:
    """Save a stock checkpoint and then the status file, which holds the lessons that the checkpoint lacks."""
    if (session := current_session()) is None:
        return original(trainer)
    session.begin_writing()  # The trainer may not have reported a statistic yet.
    saved = original(trainer)
    session.status.write()
    return saved


def load_model(original: Any, saver: Any, load_path: str, policy: Any = None, reset_global_steps: bool = False) -> None:
    """Load a checkpoint into a stock trainer, converting it first if a bridge trainer wrote it."""
    stock_checkpoints.load_model(original, saver, load_path, policy, reset_global_steps)


def create_summary_writer(original: Any, writer: Any, category: str) -> None:
    """Give ML-Agents our writer for its TensorBoard curves.

    Its own deletes old curves before the run is under way, and writes even while a model is only watched.
    """
    if (session := current_session()) is None:
        original(writer, category)
    elif category not in writer.summary_writers:
        writer.summary_writers[category] = StockCurves(
            None if session.only_watches else Path(writer.base_dir, category)
        )
