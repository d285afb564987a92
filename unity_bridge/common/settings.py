"""A YAML key is declared as a dataclass field with a line of help and a range."""

import json
from collections.abc import Mapping
from dataclasses import MISSING, field, fields
from typing import Any


def setting(
    default: Any = MISSING,
    help: str = "",
    *,
    factory: Any = MISSING,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
) -> Any:
    """Declare a key. The config reader checks the range, and the settings reference prints the help."""
    metadata = {"help": help, "at_least": at_least, "above": above, "at_most": at_most}
    return field(default=default, default_factory=factory, metadata=metadata)


def keys_of(cls: type) -> list[str]:
    """Return the YAML keys of a settings class: the names of its fields, except those marked as `derived`."""
    return [each.name for each in fields(cls) if not each.metadata.get("derived")]


def with_default(parent: type, name: str, default: Any) -> Any:
    """Declare an inherited key again with another default, keeping its help and range."""
    (inherited,) = (each for each in fields(parent) if each.name == name)
    return field(default=default, metadata=inherited.metadata)


def flattened(config: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested settings as one dict with dotted keys, whose values have only JSON's types."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping) and value:
            flat.update(flattened(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = json.loads(json.dumps(value, default=str))
    return flat


class SettingsConflict(ValueError):
    """A settings class raises this when its values contradict each other. The error is shown at the line of `key`."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key
