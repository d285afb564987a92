"""Asynchronous advantage actor-critic (Mnih et al. 2016).

Each player has a process that computes gradients on its own short segments, and applies them to shared parameters
without waiting for the others. The `a3c` package runs those processes. The loss is the paper's.
Departures: the shared optimiser is Adam and not RMSProp; advantages and value targets are normalised.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from unity_bridge.agents.a2c import A2C, A2CSettings
from unity_bridge.common.settings import setting, with_default
from unity_bridge.experience.transitions import Transitions
from unity_bridge.networks.body import Observed


@dataclass(frozen=True)
class A3CSettings(A2CSettings):
    """These are A2C's settings, except that `buffer_size` counts the decisions of one worker."""

    learning_rate: float = with_default(A2CSettings, "learning_rate", 1e-3)
    buffer_size: int = setting(192, "Decisions of one worker per gradient step.", at_least=1, at_most=10**6)


class Estimates(NamedTuple):
    """These are the returns and advantages of one worker's segment, both [rows, signals]."""

    returns: np.ndarray
    advantages: np.ndarray


class A3C(A2C):
    """A3C is A2C with one copy in each worker process.

    A worker scales its own segment as A2C does. Only one process writes the shared scales, so each worker sends its
    `latest` estimates there.
    """

    Settings = A3CSettings
    asynchronous = True
    latest: Estimates | None = None

    def estimate(self, data: Transitions, observations: Observed) -> tuple[np.ndarray, np.ndarray, Tensor]:
        """Estimate values and advantages as A2C does, and keep them in `latest`."""
        values, advantages, memory = super().estimate(data, observations)
        self.latest = Estimates(values + advantages, advantages)
        return values, advantages, memory

    def rescale(self, estimates: Estimates) -> None:
        """Update the shared scales of returns and advantages from one worker's estimates."""
        self.critic.rescale(estimates.returns)
        self.scaled(estimates.advantages @ self.strengths)
