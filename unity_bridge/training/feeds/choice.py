"""The feed that an agent needs, with its aids around it."""

import numpy as np

from unity_bridge.agents.aids import AidPlan, Aids
from unity_bridge.agents.base import Agent
from unity_bridge.agents.masac import MASAC
from unity_bridge.agents.off_policy import OffPolicyAgent
from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.training.feeds.base import Feed
from unity_bridge.training.feeds.cloning import CloningFeed
from unity_bridge.training.feeds.replay import ReplayFeed
from unity_bridge.training.feeds.rewarded import PayingFeed, RewardedReplayFeed, RolloutRewardsFeed
from unity_bridge.training.feeds.rollouts import RolloutFeed
from unity_bridge.training.feeds.teams import JointFeed, TeamReplayFeed


def feed_for(agent: Agent, random: np.random.Generator, aids: Aids | None = None, owns_normalizer: bool = True) -> Feed:
    aids = aids or Aids(agent, AidPlan())
    feed: Feed
    if isinstance(agent, MASAC):
        feed = TeamReplayFeed(agent, random)
    elif isinstance(agent, OffPolicyAgent):
        feed = RewardedReplayFeed(agent, aids, random) if aids.rewards else ReplayFeed(agent, random)
    else:
        assert isinstance(agent, OnPolicyAgent)
        feed = RolloutFeed(agent, random, owns_normalizer)
        if aids.rewards:
            feed = RolloutRewardsFeed(feed, agent, aids, random)
    if aids.rewards:
        feed = PayingFeed(feed, agent, aids, owns_normalizer)
    if seats := agent.blueprint.spec.seats:
        feed = JointFeed(feed, seats)
    return CloningFeed(feed, agent, aids.cloning, random) if aids.cloning else feed
