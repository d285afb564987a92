"""This module is the one reader of a run's configuration.yaml, which may be missing, edited or downloaded."""

import contextlib
from pathlib import Path
from typing import Any

from unity_bridge.common.errors import ConfigError
from unity_bridge.common.files import safe_name
from unity_bridge.config.document import ConfigErrors, Node, parse, read_text

CONFIGURATION_FILE = "configuration.yaml"


def stored_config(run_folder: Path) -> Node:
    """Return the run's settings, which are empty if it has none. Raises ConfigError if they cannot be read."""
    path = run_folder / CONFIGURATION_FILE
    return parse(read_text(path), ConfigErrors(str(path))) if path.is_file() else Node({})


def stored_sections(run_folder: Path) -> dict[str, dict[str, Any]]:
    """Return those of the run's top-level sections that can be read, as plain values."""
    with contextlib.suppress(ConfigError):
        return {name: node.plain() for name, node in stored_config(run_folder).entries().items() if node.entries()}
    return {}


def stored_behavior(behavior_folder: Path) -> dict[str, Any]:
    """Return the settings of the behaviour that has this folder, or nothing if its run stored none."""
    return behavior_in(stored_sections(behavior_folder.parent), behavior_folder)


def behavior_in(sections: dict[str, dict[str, Any]], behavior_folder: Path) -> dict[str, Any]:
    """Return the same from sections that have been read already."""
    by_folder = {safe_name(name): each for name, each in sections.get("behaviors", {}).items()}
    own = by_folder.get(behavior_folder.name) or sections.get("default_settings")
    return own if isinstance(own, dict) else {}
