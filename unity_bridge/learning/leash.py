"""Keeps an off-policy actor near a policy that plays well, for as long as its critic has not earned trust.

Replay that was filled by a good policy holds no mistakes, so a critic cannot tell what a mistake costs, however long it
learns. An actor that follows it freely may lose all that it knew. On a leash it makes small mistakes first.
"""

import copy

import numpy as np
import torch

from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.reward_trend import RewardTrend
from unity_bridge.learning.teachers import ActorTeacher
from unity_bridge.learning.teaching import Teaching
from unity_bridge.networks.actor import Actor

FIRST, SHORTEST, LONGEST = 0.1, 0.03, 0.8  # These are lengths, as distances between actions.
FACTORS = {"gain": 2.0, "loss": 0.5, "no change": 1.2}  # Each judgement of the reward multiplies the length.
LABELLED_AT_ONCE = 500
RATE, MOST_PULLS = 3e-4, 6


class Leash:
    """Keeps an actor near what it is now. It lengthens as the reward rises, and shortens as it falls."""

    def __init__(self, actor: Actor, device: torch.device, random: np.random.Generator) -> None:
        self.length, self._trend = FIRST, RewardTrend()
        self._anchor = Teaching(actor, ActorTeacher(copy.deepcopy(actor), device, shares_memory=True), device, random)
        # Each parameter comes with its value after the last pull.
        self._parameters = [(each.detach(), each.detach().clone()) for each in actor.parameters()]

    @property
    def is_loose(self) -> bool:
        """Whether it has become so long that it holds nothing back."""
        return self.length > LONGEST

    def add(self, data: Transitions, is_held: bool) -> None:
        """Take in rows. Those of an actor that `is_held` show what the anchor's own policy earns."""
        self._anchor.add(data)
        if self._anchor.unlabelled >= LABELLED_AT_ONCE:
            self._anchor.label()
        self._trend.add(data, is_reference=is_held)
        if trend := self._trend.judge():
            # If the actor does worse even on the shortest leash, the scene has become harder, as in a new lesson.
            if trend == "gain" or (trend == "loss" and self.length == SHORTEST):
                self._trend.rebase()
            self.length = max(self.length * FACTORS[trend], SHORTEST)

    def shorten(self) -> None:
        """Make it as short as it may be."""
        self.length = SHORTEST

    def pull(self) -> None:
        """Move the actor back until it is within the leash's length.

        Undoing half of the latest move does that quickly. A step toward the anchor lets it slide along the limit.
        """
        for _ in range(MOST_PULLS):
            if self._anchor.distance() <= self.length:
                break
            for parameter, before in self._parameters:
                parameter.lerp_(before, 0.5)
            self._anchor.learn([RATE])
        for parameter, before in self._parameters:
            before.copy_(parameter)
