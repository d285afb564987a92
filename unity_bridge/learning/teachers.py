"""A teacher is anything that gives actions for observations: an actor, an exported model, or one for an older scene."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from unity_bridge.checkpoints.old_model import OldModel
from unity_bridge.checkpoints.scene_match import GONE, SceneMatch
from unity_bridge.checkpoints.surgery import RARE, SPREAD
from unity_bridge.experience import tables
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec
from unity_bridge.experience.steps import Actions, Observations, idle_actions
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.networks.actor import Actor, inputs_of
from unity_bridge.networks.distributions import ActionDistribution, HybridDistribution
from unity_bridge.networks.layers import join, one_hot

DEVIATIONS = (0.0, -1.0, 1.0)
QUANTILES = (0.5, 0.16, 0.84)  # A normal distribution has these at the DEVIATIONS.
DRAWS = 16  # An exported model tells no probabilities, so it is asked this often.


class Labels(NamedTuple):
    """Describes a policy's actions for some rows, in a form that all kinds of policy share."""

    continuous: Any  # It is [rows, 3, actions] in Unity's range: the median, and one deviation below and above it.
    chances: Any  # It is [rows, sum of branches].


class Teacher(Protocol):
    """Anything that gives actions for observations."""

    # It keeps this many values of memory per agent. With 0, the observations come with the student's memory.
    state_size: int

    def label(self, observations: Observations) -> tuple[Labels, np.ndarray]:
        """Return the actions for each row as arrays, and the memory after it."""


def _normalized(chances: Tensor, branches: tuple[int, ...]) -> Tensor:
    parts = chances.split(list(branches), dim=1) if branches else [chances]
    return join([each / each.sum(dim=1, keepdim=True).clamp(min=1e-30) for each in parts])


def _around(actions: Actions, mask: Tensor, spec: ActionSpec) -> Labels:
    """Return labels for certain actions. They leave a little to chance, or a student could not explore."""
    offsets = SPREAD * mask.new_tensor(DEVIATIONS)[:, None]
    chances = _normalized((one_hot(actions.discrete, spec.branches) + RARE) * mask, spec.branches)
    return Labels((actions.continuous[:, None] + offsets).clamp(-1, 1), chances)


def labels_of(actor: Actor, policy: ActionDistribution, mask: Tensor) -> Labels:
    """Describe an actor's policy as tensors. If it is a random one, gradients pass through them."""
    if not isinstance(policy, HybridDistribution):
        return _around(actor.head.to_unity(policy.mode()), mask, actor.spec.actions)
    continuous = mask.new_zeros(len(mask), len(DEVIATIONS), 0)
    if gaussian := policy.gaussian:
        own = torch.stack([gaussian.mean + each * gaussian.log_std.exp() for each in DEVIATIONS], dim=1)
        # The gradient skips the clipping or the tanh, which would stop it at a bound.
        continuous = own + (actor.head.to_unity(Actions(own, None)).continuous - own).detach()
    return Labels(continuous, join(policy.branches.log_probs()).exp() if policy.branches else mask)


class ActorTeacher:
    """Lets an actor teach. One that `shares_memory` is so like its student that it goes on from the student's."""

    def __init__(self, actor: Actor, device: torch.device, shares_memory: bool = False) -> None:
        self._actor, self._device = actor.to(device), device
        self.state_size = 0 if shares_memory else actor.network.memory_size

    @torch.no_grad()
    def label(self, observations: Observations) -> tuple[Labels, np.ndarray]:
        """Return the actor's policy for each row, and its memory after it."""
        actor, (*sensors, mask, memory) = self._actor, inputs_of(observations, self._device)
        features, memory = actor.body.step(actor.normalizer(sensors), memory)
        return tables.map_arrays(_as_array, labels_of(actor, actor.head(features, mask), mask)), _as_array(memory)


class OnnxTeacher:
    """Lets any ML-Agents model teach, by the actions that it draws, or by its most likely ones if `deterministic`."""

    def __init__(self, model: OnnxModel, spec: BehaviorSpec, deterministic: bool = False) -> None:
        self._model, self._spec, self.state_size = model, spec, model.memory_size
        self._deterministic, self._draws = deterministic, DRAWS if model.has_chance and not deterministic else 1

    def label(self, observations: Observations) -> tuple[Labels, np.ndarray]:
        """Return the spread of the model's actions for each row, and its memory after it."""
        asked = (self._model.act(self._spec, observations, self._deterministic) for _ in range(self._draws))
        draws, memories = zip(*asked, strict=True)
        continuous = np.quantile([each.continuous.clip(-1, 1) for each in draws], QUANTILES, axis=0)
        chosen = [one_hot(torch.from_numpy(each.discrete).long(), self._spec.actions.branches) for each in draws]
        chances = _as_array(torch.stack(chosen).mean(dim=0))
        return Labels(continuous.swapaxes(0, 1).astype(np.float32), chances), memories[0]


class OldModelTeacher:
    """Lets an old model teach in a changed scene. Actions that it does not know stay near doing nothing."""

    def __init__(self, old: OldModel, match: SceneMatch, device: torch.device) -> None:
        self._inner: Teacher
        if old.actor is not None:
            self._inner = ActorTeacher(old.actor, device)
        else:
            assert old.exported is not None
            self._inner = OnnxTeacher(old.exported, old.spec)
        self._match, self.state_size = match, self._inner.state_size
        self._usual = [old.usual_values(i).astype(np.float32) for i in range(len(old.spec.sensors))]
        self._constant = [old.constant_values(i) for i in range(len(old.spec.sensors))]

    def _as_it_was(self, observations: Observations) -> Observations:
        match, rows, sensors = self._match, len(observations.mask), []
        for i, sensor in enumerate(match.old.sensors):
            values = np.tile(self._usual[i], (rows, 1))
            if (found := match.sensors.get(i)) and (read := (found.places != GONE) & ~self._constant[i]).any():
                sent = observations.sensors[found.sensor].reshape(rows, -1)
                one, other = (tables.as_floats(sent[:, each[read]]) for each in (found.places, found.others))
                values[:, read] = one + found.share[read] * (other - one)
            sensors.append(values.reshape(rows, *sensor.shape))
        mask = np.pad(observations.mask, ((0, 0), (0, 1)))[:, match.choices]  # GONE reads the padding, which forbids.
        return Observations(tuple(sensors), mask, observations.memory)

    def label(self, observations: Observations) -> tuple[Labels, np.ndarray]:
        """Return the old model's actions in their present places, and its memory after each row."""
        match, spec = self._match, self._match.new.actions
        old, memory = self._inner.label(self._as_it_was(observations))
        mask = torch.from_numpy(observations.mask).float()
        idle = tables.map_arrays(torch.from_numpy, idle_actions(spec, observations.mask))
        continuous, chances = tables.map_arrays(_as_array, _around(idle, mask, spec))
        chances[:] = np.where(match.new_choices, RARE, 1)
        for own, places, theirs in (
            (continuous, match.continuous, old.continuous),
            (chances, match.choices, old.chances),
        ):
            own[..., places[places != GONE]] = theirs[..., places != GONE]
        return Labels(continuous, _as_array(_normalized(torch.from_numpy(chances) * mask, spec.branches))), memory


def _as_array(tensor: Tensor) -> np.ndarray:
    return tensor.numpy(force=True)
