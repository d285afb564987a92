"""Each learning algorithm has one file here. None of them uses Unity, a file, a clock or a logger."""

from unity_bridge.agents.base import Blueprint, Update
from unity_bridge.agents.off_policy import OffPolicyAgent, OffPolicySettings, ReplayBatch
from unity_bridge.agents.on_policy import OnPolicyAgent, OnPolicySettings
from unity_bridge.agents.registry import register_agent
from unity_bridge.agents.rollout import RolloutBatch
from unity_bridge.common.settings import setting
from unity_bridge.networks.action_critics import ActionCritic, Target
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.heads import DeterministicHead, GaussianHead, SquashedHead

__all__ = [
    "ActionCritic",
    "Actor",
    "Blueprint",
    "DeterministicHead",
    "GaussianHead",
    "OffPolicyAgent",
    "OffPolicySettings",
    "OnPolicyAgent",
    "OnPolicySettings",
    "ReplayBatch",
    "RolloutBatch",
    "SquashedHead",
    "Target",
    "Update",
    "register_agent",
    "setting",
]
