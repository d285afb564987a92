"""Errors that a user can fix. The commands print them as one message, with no traceback."""

import difflib
from collections.abc import Iterable


class BridgeError(Exception):
    """Says what is wrong, where, and what to do."""


class ConfigError(BridgeError):
    """A mistake in the settings."""


class SceneError(BridgeError):
    """The scene does not fit the agent or the model, or it sent something that cannot be read."""


class PlayerError(BridgeError):
    """A player could not be started, or was lost for good."""


def nearest(word: str, options: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_folded = {option.casefold(): option for option in options}
    matches = difflib.get_close_matches(word[:200].casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def did_you_mean(word: str, options: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence to append to a message, or nothing when no option is near."""
    match = nearest(word, options, cutoff)
    return f" Did you mean '{match}'?" if match else ""
