"""All agents of one behaviour, over every player and team: who waits for an action, and what each has been through."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from unity_bridge.collecting.policies import Policy, PolicyFor, act_for_teams
from unity_bridge.experience import tables, transitions
from unity_bridge.experience.assembler import Assembler
from unity_bridge.experience.memories import Memories
from unity_bridge.experience.sanitizer import Sanitizer
from unity_bridge.experience.specs import BehaviorSpec, split_team
from unity_bridge.experience.stacks import StaleFrames
from unity_bridge.experience.steps import CONTINUES, EVALUATION, OPPONENT, TRAIN, Actions, Choices, Observations, Steps
from unity_bridge.experience.transitions import Transitions
from unity_bridge.networks.actor import Decisions

_ROLES = [np.array([role], np.int8) for role in (TRAIN, OPPONENT, EVALUATION)]


class _Request(NamedTuple):
    """Agents that wait for their actions."""

    player: int
    wire_name: str
    agents: np.ndarray
    groups: np.ndarray
    observations: Observations


class AgentManager:
    """Answers one behaviour's agents, and turns their entries into Transitions.

    It asks for no policy until `begin`, so that the run can build one for a behaviour that has just appeared.
    """

    def __init__(self, spec: BehaviorSpec, policy_for: PolicyFor) -> None:
        self.spec, self._policy_for = spec, policy_for
        self.policies: dict[str, Policy] = {}  # The key is the name on the wire, which includes the team.
        self.assembler = Assembler()
        self.first_episode_since_reset = 0
        self.sanitizer, self._stale_frames = Sanitizer(spec), StaleFrames(spec)
        self._memories: Memories | None = None
        self._held: list[tuple[int, str, Steps]] | None = []  # These entries came before `begin`.
        self._requests: list[_Request] = []
        self._finished: list[Transitions | None] = []

    def _policy(self, wire_name: str) -> Policy:
        if wire_name not in self.policies:
            self.policies[wire_name] = self._policy_for(self.spec, split_team(wire_name)[1])
        return self.policies[wire_name]

    def begin(self) -> None:
        """Take in the entries that have waited for a policy, whose memory they need. Later calls do nothing."""
        if held := self._held:
            state_size, self._held = self._policy(held[0][1]).state_size, None
            self._memories = Memories(state_size) if state_size else None
            for entries in held:
                self.see(*entries)
            self._finished.append(self.assembler.take())  # They belong to the batch that announced the behaviour.

    def see(self, player: int, wire_name: str, steps: Steps) -> None:
        """Take in one team's entries from one player's message."""
        if self._held is not None:
            self._held.append((player, wire_name, steps))
            return
        self._stale_frames.clear(player, steps)
        invalid = self.sanitizer.clean(steps.reward, steps.group_reward, steps.observations.sensors, steps.ending)
        if invalid is not None:
            steps = steps._replace(invalid=invalid)
        if self._memories is not None:
            steps = steps._replace(
                observations=steps.observations._replace(memory=self._memories.recall(steps.agent, steps.ending))
            )
        self.assembler.saw(steps)
        deciding = (steps.agent, steps.group, steps.observations)
        if np.count_nonzero(steps.ending):
            deciding = tables.take(deciding, steps.ending == CONTINUES)
        if len(deciding[0]):
            self._requests.append(_Request(player, wire_name, *deciding))

    @property
    def has_policies(self) -> bool:
        """Whether every waiting agent's policy is known already."""
        return self._held is None and all(request.wire_name in self.policies for request in self._requests)

    def _act(
        self, policy: Policy, groups: np.ndarray, observations: Observations
    ) -> tuple[Decisions, np.ndarray, np.ndarray]:
        """Return the policy's decisions, with its version and its role for each row."""
        spare = observations.memory[:, policy.state_size :]  # An earlier policy may have needed more state than this.
        if spare.size:
            observations = observations._replace(memory=observations.memory[:, : policy.state_size])
        decisions = (
            act_for_teams(policy, self.spec.name, observations, groups)
            if policy.team_size
            else policy.act(observations)
        )
        if spare.size:
            decisions = decisions._replace(memory=np.hstack([decisions.memory, spare]))
        return decisions, np.array([policy.version]).repeat(len(groups)), _ROLES[policy.role].repeat(len(groups))

    def answer(self, replies: Mapping[int, dict[str, Actions]]) -> None:
        """Add actions for all waiting agents to the players' `replies`, with one forward pass per policy."""
        requests, self._requests = self._requests, []
        if not requests:
            return
        agents, groups, observations = tables.concatenate([request[2:] for request in requests])
        policies = [self._policy(request.wire_name) for request in requests]
        if len(distinct := list(dict.fromkeys(policies))) == 1:
            decisions, versions, roles = self._act(distinct[0], groups, observations)
        else:
            owner = np.repeat([distinct.index(each) for each in policies], [len(each.agents) for each in requests])
            parts = [
                self._act(each, *tables.take((groups, observations), owner == i)) for i, each in enumerate(distinct)
            ]
            decisions, versions, roles = tables.take(
                tables.concatenate(parts), np.argsort(np.argsort(owner, kind="stable"))
            )
        self.assembler.chose(Choices(decisions.action, decisions.log_prob, versions, roles))
        if self._memories is not None:
            self._memories.store(agents, decisions.memory)
        continuous, discrete = decisions.for_unity
        if not math.isfinite(np.vdot(continuous, continuous)):
            continuous = np.nan_to_num(continuous, posinf=1, neginf=-1)
        start = 0
        for request in requests:
            rows = slice(start, start := start + len(request.agents))
            replies[request.player][request.wire_name] = Actions(continuous[rows], discrete[rows])

    def abandon(self, player: int) -> None:
        """Forget a player's open episodes, after a reset or a crash."""
        self._finished.append(self.assembler.abandon(player))
        self._stale_frames.note_reset(player)
        self.first_episode_since_reset = self.assembler.next_episode_id
        self._requests = [request for request in self._requests if request.player != player]
        if self._memories is not None:
            self._memories.forget(player)

    def take(self) -> Transitions | None:
        """Return the transitions that were finished since the last call, if there are any."""
        chunks = [chunk for chunk in (*self._finished, self.assembler.take()) if chunk is not None]
        self._finished = []
        self.sanitizer.require_some_use(bool(chunks))
        return transitions.join(chunks) if chunks else None
