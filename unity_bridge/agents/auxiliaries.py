"""Auxiliaries are the optional parts that train alongside an agent: learned rewards and behavioural cloning."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import nn

from unity_bridge.agents.base import Agent
from unity_bridge.agents.cloning import Cloning, CloningSettings
from unity_bridge.agents.off_policy import OffPolicyAgent
from unity_bridge.agents.rewards.base import LearnedReward, LearnedRewardSettings
from unity_bridge.agents.rewards.curiosity import Curiosity, CuriositySettings
from unity_bridge.agents.rewards.gail import Discriminator, GAILSettings
from unity_bridge.agents.rewards.own_discount import OwnDiscount
from unity_bridge.agents.rewards.rnd import RND, RNDSettings
from unity_bridge.experience.transitions import Transitions


@dataclass(frozen=True)
class AuxiliarySettings:
    """These settings say which learned rewards and cloning a behaviour has, and hold its demonstrations."""

    rewards: Mapping[str, LearnedRewardSettings] = field(default_factory=dict)
    cloning: CloningSettings | None = None
    demos: Mapping[str, Transitions] = field(default_factory=dict)  # The keys are `demo_path` values.


class Auxiliaries(nn.Module):
    """This module holds an agent's learned rewards and cloning, so that one `state_dict` saves them all."""

    def __init__(self, agent: Agent, plan: AuxiliarySettings) -> None:
        super().__init__()
        self.plan = plan
        self.rewards = {name: self._reward(agent, settings) for name, settings in plan.rewards.items()}
        self.own_discounts = {
            signal.name: OwnDiscount(agent)
            for signal in agent.blueprint.signals
            if signal.name in self.rewards
            and isinstance(agent, OffPolicyAgent)
            and OwnDiscount.is_needed(agent, signal)
        }
        self.parts = nn.ModuleDict({**self.rewards, **{f"{name}_value": v for name, v in self.own_discounts.items()}})
        self.cloning = Cloning(agent, plan.cloning, plan.demos[plan.cloning.demo_path]) if plan.cloning else None

    def _reward(self, agent: Agent, settings: LearnedRewardSettings) -> LearnedReward:
        if isinstance(settings, GAILSettings):
            return Discriminator(agent, settings, self.plan.demos[settings.demo_path])
        if isinstance(settings, CuriositySettings):
            return Curiosity(agent, settings)
        assert isinstance(settings, RNDSettings)
        return RND(agent, settings)

    def notice(self, data: Transitions) -> None:
        """Update each learned reward's observation normaliser with new experience."""
        for reward in self.rewards.values():
            reward.normalizer.update(data.observations.sensors, data.obs_index)
