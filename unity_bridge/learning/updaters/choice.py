"""This module builds the updater that an agent asks for, and wraps it for learned rewards, teams and cloning."""

import numpy as np

from unity_bridge.agents.auxiliaries import Auxiliaries, AuxiliarySettings
from unity_bridge.agents.base import Agent
from unity_bridge.agents.off_policy import OffPolicyAgent
from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.learning.updaters.base import Updater
from unity_bridge.learning.updaters.cloning import CloningUpdater
from unity_bridge.learning.updaters.demonstrated import DemonstratedReplayUpdater
from unity_bridge.learning.updaters.replay import ReplayUpdater
from unity_bridge.learning.updaters.rewarded import LearnedRewardUpdater, RewardedReplayUpdater, RolloutRewardsUpdater
from unity_bridge.learning.updaters.rollouts import RolloutUpdater
from unity_bridge.learning.updaters.teams import JointUpdater, TeamReplayUpdater
from unity_bridge.learning.updaters.turns import TurnReplayUpdater
from unity_bridge.learning.updaters.update_ratio import UpdateRatio


def updater_for(
    agent: Agent,
    random: np.random.Generator,
    auxiliaries: Auxiliaries | None = None,
    owns_normalizer: bool = True,
    ratio: UpdateRatio | None = None,
) -> Updater:
    """Build the agent's updater: rollouts for an on-policy agent, and its `replay_kind` for an off-policy one.

    `owns_normalizer` is False if another process updates the observation normalisers. `ratio` sets the decisions per
    gradient step on replay, in place of the agent's `steps_per_update`.
    """
    auxiliaries = auxiliaries or Auxiliaries(agent, AuxiliarySettings())
    updater: Updater
    if isinstance(agent, OffPolicyAgent):
        ratio = ratio or UpdateRatio(agent.settings.steps_per_update)
        if agent.replay_kind == "teams":
            updater = TeamReplayUpdater(agent, random)
        elif auxiliaries.rewards:
            updater = RewardedReplayUpdater(agent, auxiliaries, random, ratio)
        elif agent.replay_kind == "demonstrations":
            updater = DemonstratedReplayUpdater(agent, auxiliaries.plan.demos[agent.settings.demo_path], random, ratio)
        elif agent.replay_kind == "turns":
            updater = TurnReplayUpdater(agent, random, ratio)
        else:
            updater = ReplayUpdater(agent, random, ratio)
    else:
        assert isinstance(agent, OnPolicyAgent)
        updater = RolloutUpdater(agent, random, owns_normalizer)
        if auxiliaries.rewards:
            updater = RolloutRewardsUpdater(updater, agent, auxiliaries, random)
    if auxiliaries.rewards:
        updater = LearnedRewardUpdater(updater, agent, auxiliaries, owns_normalizer)
    if team_size := agent.blueprint.spec.team_size:
        updater = JointUpdater(updater, team_size)
    return CloningUpdater(updater, agent, auxiliaries.cloning, random) if auxiliaries.cloning else updater
