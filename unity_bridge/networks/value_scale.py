"""The unit in which an off-policy critic learns, so that the size of the rewards does not matter."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

EVERY = 8  # One batch in this many is measured: the unit moves slowly, and that costs a tenth of a small step.
MEAN_IN_UNITS = 5.0  # This is SimbaV2's range of values (Lee et al. 2025).
LONGEST_HORIZON = 1000.0  # This bounds the horizon when the discount is 1 and episodes never end.


class ValueScale(nn.Module):
    """Tracks the `unit` by which a critic's outputs are multiplied to give values.

    When the unit changes, the critic's last layers are rescaled so that the values stay as they were (PopArt; van
    Hasselt et al. 2016).

    The unit is the size of the returns that the replayed rewards and discounts would add up to. It is not taken from
    the critic's targets: a critic's bias grows with its unit, and the two would drive each other up without end.
    """

    unit: Tensor
    reward_unit: Tensor  # This is the rewards' root mean square.
    moments: Tensor  # These are the means over all batches of r, r^2, |r|, the discount, and its square.
    has_values: Tensor  # This turns true at the first reward. Until then the critic's outputs are not worth keeping.

    def __init__(self, values: Iterable[Tensor], rewards: Iterable[Tensor] = ()) -> None:
        """Take the parameters of the layers whose outputs are in `unit`, and of those in `reward_unit`.

        Create their optimiser first, because it moves the parameters to new memory.
        """
        super().__init__()
        self._values, self._rewards = [each.detach() for each in values], [each.detach() for each in rewards]
        like = self._values[0]
        self.register_buffer("unit", like.new_ones(()))
        self.register_buffer("reward_unit", like.new_ones(()))
        self.register_buffer("moments", like.new_zeros(5))
        self.register_buffer("has_values", like.new_zeros((), dtype=torch.bool))
        self._batches = 0

    def standardized(self, reward: Tensor) -> Tensor:
        """Return the rewards minus their running mean, divided by `reward_unit`."""
        return (reward - self.moments[0]) / self.reward_unit

    @property
    def mean_reward_size(self) -> Tensor:
        """The running mean of the rewards' absolute values."""
        return self.moments[2]

    @torch.no_grad()
    def follow(self, reward: Tensor, discount: Tensor) -> None:
        """Update the units from a batch, and rescale the last layers to match. Call this before each gradient step."""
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
        """Return the number of batches seen, for a checkpoint."""
        return torch.tensor(self._batches, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        """Restore the number of batches seen from a checkpoint."""
        self._batches = int(state)
