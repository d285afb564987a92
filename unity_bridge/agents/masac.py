"""Multi-agent SAC: SAC's losses, with a critic that sees the whole team's observations and actions.

As in Iqbal and Sha 2019, each member has a Q of its own action given the others', here pooled as a set. All of them
estimate the team's return, and the target is the mean over whoever is there next. So a member that leaves is credited
with what its team earns afterwards.

Departure: the actor's loss takes the teammates' actions from replay, as MADDPG does (Lowe et al. 2017), where Iqbal and
Sha draw them afresh. It saves a pass of the pool, but a member then answers what its teammates did when the step was
stored. The targets do draw them afresh.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unity_bridge.agents.base import Agent, Blueprint, Update
from unity_bridge.agents.off_policy import ReplayBatch
from unity_bridge.agents.rollout import gather
from unity_bridge.agents.sac import SAC, ActionSample, SACSettings
from unity_bridge.agents.schemes import SchemeSettings, build_for_scheme
from unity_bridge.agents.team_replay import Members, split_members
from unity_bridge.common.settings import with_default
from unity_bridge.experience import tables
from unity_bridge.experience.replay import ReplaySample
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import Actions
from unity_bridge.networks.action_critics import ActionCritic
from unity_bridge.networks.body import Observed, Sequences
from unity_bridge.networks.settings import NetworkSettings
from unity_bridge.networks.team import Pool, sums_by_team


@dataclass(frozen=True)
class MASACSettings(SchemeSettings, SACSettings):
    # A batch holds whole teams, so at SAC's 1 each decision would be replayed hundreds of times.
    steps_per_update: float = with_default(SACSettings, "steps_per_update", 24.0)


class TeamReplayBatch(NamedTuple):
    """A ReplayBatch of members, but for `reward` and `discount`, which are their teams'."""

    now: Observed
    later: Observed
    action: Actions
    reward: Tensor
    discount: Tensor
    weight: Tensor
    team: Tensor  # of each row of `now`
    later_team: Tensor


class TeamCritic(ActionCritic):
    def __init__(self, spec: BehaviorSpec, network: NetworkSettings) -> None:
        super().__init__(spec, network, copies=2, context=network.hidden_units + 1)
        own = self.memory.width if self.memory else self.senses.size
        self.pool = Pool(own + spec.actions.continuous + spec.actions.mask_size, network)


class MASAC(SAC):
    Settings = MASACSettings
    for_teams = True
    replay_kind = "teams"

    @classmethod
    def build(cls, blueprint: Blueprint) -> Agent:
        return build_for_scheme(blueprint, cls, SAC)

    def new_critic(self) -> ActionCritic:
        return TeamCritic(self.blueprint.spec, self.blueprint.network)

    @torch.no_grad()
    def prepare(self, data: ReplaySample) -> TeamReplayBatch:  # type: ignore[override]
        split = split_members(data)
        observations = self.actor.observe(split.observations, self.device)

        def observed(members: Members) -> Observed:
            cells = self.tensor(members.cells)
            if split.pieces is None:
                return tables.take(observations, cells)
            starts = split.pieces[0]
            sequences = gather(np.arange(len(starts)), split.pieces, self.device)[2]
            assert sequences is not None
            memory = observations.memory[self.tensor(starts)]
            if not memory.shape[1]:
                memory = memory.new_zeros(len(starts), self.blueprint.network.memory_size)
            return Observed(
                observations.sensors,
                observations.mask[cells],
                memory,
                Sequences(sequences.layout, sequences.pick[cells]),
            )

        return TeamReplayBatch(
            observed(split.now),
            observed(split.later),
            self.actor.head.to_unity(tables.map_arrays(self.tensor, split.action)),
            self.tensor(data.reward * self.scene_strength),
            self.tensor(data.discount),
            self.tensor(data.weight[split.now.team]),
            self.tensor(split.now.team),
            self.tensor(split.later.team),
        )

    def team_features(
        self, critic: ActionCritic, observed: Observed, actions: Actions, team: Tensor, teams: int
    ) -> Tensor:
        """Each member's senses and memories, beside its teammates' with their actions."""
        own = critic.features(observed)
        members = torch.cat([own, actions.continuous, self.one_hot(actions.discrete)], dim=1)
        pool = critic.pool
        assert isinstance(pool, Pool)
        return torch.cat([own, pool.of_the_others(members, team, teams)], dim=1)

    def features(self, batch: TeamReplayBatch) -> Tensor:  # type: ignore[override]
        return self.team_features(self.critic, batch.now, batch.action, batch.team, len(batch.reward))

    def later_values(self, batch: TeamReplayBatch, draw: ActionSample) -> Tensor:  # type: ignore[override]
        critic, branches = self.target.network, draw.policy.branches
        actions = Actions(draw.continuous, branches.sample() if branches else draw.chances.long())
        features = self.team_features(critic, batch.later, actions, batch.later_team, len(batch.reward))
        return critic(features, draw.continuous, draw.chances).amin(dim=0)

    def targets(self, batch: TeamReplayBatch, soft_values: Tensor) -> Tensor:  # type: ignore[override]
        sums = sums_by_team(
            torch.cat([soft_values, torch.ones_like(soft_values)], 1), batch.later_team, len(batch.reward)
        )
        return super().targets(batch, sums[:, :1] / sums[:, 1:].clamp(min=1))[batch.team]  # type: ignore[arg-type]

    def update(self, batch: ReplayBatch, progress: float) -> Update:
        """A team step is as urgent as its most surprising member."""
        assert isinstance(batch, TeamReplayBatch)
        measure, priorities = super().update(batch, progress)
        return Update(measure, torch.zeros_like(batch.reward).scatter_reduce(0, batch.team, priorities.abs(), "amax"))
