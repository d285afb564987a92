"""Advantage actor-critic is the synchronous form of Mnih et al. 2016. It takes one step on all the latest decisions.

An advantage looks ahead to the end of the buffer, and at most `time_horizon` decisions, before the critic takes over.
Departures: Adam and not RMSProp; advantages and value targets are normalised.
"""

from dataclasses import dataclass

import numpy as np

from unity_bridge.agents.base import Measurements
from unity_bridge.agents.on_policy import OnPolicySettings, PolicyGradient
from unity_bridge.common.settings import with_default
from unity_bridge.metrics import schema


@dataclass(frozen=True)
class A2CSettings(OnPolicySettings):
    """A2C defaults to a small buffer and a high learning rate, because it takes one step per buffer."""

    learning_rate: float = with_default(OnPolicySettings, "learning_rate", 3e-3)
    buffer_size: int = with_default(OnPolicySettings, "buffer_size", 400)
    beta: float = with_default(OnPolicySettings, "beta", 1e-3)


class A2C(PolicyGradient):
    """A2C takes one policy-gradient step on each rollout, with n-step advantages."""

    Settings = A2CSettings

    def measure_rollout(self, values: np.ndarray, errors: np.ndarray, advantage: np.ndarray) -> Measurements:
        """Return the usual value metrics, and statistics of the advantages before and after scaling."""
        return {
            **super().measure_rollout(values, errors, advantage),
            schema.A2C.ADVANTAGE_MEAN: errors.mean(),
            schema.A2C.ADVANTAGE_STD: errors.std(),
            schema.A2C.ADVANTAGE_NORMALIZED_MEAN: advantage.mean(),
            schema.A2C.VALUE_BEFORE_UPDATE: values.mean(),
        }
