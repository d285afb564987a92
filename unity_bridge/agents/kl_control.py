"""PPO limits how far an update moves the policy by stopping early (Spinning Up) and by adapting its rate (rsl_rl)."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import torch
from torch import Tensor, nn

Batch = TypeVar("Batch")
STEPS_PER_CHECK = 8  # One small batch's estimate is noisy, and each check waits for the device.
LOWEST_RATE, HIGHEST_RATE, FACTOR = 1e-5, 1e-2, 1.5


class KLControl(nn.Module):
    """This module tracks the KL divergence from the acting policy during one PPO update."""

    total: Tensor  # Each gradient step adds its batch's KL divergence from the acting policy.

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros((), device=device), persistent=False)
        self.divergence = 0.0  # This is the KL divergence that the latest update reached.
        self._rate_factor = 1.0

    def _take(self) -> float:
        total = float(self.total)
        self.total.zero_()
        return total

    def until(self, limit: float, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield batches until the gradient steps on them have taken the KL divergence past `limit`."""
        self.total.zero_()
        self.divergence, lag, steps = 0.0, None, 0
        for batch in batches:
            yield batch
            if lag is None:  # The first step measures how old the acting policy was, which `prepare` may have left.
                lag = self._take()
            elif (steps := steps + 1) == STEPS_PER_CHECK:
                self.divergence, steps = self._take() / steps - lag, 0
                if self.divergence > limit:
                    return
        if lag is not None and steps:
            self.divergence = self._take() / steps - lag

    def rate(self, initial: float, progress: float) -> float:
        """Return the adaptive learning rate. Its ceiling falls to 0 over the run, so that training still settles."""
        return min(initial * self._rate_factor, max(HIGHEST_RATE, initial) * max(1 - progress, 1e-8))

    def adapt(self, initial: float, target: float, progress: float) -> None:
        """Lower the rate if the latest update went far past the `target` divergence, or raise it if it fell short.

        Call this once per update. Adapting at each gradient step, as rsl_rl does, would overshoot with ML-Agents' many
        small batches.
        """
        rate = self.rate(initial, progress)
        if self.divergence > 2 * target:
            self._rate_factor = max(rate / FACTOR, min(LOWEST_RATE, initial)) / initial
        elif 0 != self.divergence < target / 2:  # An update of one step measures nothing, and leaves 0.
            self._rate_factor = rate * FACTOR / initial

    def get_extra_state(self) -> Tensor:
        """Return the learning rate's current factor, so that a checkpoint stores it."""
        return torch.tensor(self._rate_factor, dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        """Restore the learning rate's factor from a checkpoint."""
        self._rate_factor = float(state)
