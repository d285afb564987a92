"""What chooses a behaviour's actions."""

import copy
from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch

from unity_bridge.common.errors import SceneError
from unity_bridge.experience import tables
from unity_bridge.experience.joint import joint_observations, joint_spec
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import TRAIN, Observations, idle_actions
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.networks.actor import ActionMode, Actor, Decisions, Snapshot
from unity_bridge.networks.capture.acting import CapturedActor


class Policy(Protocol):
    """Anything that chooses actions for a batch of agents."""

    state_size: int
    team_size: int  # If this is not 0, the policy takes a whole team of this many as one agent.
    version: int
    role: int

    def act(self, observations: Observations) -> Decisions:
        """Return one decision for each row."""


PolicyFor = Callable[[BehaviorSpec, int], Policy]  # It takes a behaviour and a team.


class TorchPolicy:
    """A copy of an actor. It acts on the last snapshot that it was given, whatever the Learner does meanwhile."""

    def __init__(
        self, actor: Actor, version: int, device: torch.device, mode: ActionMode = "explore", role: int = TRAIN
    ) -> None:
        own = copy.deepcopy(actor).requires_grad_(False).to(device)
        self._tensors, self._captured = own.tensors(), CapturedActor(own, device, mode)
        self.state_size, self.team_size = actor.state_size, actor.spec.team_size
        self.version, self.role = version, role

    def load(self, snapshot: Snapshot) -> None:
        """Copy these weights into its actor."""
        self.version = snapshot.version
        for own, new in zip(self._tensors, snapshot.tensors, strict=True):
            own.copy_(new)

    def refresh(self, snapshot: Snapshot) -> None:
        """Load these weights, unless it has that version already."""
        if snapshot.version != self.version:
            self.load(snapshot)

    def act(self, observations: Observations) -> Decisions:
        """Run the actor."""
        return self._captured.act(observations)


class OnnxPolicy:
    """An exported model. One that was trained under ctce moves a whole team."""

    version = 0

    def __init__(
        self, model: OnnxModel, spec: BehaviorSpec, deterministic: bool, role: int = TRAIN, state_size: int = 0
    ) -> None:
        """A `state_size` past the model's memory lets it stand in for a policy that keeps more per agent."""
        if spec.group_size > 1 and model.actions == (team := joint_spec(spec, spec.group_size)).actions != spec.actions:
            spec = team
        model.require_fit(spec)
        self._model, self._spec, self._deterministic = model, spec, deterministic
        self.state_size, self.team_size, self.role = max(model.memory_size, state_size), spec.team_size, role

    def act(self, observations: Observations) -> Decisions:
        """Run the model. It gives no probabilities, so those are zeros."""
        own, rest = np.hsplit(observations.memory, [self._model.memory_size])
        actions, memory = self._model.act(self._spec, observations._replace(memory=own), self._deterministic)
        memory = np.hstack([memory, rest]) if rest.size else memory
        return Decisions(actions, actions, np.zeros(len(observations.mask), np.float32), memory)


class ZeroPolicy:
    """Stands in for a behaviour that has no model."""

    version = state_size = team_size = 0
    role = TRAIN

    def __init__(self, spec: BehaviorSpec) -> None:
        self._actions = spec.actions

    def act(self, observations: Observations) -> Decisions:
        """Return zeros, and the first allowed action of each branch."""
        actions = idle_actions(self._actions, observations.mask)
        return Decisions(actions, actions, np.zeros(len(observations.mask), np.float32), observations.memory)


def act_for_teams(policy: Policy, behavior: str, observations: Observations, groups: np.ndarray) -> Decisions:
    """Make one decision per team, and share it out. Each member gets the team's probability and memory."""
    team_size, (ids, sizes) = policy.team_size, np.unique(groups, return_counts=True)
    if not ids.all() or (sizes != team_size).any():
        found = (
            "an agent with no group" if not ids.all() else f"a group in which {sizes[sizes != team_size][0]} decided"
        )
        raise SceneError(
            f"Behaviour '{behavior}': under ctce one policy moves a fixed team of {team_size}, who all decide on the "
            f"same tick, but the scene has {found}. Use scheme: ctde, where agents may come, go and decide apart."
        )
    order = np.argsort(groups, kind="stable")
    joint, place = (
        policy.act(joint_observations(observations, order.reshape(-1, team_size), share_memory=True)),
        np.argsort(order),
    )
    actions = tables.map_arrays(
        lambda x: x.reshape(len(order), x.shape[1] // team_size)[place], (joint.action, joint.for_unity)
    )
    return Decisions(*actions, joint.log_prob[place // team_size], joint.memory[place // team_size])
