"""What a Collector needs of its environments. Unity's players are one such pool."""

from collections.abc import Mapping
from typing import Protocol

from unity_bridge.experience.reports import Report
from unity_bridge.experience.steps import Actions


class EnvPool(Protocol):
    """Each report from `receive` is owed one `send` or `reset`."""

    waited_seconds: float  # for the environments, so far
    blinds_cameras: bool

    @property
    def numbers(self) -> list[int]:
        """Of the environments that are still there."""

    def receive(self) -> tuple[list[Report], list[int]]:
        """The reports that are ready, and the environments whose open episodes were lost. It waits only briefly."""

    def send(self, number: int, actions: Mapping[str, Actions]) -> None: ...

    def reset(self, number: int) -> None: ...

    def set_parameters(self, parameters: bytes) -> None: ...

    def close(self) -> None: ...
