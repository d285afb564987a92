"""Vanilla policy gradient (Williams 1992): reward-to-go minus a learned baseline, one step per batch.

Departures: advantages are normalised. Unity's agents cannot be paused, so an episode that is open at an update is
completed by the baseline's estimate, as is one that timed out. Leaving those out would favour short episodes.
"""

from dataclasses import dataclass

from unity_bridge.agents.on_policy import OnPolicySettings, PolicyGradient
from unity_bridge.common.settings import with_default


@dataclass(frozen=True)
class VPGSettings(OnPolicySettings):
    """VPG defaults to a small buffer and a high learning rate, because it takes one step per buffer."""

    learning_rate: float = with_default(OnPolicySettings, "learning_rate", 3e-3)
    buffer_size: int = with_default(OnPolicySettings, "buffer_size", 1000)
    beta: float = with_default(OnPolicySettings, "beta", 1e-3)


class VPG(PolicyGradient):
    """VPG takes one policy-gradient step on each rollout, and sums rewards without regard to `time_horizon`."""

    Settings = VPGSettings
    keeps_time_horizon = False
