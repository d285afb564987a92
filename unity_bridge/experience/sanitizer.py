"""The sanitizer keeps NaN, infinity and huge numbers in rewards and observations away from the networks."""

import logging

import numpy as np

from unity_bridge.common.errors import SceneError
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import TERMINATED

log = logging.getLogger(__name__)

LARGEST = 1e12
# The run stops after this many messages, or this many with an ending, without one valid transition.
HOPELESS_MESSAGES, HOPELESS_ENDINGS = 20_000, 50


def absurd_rows(values: np.ndarray) -> np.ndarray | None:
    """Return a mask of the rows that hold NaN, infinity or a number past `LARGEST`, or None if no row does."""
    if values.dtype == np.uint8 or np.vdot(values, values) <= LARGEST**2:  # One dot product checks all values.
        return None
    rows = ~(np.abs(values).reshape(len(values), -1).max(axis=1) <= LARGEST)
    return rows if rows.any() else None


class Sanitizer:
    """A sanitizer zeroes one behaviour's unusable numbers, and warns once about each sensor or reward that has them."""

    def __init__(self, spec: BehaviorSpec) -> None:
        self._behavior = spec.name
        self._sources = ["its reward", "its group reward", *(f"sensor {sensor}" for sensor in spec.sensors)]
        self.warned: set[str] = set()
        self._latest = ""
        self._messages = self._endings = 0

    def _find(
        self, reward: np.ndarray, group_reward: np.ndarray, sensors: tuple[np.ndarray, ...]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each array that holds an unusable number, with a mask of its affected rows."""
        found = []
        for source, values in zip(self._sources, (reward, group_reward, *sensors), strict=True):
            if (rows := absurd_rows(values)) is not None:
                found.append((values, rows))
                first = values[rows.argmax()].ravel()
                index = int((~(np.abs(first) <= LARGEST)).argmax())
                culprit = f"{first[index]:g}" + f" at index {index}" * (values.ndim > 1)
                self._latest = f"{source} holds {culprit}"
                if source not in self.warned:
                    self.warned.add(source)
                    log.warning(
                        "%s: %s held NaN, infinity or a number past %g (%s). The steps on either side of each such "
                        "number are not learned from. Look for a division by zero or a physics blow-up in the scene.",
                        self._behavior,
                        source,
                        LARGEST,
                        culprit,
                    )
        return found

    def clean(
        self, reward: np.ndarray, group_reward: np.ndarray, sensors: tuple[np.ndarray, ...], ending: np.ndarray
    ) -> np.ndarray | None:
        """Zero the rows with unusable numbers in place. Return a mask of the invalid entries, or None.

        Nothing depends on the observation after a true ending, so an agent that blows up still learns what that costs.
        """
        invalid = None
        for values, rows in self._find(reward, group_reward, sensors):
            values[rows] = 0
            lost = rows & (ending != TERMINATED) if values.ndim > 1 else rows
            invalid = lost if invalid is None else invalid | lost
        if self.warned:
            self._messages += 1
            self._endings += bool(ending.any())
        return invalid

    def require_some_use(self, has_transitions: bool, messages: int = 0) -> None:
        """Raise `SceneError` if unusable numbers have left no transition to learn from for a long time.

        Call this after assembling the entries so far. `messages` counts further messages that those entries stood for,
        beyond the calls to `clean`.
        """
        self._messages += messages
        if has_transitions:
            self._messages = self._endings = 0
        elif self._messages >= HOPELESS_MESSAGES or self._endings >= HOPELESS_ENDINGS:
            raise SceneError(
                f"Behaviour '{self._behavior}' has no step that can be learned from, because {self._latest}. "
                "Look for a division by zero, a value that is never set, or a physics blow-up in the scene."
            )
