"""A temperature weights SAC's entropy bonus. There is one for the continuous actions, and one for each branch."""

import math

import torch
from torch import Tensor, nn

from unity_bridge.experience.specs import ActionSpec
from unity_bridge.networks.value_scale import ValueScale

BRANCH_ENTROPY_SHARE = 0.2  # As in ML-Agents, a branch aims at this share of its highest possible entropy.
CEILING = 2.0  # This multiple of the rewards' root mean square is the limit for all actions together.
NONE = 1e-20  # This stands for a temperature of 0, which has no logarithm.
PULL = 0.02  # A temperature outside its range moves toward it by this much per update, in log space.


def target_entropies(actions: ActionSpec, mask: Tensor, share: float | Tensor = BRANCH_ENTROPY_SHARE) -> Tensor:
    """Return the entropy to aim at for the continuous actions, and for each branch given its allowed choices."""
    wanted = [mask.new_full((1,), -actions.continuous)] if actions.continuous else []
    for allowed in mask.split(list(actions.branches), dim=1) if actions.branches else ():
        wanted.append(share * allowed.sum(dim=1).clamp(min=1).log().mean(dim=0, keepdim=True))
    return torch.cat(wanted)


class Temperature(nn.Module):
    """This module holds SAC's temperatures, in the rewards' units.

    They begin at `init_entcoef`, and Adam moves them toward the target entropy. That takes thousands of updates for
    each factor of ten, so they move faster while outside a range that the rewards set.

    The floor matters once a task is solved. All actions are then about equally good, and a policy could only get down
    to the target entropy by following the critic's noise.
    """

    def __init__(self, actions: ActionSpec, initial: float, floor: float, n_step: int) -> None:
        super().__init__()
        self.log_alpha = nn.Parameter(
            torch.full((bool(actions.continuous) + len(actions.branches),), math.log(initial or NONE))
        )
        # Entropy costs about half a temperature of reward for each action, and a replayed reward spans n decisions.
        shares = (actions.continuous + len(actions.branches)) * n_step
        self._floor, self._ceiling = floor / shares * (initial > 0), CEILING / shares

    @torch.no_grad()
    def pull_into_range(self, before: Tensor, excess_entropy: Tensor, scale: ValueScale) -> None:
        """Move the temperatures toward their range, after Adam has stepped from the values `before`.

        The ceiling applies only while the entropy is above its target.
        """
        size = scale.mean_reward_size
        lowest = torch.minimum(self._floor * size, before * math.exp(PULL))
        highest = torch.maximum(self._ceiling * scale.reward_unit, before * math.exp(-PULL))
        highest = torch.where(excess_entropy * size > 0, highest, math.inf)
        self.log_alpha.copy_(torch.maximum(torch.minimum(self.log_alpha, highest.log()), lowest.log()))


class AnnealedTemperature(nn.Module):
    """This module holds `bridge_auto`'s temperatures, in the categorical critic's unit.

    A branch's target entropy and the highest temperature both fall over a run, so that the final policy is random only
    where that costs nothing.
    """

    SPEED = 3.0  # The log temperature learns at this multiple of the learning rate.
    LOWEST, FIRST_HIGHEST, LAST_HIGHEST = 1e-5, 0.2, 0.01
    FIRST_SHARE, LAST_SHARE = 0.6, 0.1

    def __init__(self, actions: ActionSpec, initial: float) -> None:
        super().__init__()
        self._actions, count = actions, bool(actions.continuous) + len(actions.branches)
        self.exponent = nn.Parameter(torch.full((count,), math.log(initial) / self.SPEED))

    def forward(self) -> Tensor:
        """Return the temperatures, without a gradient."""
        return (self.exponent.detach() * self.SPEED).exp()

    def loss(self, entropies: Tensor, mask: Tensor, progress: Tensor) -> Tensor:
        """Return the loss that lowers a temperature if its entropy is above the target, and raises it otherwise."""
        share = self.FIRST_SHARE + (self.LAST_SHARE - self.FIRST_SHARE) * progress
        return self.exponent @ (entropies.detach() - target_entropies(self._actions, mask, share))

    @torch.no_grad()
    def keep_in_range(self, progress: Tensor) -> None:
        """Clamp the temperatures between `LOWEST` and a ceiling that falls over the run."""
        highest = math.log(self.FIRST_HIGHEST) + math.log(self.LAST_HIGHEST / self.FIRST_HIGHEST) * progress
        self.exponent.copy_(self.exponent.clamp(min=math.log(self.LOWEST) / self.SPEED).minimum(highest / self.SPEED))
