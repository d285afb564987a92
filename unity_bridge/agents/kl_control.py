"""PPO's guards on how far one update moves the policy: a stop (Spinning Up), and an adaptive rate (rsl_rl)."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import torch
from torch import Tensor, nn

Batch = TypeVar("Batch")
STEPS_PER_CHECK = 8  # one small batch's estimate is noise, and each look waits for the device
LOWEST_RATE, HIGHEST_RATE, FACTOR = 1e-5, 1e-2, 1.5


class KLControl(nn.Module):
    total: Tensor  # each gradient step adds its batch's KL divergence from the acting policy

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros((), device=device), persistent=False)
        self.divergence = 0.0  # that the latest update reached
        self._rate_factor = 1.0

    def _take(self) -> float:
        total = float(self.total)
        self.total.zero_()
        return total

    def until(self, limit: float, batches: Iterable[Batch]) -> Iterator[Batch]:
        """The batches, as long as the steps on them keep the divergence within the limit."""
        self.total.zero_()
        self.divergence, lag, steps = 0.0, None, 0
        for batch in batches:
            yield batch
            if lag is None:  # not 0 if the acting policy was an older one, as under `threaded`
                lag = self._take()
            elif (steps := steps + 1) == STEPS_PER_CHECK:
                self.divergence, steps = self._take() / steps - lag, 0
                if self.divergence > limit:
                    return
        if lag is not None and steps:
            self.divergence = self._take() / steps - lag

    def rate(self, initial: float, progress: float) -> float:
        """Under a ceiling that falls to 0, so that a run still settles."""
        return min(initial * self._rate_factor, max(HIGHEST_RATE, initial) * max(1 - progress, 1e-8))

    def adapt(self, initial: float, target: float, progress: float) -> None:
        """Once per update. At each gradient step, as in rsl_rl, ML-Agents' many small batches would overshoot."""
        rate = self.rate(initial, progress)
        if self.divergence > 2 * target:
            self._rate_factor = max(rate / FACTOR, min(LOWEST_RATE, initial)) / initial
        elif 0 != self.divergence < target / 2:  # 0 is an update of one step, which measures nothing
            self._rate_factor = rate * FACTOR / initial

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self._rate_factor, dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self._rate_factor = float(state)
