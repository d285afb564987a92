"""The replacements that keep the host from spoiling a run's folder. patches.py puts them in."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from unity_bridge.host import stock_checkpoints
from unity_bridge.host.session import current_session
from unity_bridge.metrics.stock_curves import StockCurves


def validate_directories(original: Any, *args: Any, **kwargs: Any) -> None:
    """The host's check takes no lock, and counts the logs of a failed start as a run."""
    if (session := current_session()) is None:
        return original(*args, **kwargs)
    session.open_folder()


def load_state(original: Any, path: str) -> None:
    """The host trusts the status file alone, though it may be missing, cut off, or an earlier run's."""
    if (session := current_session()) is None or not session.has_opened_folder:  # which restores it
        original(path)


def write_record(original: Callable[..., None], *args: Any) -> None:
    """The host writes its configuration, timers and status even after a start that failed, and not atomically."""
    if (session := current_session()) is None or not session.has_opened_folder:  # else it writes them as it closes
        original(*args)


def checkpoint(original: Any, trainer: Any) -> Any:
    """A stock checkpoint has no lessons, so the status file must keep up with it."""
    if (session := current_session()) is None:
        return original(trainer)
    session.begin_writing()  # it may not have reported anything yet
    saved = original(trainer)
    session.status.write()
    return saved


def load_model(original: Any, saver: Any, load_path: str, policy: Any = None, reset_global_steps: bool = False) -> None:
    stock_checkpoints.load_model(original, saver, load_path, policy, reset_global_steps)


def create_summary_writer(original: Any, writer: Any, category: str) -> None:
    """The host's also deletes old curves before the run is under way, and writes while a model is only watched."""
    if (session := current_session()) is None:
        original(writer, category)
    elif category not in writer.summary_writers:
        writer.summary_writers[category] = StockCurves(
            None if session.only_watches else Path(writer.base_dir, category)
        )
