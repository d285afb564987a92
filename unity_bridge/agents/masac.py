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
from unity_bridge.common.settings import SettingsConflict, with_default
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
    """These are SAC's settings, plus the team's training `scheme`."""

    # A batch holds whole teams, so at SAC's 1 each decision would be replayed hundreds of times.
    steps_per_update: float = with_default(SACSettings, "steps_per_update", 24.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.smoothness and self.scheme == "ctde":  # Replayed team steps do not say which member became which.
            raise SettingsConflict(
                "smoothness", "smoothness cannot run with ctde here. Use bridge_mappo, which has it."
            )


class TeamReplayBatch(NamedTuple):
    """This is a `ReplayBatch` with a row per team member, except that `reward` and `discount` have a row per team."""

    now: Observed
    later: Observed
    action: Actions
    reward: Tensor
    discount: Tensor
    weight: Tensor
    team: Tensor  # This is the team step that each row of `now` belongs to.
    later_team: Tensor


class TeamCritic(ActionCritic):
    """These twin Q critics also read a pooled summary of the teammates' observations and actions."""

    def __init__(self, spec: BehaviorSpec, network: NetworkSettings) -> None:
        super().__init__(spec, network, copies=2, context=network.hidden_units + 1)
        own = self.memory.width if self.memory else self.senses.size
        self.pool = Pool(own + spec.actions.continuous + spec.actions.mask_size, network)


class MASAC(SAC):
    """MASAC is SAC whose critics see the whole team. It learns from replayed team steps."""

    Settings = MASACSettings
    for_teams = True
    replay_kind = "teams"

    @classmethod
    def build(cls, blueprint: Blueprint) -> Agent:
        """Build MASAC for the `ctde` scheme, and plain SAC for the other two."""
        return build_for_scheme(blueprint, cls, SAC)

    def new_critic(self) -> ActionCritic:
        """Build the twin critics that see a member's teammates."""
        return TeamCritic(self.blueprint.spec, self.blueprint.network)

    @torch.no_grad()
    def prepare(self, data: ReplaySample) -> TeamReplayBatch:  # type: ignore[override]
        """Split replayed team steps into one row per member, as normalised tensors."""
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
        """Return each member's own features, joined with a pool of its teammates' features and actions."""
        own = critic.features(observed)
        members = torch.cat([own, actions.continuous, self.one_hot(actions.discrete)], dim=1)
        pool = critic.pool
        assert isinstance(pool, Pool)
        return torch.cat([own, pool.of_the_others(members, team, teams)], dim=1)

    def features(self, batch: TeamReplayBatch) -> Tensor:  # type: ignore[override]
        """Return the critics' features for each member, given the teammates' replayed actions."""
        return self.team_features(self.critic, batch.now, batch.action, batch.team, len(batch.reward))

    def later_values(self, batch: TeamReplayBatch, draw: ActionSample) -> Tensor:  # type: ignore[override]
        """Return the lower target Q of each member at the next step, with the teammates' actions sampled anew."""
        critic, branches = self.target.network, draw.policy.branches
        actions = Actions(draw.continuous, branches.sample() if branches else draw.chances.long())
        features = self.team_features(critic, batch.later, actions, batch.later_team, len(batch.reward))
        return critic(features, draw.continuous, draw.chances).amin(dim=0)

    def targets(self, batch: TeamReplayBatch, soft_values: Tensor) -> Tensor:  # type: ignore[override]
        """Return each member's target: the team's reward plus the discounted mean value of the next step's members."""
        sums = sums_by_team(
            torch.cat([soft_values, torch.ones_like(soft_values)], 1), batch.later_team, len(batch.reward)
        )
        return super().targets(batch, sums[:, :1] / sums[:, 1:].clamp(min=1))[batch.team]  # type: ignore[arg-type]

    def update(self, batch: ReplayBatch, progress: float) -> Update:
        """Take SAC's gradient step. A team step's replay priority is the largest error among its members."""
        assert isinstance(batch, TeamReplayBatch)
        measure, priorities = super().update(batch, progress)
        return Update(measure, torch.zeros_like(batch.reward).scatter_reduce(0, batch.team, priorities.abs(), "amax"))
