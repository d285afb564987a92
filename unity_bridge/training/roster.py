"""All agents of one behaviour, over every player and team: who waits for an action, and what each has been through."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from unity_bridge.experience import tables, transitions
from unity_bridge.experience.assembler import Assembler
from unity_bridge.experience.memories import Memories
from unity_bridge.experience.screening import Screen
from unity_bridge.experience.specs import BehaviorSpec, split_team
from unity_bridge.experience.steps import CONTINUES, Actions, Choices, Steps, Views
from unity_bridge.experience.transitions import Transitions
from unity_bridge.networks.actor import Decisions
from unity_bridge.training.acting import Decider, decide_for_teams

DeciderFor = Callable[[BehaviorSpec, int], Decider]  # by behaviour and team


class _Request(NamedTuple):
    """Agents that wait for their actions."""

    player: int
    wire_name: str
    agents: np.ndarray
    groups: np.ndarray
    views: Views


class Roster:
    def __init__(self, spec: BehaviorSpec, wire_name: str, decider_for: DeciderFor) -> None:
        self.spec, self._decider_for = spec, decider_for
        self.deciders: dict[str, Decider] = {}  # by the name on the wire, which includes the team
        self.assembler = Assembler()
        self.first_stream_since_reset = 0
        self.screen = Screen(spec)
        state_size = self._decider(wire_name).state_size
        self._memories = Memories(state_size) if state_size else None
        self._requests: list[_Request] = []
        self._finished: list[Transitions | None] = []

    def _decider(self, wire_name: str) -> Decider:
        if wire_name not in self.deciders:
            self.deciders[wire_name] = self._decider_for(self.spec, split_team(wire_name)[1])
        return self.deciders[wire_name]

    def see(self, player: int, wire_name: str, steps: Steps) -> None:
        spoiled = self.screen.clean(steps.reward, steps.group_reward, steps.views.sensors, steps.ending)
        if spoiled is not None:
            steps = steps._replace(spoiled=spoiled)
        if self._memories is not None:
            steps = steps._replace(views=steps.views._replace(memory=self._memories.recall(steps.agent, steps.ending)))
        self.assembler.saw(steps)
        deciding = (steps.agent, steps.group, steps.views)
        if np.count_nonzero(steps.ending):
            deciding = tables.take(deciding, steps.ending == CONTINUES)
        if len(deciding[0]):
            self._requests.append(_Request(player, wire_name, *deciding))

    @property
    def is_cast(self) -> bool:
        """Whether it can answer without asking for a decider."""
        return all(request.wire_name in self.deciders for request in self._requests)

    def _decide(self, decider: Decider, groups: np.ndarray, views: Views) -> tuple[Decisions, np.ndarray]:
        """With the decider's version for each row."""
        decisions = decide_for_teams(decider, self.spec.name, views, groups) if decider.seats else decider.decide(views)
        return decisions, np.array([decider.version]).repeat(len(groups))

    def answer(self, replies: Mapping[int, dict[str, Actions]]) -> None:
        """One forward pass per decider, for all of its waiting agents."""
        requests, self._requests = self._requests, []
        if not requests:
            return
        agents, groups, views = tables.concatenate([request[2:] for request in requests])
        deciders = [self._decider(request.wire_name) for request in requests]
        if len(distinct := list(dict.fromkeys(deciders))) == 1:
            decisions, versions = self._decide(distinct[0], groups, views)
        else:
            owner = np.repeat([distinct.index(each) for each in deciders], [len(each.agents) for each in requests])
            parts = [self._decide(each, *tables.take((groups, views), owner == i)) for i, each in enumerate(distinct)]
            decisions, versions = tables.take(tables.concatenate(parts), np.argsort(np.argsort(owner, kind="stable")))
        self.assembler.chose(Choices(decisions.action, decisions.log_prob, versions))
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
        self._finished.append(self.assembler.abandon(player))
        self.first_stream_since_reset = self.assembler.next_stream
        self._requests = [request for request in self._requests if request.player != player]
        if self._memories is not None:
            self._memories.forget(player)

    def take(self) -> Transitions | None:
        chunks = [chunk for chunk in (*self._finished, self.assembler.take()) if chunk is not None]
        self._finished = []
        self.screen.require_some_use(bool(chunks))
        return transitions.join(chunks) if chunks else None
