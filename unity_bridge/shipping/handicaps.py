"""Ways to make a trained actor weaker that leave its skill alone: it moves more slowly, or chooses less sharply."""

import copy
import dataclasses
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from unity_bridge.experience.specs import ActionSpec
from unity_bridge.experience.steps import Actions
from unity_bridge.export.exporter import export_onnx
from unity_bridge.export.tempering import tempered
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.body import Body
from unity_bridge.networks.heads import Head
from unity_bridge.networks.settings import MemorySettings

# A branch acts for a part of each cycle of this many decisions, and rests for the remainder. Resting at random would
# look like twitching. The length is no whole number, so that every share of it gives another speed.
CYCLE = 16.18
CLOCK_SIZE = 2  # The clock is kept in the agent's memory, whose size must be even.
HOTTEST = 1000.0  # The strongest handicap multiplies the temperature by this.


class _ClockedBody(nn.Module):
    """Adds a last feature to a body's, which is 1 in the part of each cycle that is for resting."""

    def __init__(self, body: Body, memory_size: int, pace: float) -> None:
        super().__init__()
        self.body, self._size, self._pace = body, memory_size, pace

    def step(self, sensors: Sequence[Tensor], memory: Tensor) -> tuple[Tensor, Tensor]:
        clock = memory[:, self._size :] if self._size else memory
        features, own = self.body.step(sensors, memory[:, : self._size] if self._size else memory)
        rests, later = (clock[:, :1] > self._pace).float(), clock + 1 / CYCLE
        later = later - later.floor()
        return torch.cat([features, rests], dim=1), torch.cat([own, later], dim=1) if self._size else later


class _SlowedHead(Head):
    """Scales the `slowed` continuous actions, and leaves the slowed branches only their first choice in a rest."""

    scale: Tensor
    barred: Tensor

    def __init__(self, head: Head, actions: ActionSpec, slowed: Collection[int], pace: float) -> None:
        super().__init__()
        self.head, barred, start = head, torch.zeros(actions.mask_size, actions.mask_size), 0
        for index, size in enumerate(actions.branches, actions.continuous):
            # An allowed first choice bars the others of its branch. A forbidden one bars nothing.
            barred[start, start + 1 : start + size] = index in slowed
            start += size
        self.rests = bool(barred.any())
        self.register_buffer("barred", barred)
        self.register_buffer("scale", torch.tensor([[pace if i in slowed else 1.0 for i in range(actions.continuous)]]))

    def forward(self, features: Tensor, mask: Tensor) -> Any:
        if self.rests:
            width = int(features.shape[1]) - 1
            features, mask = features[:, :width], mask * (1 - features[:, width:] * (mask @ self.barred))
        return self.head(features, mask)

    def to_unity(self, actions: Actions) -> Actions:
        continuous, discrete = self.head.to_unity(actions)
        return Actions(continuous * self.scale if self.scale.numel() else continuous, discrete)


class Slower(NamedTuple):
    """Slows these actions, which are numbered through the continuous ones and then the branches."""

    actor: Actor
    samples: bool
    actions: tuple[int, ...]

    @property
    def rests(self) -> bool:
        """Whether it slows a branch, whose first choice it takes for doing nothing."""
        return max(self.actions) >= self.actor.spec.actions.continuous

    def model(self, strength: float) -> bytes:
        """Return the model at a strength from 0, which changes nothing, to 1, at which these actions do nothing."""
        actor, pace = copy.deepcopy(self.actor), 1 - strength
        actor.head = head = _SlowedHead(actor.head, actor.spec.actions, self.actions, pace)
        if head.rests:
            size = actor.network.memory_size
            actor.add_module("body", _ClockedBody(actor.body, size, pace))
            actor.network = dataclasses.replace(actor.network, memory=MemorySettings(memory_size=size + CLOCK_SIZE))
        return export_onnx(actor, deterministic=not self.samples, always_samples=self.samples)

    def in_words(self, strength: float) -> str:
        """Say what the model does at this strength."""
        count, parts = self.actor.spec.actions.continuous, []
        if scaled := [str(each) for each in self.actions if each < count]:
            names = "continuous actions" if len(scaled) == count else f"continuous action {scaled[0]}"
            parts.append(f"{names} at {1 - strength:.0%}")
        if resting := [str(each - count) for each in self.actions if each >= count]:
            which = "" if len(resting) == len(self.actor.spec.actions.branches) else f"branch {', '.join(resting)} "
            parts.append(f"{which}rests {strength:.0%} of the time")
        return ", ".join(parts)


class LessSharp(NamedTuple):
    """Samples at a higher temperature. It then errs first where the choices are nearly equal, and seldom blunders."""

    actor: Actor
    lowest: float  # This is the temperature at a strength of 0.

    def model(self, strength: float) -> bytes:
        """Return the model at a strength from 0 to 1, at which it plays almost at random."""
        actor = tempered(self.actor, self.lowest * HOTTEST**strength)
        actor.network = dataclasses.replace(actor.network, deterministic=False)
        return export_onnx(actor, always_samples=True)

    def in_words(self, strength: float) -> str:
        """Say what the model does at this strength."""
        return f"samples at a temperature of {self.lowest * HOTTEST**strength:.2g}"
