"""The interface through which a Collector steps its environments, whether Unity's players or Python's."""

from collections.abc import Mapping
from typing import Protocol

from unity_bridge.experience.reports import Report
from unity_bridge.experience.steps import Actions


class EnvPool(Protocol):
    """A set of numbered environments. Each report from `receive` must be answered with one `send` or `reset`."""

    waited_seconds: float  # This is the total time spent waiting for the environments.
    renders_no_cameras: bool

    @property
    def numbers(self) -> list[int]:
        """The numbers of the environments that are still in the pool."""

    def receive(self) -> tuple[list[Report], list[int]]:
        """Return the reports that are ready, and the environments whose open episodes were lost. Wait only briefly."""

    def send(self, number: int, actions: Mapping[str, Actions]) -> None:
        """Answer an environment's report with actions for each behaviour that asked for a decision."""

    def reset(self, number: int) -> None:
        """Answer an environment's report by beginning new episodes for all its agents."""

    def set_parameters(self, parameters: bytes) -> None:
        """Send these encoded environment parameters to every environment."""

    def close(self) -> None:
        """Shut down all environments."""
