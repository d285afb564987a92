"""The unit in which an off-policy critic learns, so that the size of the rewards does not matter."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

EVERY = 8  # batches; the unit moves slowly, and measuring it costs a tenth of a small step
MEAN_IN_UNITS = 5.0  # SimbaV2's range of values (Lee et al. 2025)
LONGEST_HORIZON = 1000.0  # for a discount of 1 in a scene with no endings


class ValueScale(nn.Module):
    """A critic's outputs times `unit` are values. When the unit changes, its last layers are rescaled so that the
    values stay as they were (PopArt; van Hasselt et al. 2016).

    The unit is the size of the returns that the replayed rewards and discounts would add up to. It is not taken from
    the critic's targets: a critic's bias grows with its unit, and the two would drive each other up without end.
    """

    unit: Tensor
    reward_unit: Tensor  # the rewards' root mean square
    moments: Tensor  # over all batches: the means of r, r^2, |r|, the discount, and its square
    has_values: Tensor  # whether the critic has met a reward; until then its outputs are nothing to keep

    def __init__(self, values: Iterable[Tensor], rewards: Iterable[Tensor] = ()) -> None:
        """The parameters of the outputs that are in `unit`, and in `reward_unit`. Their optimiser must exist."""
        super().__init__()
        self._values, self._rewards = [each.detach() for each in values], [each.detach() for each in rewards]
        like = self._values[0]
        self.register_buffer("unit", like.new_ones(()))
        self.register_buffer("reward_unit", like.new_ones(()))
        self.register_buffer("moments", like.new_zeros(5))
        self.register_buffer("has_values", like.new_zeros((), dtype=torch.bool))
        self._batches = 0

    def standardized(self, reward: Tensor) -> Tensor:
        return (reward - self.moments[0]) / self.reward_unit

    @property
    def mean_reward_size(self) -> Tensor:
        return self.moments[2]

    @torch.no_grad()
    def follow(self, reward: Tensor, discount: Tensor) -> None:
        """Before each gradient step."""
        measured, skipped = divmod(self._batches, EVERY)
        self._batches += 1
        if skipped:
            return
        terms = torch.stack([reward, reward.square(), reward.abs(), discount, discount.square()])
        self.moments.lerp_(terms.mean(dim=1), 1 / (measured + 1))
        mean, square = self.moments[:2]
        horizon, noise_horizon = 1 / (1 - self.moments[3:]).clamp(min=1 / LONGEST_HORIZON)
        variance = (square - mean.square()).clamp(min=0) * noise_horizon
        is_paid, size = square > 0, square.sqrt()
        for own, new, outputs in (
            (self.unit, torch.hypot(variance.sqrt(), mean * horizon / MEAN_IN_UNITS).maximum(size), self._values),
            (self.reward_unit, size, self._rewards),
        ):
            new = torch.where(is_paid, new, own)
            ratio = torch.where(self.has_values, own / new, 1.0)
            for output in outputs:
                output.mul_(ratio)
            own.copy_(new)
        self.has_values.logical_or_(is_paid)

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self._batches, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self._batches = int(state)
