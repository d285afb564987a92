"""A user's callback, kept from spoiling a checkpoint."""

import json
import logging
from collections import Counter
from collections.abc import Iterable
from typing import Any

from unity_bridge.common.errors import ConfigError
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner

log = logging.getLogger(__name__)


class _Guarded(Callback):
    """Stores a callback's state as JSON, under a key of its own. Other types would make the checkpoint unreadable."""

    def __init__(self, inner: Callback, key: str) -> None:
        self._inner, self._key = inner, key
        for hook in (name for name in vars(Callback) if name.startswith("on_")):
            setattr(self, hook, getattr(inner, hook))

    @property
    def state_key(self) -> str:
        return self._key

    def state_dict(self, learner: Learner) -> str | None:
        try:
            state = self._inner.state_dict(learner)
            return None if state is None else json.dumps(state, default=lambda array: array.tolist())
        except Exception as error:  # This is anybody's code, and the weights must be saved all the same.
            log.warning("The state of %s is not saved. It must be of JSON's types (%r).", self._inner.state_key, error)
            return None

    def load_state_dict(self, learner: Learner, state: str) -> None:
        self._inner.load_state_dict(learner, json.loads(state))


def guarded(callbacks: Any) -> list[Callback]:
    """Check a user's callbacks, and wrap them so that their state cannot spoil a checkpoint."""
    given, counts, found = callbacks if isinstance(callbacks, Iterable) else [callbacks], Counter[str](), []
    for callback in given:
        if not isinstance(callback, Callback):
            raise ConfigError(f"callbacks must be instances of unity_bridge.Callback, but one is {callback!r}.")
        counts[callback.state_key] += 1
        found.append(_Guarded(callback, f"callback {counts[callback.state_key]} {callback.state_key}"))
    return list(found)
