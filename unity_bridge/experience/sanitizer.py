"""Keeps numbers that would wreck a network away from it."""

import logging

import numpy as np

from unity_bridge.common.errors import SceneError
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import TERMINATED

log = logging.getLogger(__name__)

LARGEST = 1e12
# Since the last sound transition: the messages, or those of them with an ending, after which no more is hoped for.
HOPELESS_MESSAGES, HOPELESS_ENDINGS = 20_000, 50


def absurd_rows(values: np.ndarray) -> np.ndarray | None:
    """Which rows hold NaN, infinity or a number past LARGEST. None if, as is usual, none does."""
    if values.dtype == np.uint8 or np.vdot(values, values) <= LARGEST**2:  # the quickest look at all of them
        return None
    rows = ~(np.abs(values).reshape(len(values), -1).max(axis=1) <= LARGEST)
    return rows if rows.any() else None


class Sanitizer:
    """Gives one warning per source."""

    def __init__(self, spec: BehaviorSpec) -> None:
        self._behavior = spec.name
        self._sources = ["its reward", "its group reward", *(f"sensor {sensor}" for sensor in spec.sensors)]
        self.warned: set[str] = set()
        self._latest = ""
        self._messages = self._endings = 0

    def _find(
        self, reward: np.ndarray, group_reward: np.ndarray, sensors: tuple[np.ndarray, ...]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """The arrays that hold such a number, each with its rows that do."""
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
        """Zeroes such numbers' rows, and returns the entries that are invalid, or None.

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
        """After the entries so far have been assembled. They stood for `messages` more than were cleaned."""
        self._messages += messages
        if has_transitions:
            self._messages = self._endings = 0
        elif self._messages >= HOPELESS_MESSAGES or self._endings >= HOPELESS_ENDINGS:
            raise SceneError(
                f"Behaviour '{self._behavior}' has no step that can be learned from, because {self._latest}. "
                "Look for a division by zero, a value that is never set, or a physics blow-up in the scene."
            )
