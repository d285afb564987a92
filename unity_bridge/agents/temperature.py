"""SAC's temperatures: one for the continuous actions, and one for each branch."""

import math

import torch
from torch import Tensor, nn

from unity_bridge.experience.specs import ActionSpec
from unity_bridge.networks.value_scale import ValueScale

BRANCH_ENTROPY_SHARE = 0.2  # of the most that its allowed choices can have; ML-Agents' figure
CEILING = 2.0  # of the rewards' root mean square, for all actions together
NONE = 1e-20  # stands for a temperature of 0, which has no logarithm
PULL = 0.02  # of its logarithm per update, toward the range


def target_entropies(actions: ActionSpec, mask: Tensor, share: float | Tensor = BRANCH_ENTROPY_SHARE) -> Tensor:
    wanted = [mask.new_full((1,), -actions.continuous)] if actions.continuous else []
    for allowed in mask.split(list(actions.branches), dim=1) if actions.branches else ():
        wanted.append(share * allowed.sum(dim=1).clamp(min=1).log().mean(dim=0, keepdim=True))
    return torch.cat(wanted)


class Temperature(nn.Module):
    """In the rewards' units. It begins at `init_entcoef`, and Adam moves it toward the wanted entropy.

    That takes thousands of updates for each factor of ten, so outside a range that the rewards set it moves faster.
    The floor is for a task that is solved. All actions are then about as good, and a policy can get down to the wanted
    entropy only by following the critic's noise.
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
        """After Adam's step from the temperatures `before`. The ceiling never works against the wanted entropy."""
        size = scale.mean_reward_size
        lowest = torch.minimum(self._floor * size, before * math.exp(PULL))
        highest = torch.maximum(self._ceiling * scale.reward_unit, before * math.exp(-PULL))
        highest = torch.where(excess_entropy * size > 0, highest, math.inf)
        self.log_alpha.copy_(torch.maximum(torch.minimum(self.log_alpha, highest.log()), lowest.log()))


class AnnealedTemperature(nn.Module):
    """In a categorical critic's unit. Over a run, a branch's wanted entropy and the highest temperature both fall, so
    that the last model leaves nothing that matters to chance.
    """

    SPEED = 3.0  # of its logarithm, as a multiple of the learning rate
    LOWEST, FIRST_HIGHEST, LAST_HIGHEST = 1e-5, 0.2, 0.01
    FIRST_SHARE, LAST_SHARE = 0.6, 0.1

    def __init__(self, actions: ActionSpec, initial: float) -> None:
        super().__init__()
        self._actions, count = actions, bool(actions.continuous) + len(actions.branches)
        self.exponent = nn.Parameter(torch.full((count,), math.log(initial) / self.SPEED))

    def forward(self) -> Tensor:
        return (self.exponent.detach() * self.SPEED).exp()

    def loss(self, entropies: Tensor, mask: Tensor, progress: Tensor) -> Tensor:
        share = self.FIRST_SHARE + (self.LAST_SHARE - self.FIRST_SHARE) * progress
        return self.exponent @ (entropies.detach() - target_entropies(self._actions, mask, share))

    @torch.no_grad()
    def keep_in_range(self, progress: Tensor) -> None:
        highest = math.log(self.FIRST_HIGHEST) + math.log(self.LAST_HIGHEST / self.FIRST_HIGHEST) * progress
        self.exponent.copy_(self.exponent.clamp(min=math.log(self.LOWEST) / self.SPEED).minimum(highest / self.SPEED))
