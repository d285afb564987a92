"""Vanilla policy gradient (Williams 1992): reward-to-go minus a learned baseline, one step per batch.

Departures: advantages are normalised. Unity's agents cannot be paused, so an episode that is open at an update is
completed by the baseline's estimate, as is one that timed out. Leaving those out would favour short episodes.
"""

from dataclasses import dataclass

import numpy as np

from unity_bridge.agents.base import Blueprint, Update
from unity_bridge.agents.on_policy import OnPolicyAgent, OnPolicySettings
from unity_bridge.agents.rollout import RolloutBatch
from unity_bridge.common.settings import with_default
from unity_bridge.networks.normalizer import AdvantageScale


@dataclass(frozen=True)
class VPGSettings(OnPolicySettings):
    learning_rate: float = with_default(OnPolicySettings, "learning_rate", 3e-3)
    buffer_size: int = with_default(OnPolicySettings, "buffer_size", 1000)
    beta: float = with_default(OnPolicySettings, "beta", 1e-3)


class VPG(OnPolicyAgent):
    Settings = VPGSettings
    keeps_time_horizon = False

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.advantage_scale = AdvantageScale()

    def scaled(self, advantage: np.ndarray) -> np.ndarray:
        return self.advantage_scale.scaled(advantage)

    def update(self, batch: RolloutBatch, progress: float) -> Update:
        return self.policy_gradient_step(batch, progress)
