"""The line between learning and collecting: numbered snapshots of an actor."""

import copy
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from unity_bridge.common.errors import SceneError
from unity_bridge.experience import tables
from unity_bridge.experience.joint import joint_views
from unity_bridge.experience.steps import Views
from unity_bridge.networks.actor import Actor, Decisions, Manner
from unity_bridge.networks.recording.decisions import RecordedActor

OPPONENT = -1  # versions from it downward are not the learner's, and their experience is not learned from
EXAMINED = 2**62  # the version of an actor that is being evaluated


class Decider(Protocol):
    """Whatever answers a behaviour's agents."""

    state_size: int
    version: int
    seats: int  # if not 0, it takes a whole team of this many as one agent

    def decide(self, views: Views) -> Decisions: ...


class Snapshot(NamedTuple):
    version: int
    tensors: list[Tensor]


class ActorCopy:
    """Acts on the last snapshot that it was given, whatever the Learner does meanwhile."""

    def __init__(self, actor: Actor, version: int, device: torch.device, manner: Manner = "explore") -> None:
        own = copy.deepcopy(actor).requires_grad_(False).to(device)
        self._tensors, self._recorded = own.tensors(), RecordedActor(own, device, manner)
        self.state_size = actor.state_size
        self.version, self.seats = version, actor.spec.seats

    def load(self, snapshot: Snapshot) -> None:
        """Unless it has that version already."""
        if snapshot.version != self.version:
            self.replace(snapshot)

    def replace(self, snapshot: Snapshot) -> None:
        self.version = snapshot.version
        for own, new in zip(self._tensors, snapshot.tensors, strict=True):
            own.copy_(new)

    def decide(self, views: Views) -> Decisions:
        return self._recorded.decide(views)


def decide_for_teams(decider: Decider, behavior: str, views: Views, groups: np.ndarray) -> Decisions:
    """One decision per team, shared out among its members. Each gets the team's probability and memory."""
    seats, (ids, sizes) = decider.seats, np.unique(groups, return_counts=True)
    if not ids.all() or (sizes != seats).any():
        found = "an agent with no group" if not ids.all() else f"a group in which {sizes[sizes != seats][0]} decided"
        raise SceneError(
            f"Behaviour '{behavior}': under ctce one policy moves a fixed team of {seats}, who all decide on the same "
            f"tick, but the scene has {found}. Use scheme: ctde, where agents may come, go and decide apart."
        )
    order = np.argsort(groups, kind="stable")
    joint, place = decider.decide(joint_views(views, order.reshape(-1, seats), share_memory=True)), np.argsort(order)
    actions = tables.map_arrays(
        lambda x: x.reshape(len(order), x.shape[1] // seats)[place], (joint.action, joint.for_unity)
    )
    return Decisions(*actions, joint.log_prob[place // seats], joint.memory[place // seats])
