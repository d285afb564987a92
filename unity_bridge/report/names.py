"""Names stored runs and their behaviours as their users know them."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from unity_bridge.common.files import safe_name
from unity_bridge.config.stored import stored_sections


def behavior_name(folder: Path) -> str:
    """Return the Behavior Name that a folder stands for. The folder's own name may be escaped or cut short."""
    names = (*stored_sections(folder.parent).get("behaviors", {}), unquote(folder.name))
    return next((name for name in names if safe_name(name) == folder.name), folder.name)


def run_names(folders: Sequence[Path]) -> list[str]:
    """Return the run's id for each behaviour's folder, or its path if runs in different places share an id."""
    names = [folder.parent.name for folder in folders]
    if len(set(names)) < len({folder.parent for folder in folders}):
        names = [str(folder.parent) for folder in folders]
        with contextlib.suppress(ValueError):  # Paths on different drives have no common part.
            names = [os.path.relpath(name, os.path.commonpath(names)) for name in names]
    return names
