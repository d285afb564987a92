"""Exploration that holds an action for several decisions (Dabney et al. 2021).

An agent that draws every action anew only trembles on the spot. One that keeps to its choices crosses the scene.
"""

import torch
from torch import Tensor, nn

from unity_bridge.experience.specs import ActionSpec
from unity_bridge.experience.steps import Actions
from unity_bridge.networks.layers import join, parts_of

LONGEST = 32  # An action lasts for n or more decisions with a chance of 1 / n, up to this many.
SHARE_OF_EPISODES = 0.5  # The other episodes hold nothing, because some rewards take precise moves.


class Holding(nn.Module):
    """Repeats a share `chance` of the policy's actions, each for a random number of decisions.

    An agent's state is the number of repeats that are left, its episode's lot, and the action. The lot is a random
    number, drawn at an episode's first decision, when the whole state is zero.
    """

    chance: Tensor

    def __init__(self, actions: ActionSpec) -> None:
        super().__init__()
        self._actions, self.state_size = actions, 2 + actions.continuous + len(actions.branches)
        self.register_buffer("chance", torch.ones(()), persistent=False)

    def forward(self, drawn: Actions, mask: Tensor, state: Tensor) -> tuple[Actions, Tensor]:
        """Return the actions to take in place of those that the policy has drawn, and the state after them."""
        count, sizes = self._actions.continuous, self._actions.branches
        left, lot, held_continuous, held_discrete = state.split([1, 1, count, len(sizes)], dim=1)
        lot, held_discrete = torch.where(lot > 0, lot, 1 - torch.rand_like(lot)), held_discrete.long()
        is_held, (continuous, discrete) = left > 0, drawn
        if count:
            continuous = torch.where(is_held, held_continuous, continuous)
        if sizes:  # A held choice gives way while the scene forbids it.
            allowed = [each.gather(1, held_discrete[:, i : i + 1]) for i, each in enumerate(parts_of(mask, sizes))]
            discrete = torch.where(is_held & (join(allowed) > 0), held_discrete, discrete)
        duration = torch.rand_like(left).clamp(min=1 / LONGEST).reciprocal().floor()
        begins = (torch.rand_like(left) < self.chance) & (lot <= SHARE_OF_EPISODES)
        left = torch.where(is_held, left - 1, (duration - 1) * begins)
        return Actions(continuous, discrete), torch.cat([left, lot, continuous, discrete.float()], dim=1)
