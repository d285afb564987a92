"""The feed that an agent needs, with its auxiliaries around it."""

import numpy as np

from unity_bridge.agents.auto import Auto
from unity_bridge.agents.auxiliaries import Auxiliaries, AuxiliarySettings
from unity_bridge.agents.base import Agent
from unity_bridge.agents.masac import MASAC
from unity_bridge.agents.off_policy import OffPolicyAgent
from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.learning.feeds.base import Feed
from unity_bridge.learning.feeds.cloning import CloningFeed
from unity_bridge.learning.feeds.demonstrated import DemonstratedReplayFeed
from unity_bridge.learning.feeds.replay import ReplayFeed
from unity_bridge.learning.feeds.rewarded import LearnedRewardFeed, RewardedReplayFeed, RolloutRewardsFeed
from unity_bridge.learning.feeds.rollouts import RolloutFeed
from unity_bridge.learning.feeds.teams import JointFeed, TeamReplayFeed
from unity_bridge.learning.feeds.update_ratio import UpdateRatio


def feed_for(
    agent: Agent,
    random: np.random.Generator,
    auxiliaries: Auxiliaries | None = None,
    owns_normalizer: bool = True,
    ratio: UpdateRatio | None = None,
) -> Feed:
    auxiliaries = auxiliaries or Auxiliaries(agent, AuxiliarySettings())
    feed: Feed
    if isinstance(agent, MASAC):
        feed = TeamReplayFeed(agent, random)
    elif isinstance(agent, OffPolicyAgent):
        ratio = ratio or UpdateRatio(agent.settings.steps_per_update)
        if auxiliaries.rewards:
            feed = RewardedReplayFeed(agent, auxiliaries, random, ratio)
        elif isinstance(agent, Auto) and agent.settings.demo_path:
            feed = DemonstratedReplayFeed(agent, auxiliaries.plan.demos[agent.settings.demo_path], random, ratio)
        else:
            feed = ReplayFeed(agent, random, ratio)
    else:
        assert isinstance(agent, OnPolicyAgent)
        feed = RolloutFeed(agent, random, owns_normalizer)
        if auxiliaries.rewards:
            feed = RolloutRewardsFeed(feed, agent, auxiliaries, random)
    if auxiliaries.rewards:
        feed = LearnedRewardFeed(feed, agent, auxiliaries, owns_normalizer)
    if team_size := agent.blueprint.spec.team_size:
        feed = JointFeed(feed, team_size)
    return CloningFeed(feed, agent, auxiliaries.cloning, random) if auxiliaries.cloning else feed
