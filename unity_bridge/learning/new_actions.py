"""Has an on-policy actor try a scene's new actions more and more, for as long as that costs no reward.

They start rare, because they may do harm. But a policy gradient hardly learns of an action that is hardly tried. The
entropy bonus of an off-policy trainer does this work by itself.
"""

import numpy as np
import torch

from unity_bridge.checkpoints.scene_match import SceneMatch
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.reward_trend import RewardTrend
from unity_bridge.networks.heads import GaussianHead

RISES = 3
# After all rises, a new action is tried about as much as an untrained actor would try it. Its spread has grown by the
# first factor. Its odds have grown by the second, divided by the number of other choices in its branch.
SPREAD_FACTOR, ODDS_FACTOR = 4.1, 64.0


class NewActions:
    """Raises the spread of the new continuous actions and the chances of the new choices, between rollouts."""

    def __init__(self, head: GaussianHead, match: SceneMatch) -> None:
        self._trend, self._rises, self._steps = RewardTrend(), 0, []
        biases = None if head.logits is None else head.logits.bias
        sizes = np.array(match.new.actions.branches, int)
        odds = np.maximum(ODDS_FACTOR / np.maximum(sizes - 1, 1), 1).repeat(sizes)
        for parameter, is_new, factor in (
            (head.log_std, match.new_continuous, SPREAD_FACTOR),
            (biases, match.new_choices, odds),
        ):
            if parameter is not None and is_new.any():
                step = torch.from_numpy(is_new * np.log(factor) / RISES).to(parameter)
                self._steps.append((parameter.detach(), step))
        self.is_over = not self._steps

    def add(self, data: Transitions) -> None:
        """Take in rows. Those before the first rise show what the actor earns without the new actions."""
        self._trend.add(data, is_reference=not self._rises)

    def adjust(self) -> None:
        """Take the last rise back if it has cost reward, and otherwise make the next one."""
        if (trend := self._trend.judge() if self._rises else "no change") is None:
            return
        self.is_over = trend == "loss" or self._rises == RISES
        if trend == "loss" or not self.is_over:
            self._move(-1 if trend == "loss" else 1)

    def _move(self, direction: int) -> None:
        self._rises += direction
        for parameter, step in self._steps:
            parameter.add_(direction * step)
