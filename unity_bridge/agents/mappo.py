"""Multi-agent PPO (Yu et al. 2022): PPO's loss, with advantages from one critic of the whole team.

The critic reads the team as a set, and returns run along the team's steps and not an agent's. So a member that leaves
is credited with what its team earns afterwards, as in POCA (Cohen et al. 2022). Departure from POCA: the baseline is
the team's value, and not a counterfactual one for each member.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unity_bridge.agents.base import EXTRINSIC, Agent, Blueprint
from unity_bridge.agents.ppo import PPO, PPOSettings
from unity_bridge.agents.rollout import Rollout, Targets, select
from unity_bridge.agents.schemes import SchemeSettings, build_for_scheme
from unity_bridge.experience import returns
from unity_bridge.experience.team_steps import NOBODY, survivors, team_rewards, team_steps
from unity_bridge.experience.transitions import Transitions
from unity_bridge.networks.body import Observed
from unity_bridge.networks.critics import ValueCritic
from unity_bridge.networks.distributions import HybridDistribution
from unity_bridge.networks.padding import mean_squared_error, padded_size, row_weights
from unity_bridge.networks.team import TeamBody

MEMBERS_PER_PASS = 2048
# A minibatch is padded to this many sizes per doubling. Members take most of the critic's work, and get less padding.
MEMBER_SIZES, TEAM_SIZES = 16, 4


@dataclass(frozen=True)
class MAPPOSettings(SchemeSettings, PPOSettings):
    """These are PPO's settings, plus the team's training `scheme`."""

    def doubts(self) -> dict[str, str]:
        """Return PPO's warnings, and one more if `shared_critic` is set where it has no effect."""
        doubt = "shared_critic has no effect under ctde, whose critic is the whole team's."
        return super().doubts() | ({"shared_critic": doubt} if self.shared_critic and self.scheme == "ctde" else {})


@dataclass(frozen=True)
class TeamRollout(Rollout):
    """This rollout also lists its team steps, with their members and value targets."""

    member_rows: np.ndarray  # It is [team steps, slots], and holds indices of observations or NOBODY.
    team_value: Tensor


class Members(NamedTuple):
    """These are the members of some team steps, with one row each, as the critic takes them."""

    sensors: tuple[Tensor, ...]
    memory: Tensor
    team: Tensor  # This is the place of the member's team step in the batch.


class TeamRolloutBatch(NamedTuple):
    """This minibatch holds agents' decisions for the actor, and team steps for the critic.

    The two are drawn separately, so that each is used once per epoch.
    """

    observed: Observed
    targets: Targets
    members: Members
    team_value: Tensor
    team_weight: Tensor  # This is each team step's share of the critic's loss, and 0 for padding.


def _obs_indices_of(rows: np.ndarray, obs_index: np.ndarray) -> np.ndarray:
    return np.where(rows == NOBODY, NOBODY, obs_index[rows])


class MAPPO(PPO):
    """MAPPO is PPO with one critic that values the whole team."""

    Settings = MAPPOSettings
    for_teams = True

    @classmethod
    def build(cls, blueprint: Blueprint) -> Agent:
        """Build MAPPO for the `ctde` scheme, and plain PPO for the other two."""
        if blueprint.settings.scheme == "ctde":  # ML-Agents' `poca` ignores `shared_critic` too.
            blueprint = replace(blueprint, settings=replace(blueprint.settings, shared_critic=False))
        return build_for_scheme(blueprint, cls, PPO)

    def new_critic(self) -> ValueCritic:
        """Build a value critic that reads a team's members as a set."""
        body = TeamBody(self.blueprint.spec, self.blueprint.network)
        return ValueCritic(body, body.size, len(self.blueprint.signals))  # type: ignore[arg-type]

    def _members(self, observations: Observed, member_rows: np.ndarray, padded: bool = False) -> Members:
        """Gather the members of these team steps. Any padding joins one more team step, which follows them."""
        team, slot = np.nonzero(member_rows != NOBODY)
        count = padded_size(len(team), MEMBER_SIZES) if padded else len(team)
        rows = self.tensor(np.resize(member_rows[team, slot], count))
        team = np.pad(team, (0, count - len(team)), constant_values=len(member_rows))
        return Members(*select((observations.sensors, observations.memory), rows), self.tensor(team))

    def team_features(self, observations: Observed, member_rows: np.ndarray) -> Tensor:
        """Return the critic's features for each team step in `member_rows`."""
        return self.critic.get_submodule("body")(*self._members(observations, member_rows), len(member_rows))

    def _team_values(self, observations: Observed, member_rows: np.ndarray) -> np.ndarray:
        passes = np.array_split(member_rows, member_rows.size // MEMBERS_PER_PASS + 1)
        return (
            torch.cat([self.critic.values(self.team_features(observations, each)) for each in passes if len(each)])
            .cpu()
            .numpy()
        )

    def estimate(self, data: Transitions, observations: Observed) -> tuple[np.ndarray, np.ndarray, Tensor]:
        """Return each row's team value and team advantage, [rows, signals], and an empty critic memory."""
        steps = team_steps(data)
        # If the next team step is not in this rollout, the surviving members' next observations replace it.
        last = np.flatnonzero(steps.successor == NOBODY)
        member_rows = [
            _obs_indices_of(steps.members, data.obs_index),
            _obs_indices_of(survivors(data, steps)[last], data.next_obs_index),
        ]
        values, last_values = np.split(self._team_values(observations, np.concatenate(member_rows)), [len(steps.lead)])
        next_values = values[steps.successor]
        next_values[last] = last_values

        rewards = np.column_stack(
            [
                team_rewards(data, steps, data.reward) if signal.name == EXTRINSIC else np.bincount(steps.of_row, own)
                for signal, own in zip(self.blueprint.signals, data.rewards.T, strict=True)
            ]
        )
        summed = (steps.successor != NOBODY) & ((data.step[steps.lead] + 1) % self.blueprint.time_horizon != 0)
        errors = returns.advantages(
            rewards, values, next_values, steps.ending, summed, self.gammas, self.lambd, self.episodic, steps.successor
        )
        return values[steps.of_row], errors[steps.of_row], observations.memory.new_zeros(data.size, 0)

    def prepare(self, data: Transitions) -> TeamRollout:
        """Build PPO's rollout, and add the members and the value target of each team step."""
        data = data.in_episode_order()
        rollout, steps = super().prepare(data), team_steps(data)
        team_value = rollout.targets.value[self.tensor(steps.lead)]
        return TeamRollout(
            **vars(rollout), member_rows=_obs_indices_of(steps.members, data.obs_index), team_value=team_value
        )

    def batches(self, rollout: TeamRollout, random: np.random.Generator) -> Iterator[TeamRolloutBatch]:  # type: ignore[override]
        """Yield PPO's minibatches, each with a proportional number of team steps for the critic."""
        count = len(rollout.member_rows)
        size = max(round(self.settings.batch_size * count / len(rollout.obs_index)), 1)
        waiting = np.zeros(0, np.int64)
        for batch in super().batches(rollout, random):
            if len(waiting) < size:
                waiting = np.append(waiting, random.permutation(count))
            chosen, waiting = waiting[:size], waiting[size:]
            member_rows = rollout.member_rows[chosen]
            members = self._members(rollout.observations, member_rows, padded=True)
            has_padding = len(members.team) > np.count_nonzero(member_rows != NOBODY)
            teams = padded_size(size + int(has_padding), TEAM_SIZES)
            value = rollout.team_value[self.tensor(np.resize(chosen, teams))]
            yield TeamRolloutBatch(batch.observed, batch.targets, members, value, self.tensor(row_weights(size, teams)))

    def evaluate(self, batch: TeamRolloutBatch) -> tuple[HybridDistribution, Tensor]:  # type: ignore[override]
        """Return the policy for the batch's decisions, and the critic's loss on its team steps."""
        predicted = self.critic(self.critic.get_submodule("body")(*batch.members, len(batch.team_value)))
        return self.policy_for(batch.observed), mean_squared_error(predicted, batch.team_value, batch.team_weight)
