"""These are the errors that a user can fix. The commands print them as one message, with no traceback."""

import difflib
from collections.abc import Iterable


class BridgeError(Exception):
    """This is the base of all errors that a user can fix. Its message says what is wrong, where, and what to do."""


class ConfigError(BridgeError):
    """A config file, a flag or a keyword has a mistake."""


class SceneError(BridgeError):
    """The scene does not fit the agent or the model, or it sent something that cannot be read."""


class PlayerError(BridgeError):
    """A player could not be started, or was lost for good."""


def nearest(word: str, options: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the option that is spelt most like the word, ignoring case, or None if none is similar enough."""
    by_folded = {option.casefold(): option for option in options}
    matches = difflib.get_close_matches(word[:200].casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def did_you_mean(word: str, options: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a suggestion to append to an error message, or "" if no option is similar to the word."""
    match = nearest(word, options, cutoff)
    return f" Did you mean '{match}'?" if match else ""
