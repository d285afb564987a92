"""Running statistics, and the scaling of observations, returns and advantages by them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unity_bridge.experience.specs import SensorSpec

CLIP = 5.0
# A ray that seldom hits hardly varies. Scaled by its own deviation, nearly all its distances would be clipped alike.
LEAST_RAY_DEVIATION = 1 / CLIP


class RunningScale(nn.Module):
    """Tracks the mean and standard deviation of all rows seen, or of about the last `horizon` rows."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, shape: tuple[int, ...], floor: float = 1e-4, horizon: float = float("inf")) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("deviation", torch.ones(shape))
        self.count = 0.0
        self._floor, self._horizon = floor, horizon
        # These are kept in NumPy, because the sums need doubles and not every device has them.
        self._mean, self._variance = np.zeros(shape), np.zeros(shape)
        self._missed: Any = 0.0  # After a `restart`, this has the number of rows that each value has forgotten.

    @property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of the rows, which may differ from those that it scales by."""
        return self._mean, self._variance

    def update(self, rows: np.ndarray) -> None:
        """Merge these rows into the statistics, by the formula of Chan et al."""
        self.count = min(self.count, self._horizon) + len(rows)
        share, shift = len(rows) / (self.count - self._missed), rows.mean(axis=0, dtype=np.float64) - self._mean
        self._variance = (1 - share) * (self._variance + share * shift**2) + share * rows.var(axis=0, dtype=np.float64)
        self._mean = self._mean + share * shift
        applied = self._applied(is_first=share == 1)
        for buffer, values in zip((self.mean, self.deviation), applied, strict=True):
            buffer.copy_(torch.from_numpy(values.astype(np.float32)))

    def _applied(self, is_first: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the deviation to scale by."""
        return self._mean, np.sqrt(self._variance + self._floor**2)

    def forward(self, x: Tensor) -> Tensor:
        """Subtract the running mean, and divide by the running deviation."""
        return (x - self.mean) / self.deviation

    def get_extra_state(self) -> Tensor:
        """Return the count, the means and the variances in double precision, for a checkpoint."""
        return torch.from_numpy(np.concatenate([[self.count], self._mean.ravel(), self._variance.ravel()]))

    def set_extra_state(self, state: Any) -> None:
        """Restore the count, the means and the variances from a checkpoint."""
        numbers = state.cpu().numpy().copy()
        self.count = float(numbers[0])
        self._mean, self._variance = numbers[1:].reshape(2, *self._mean.shape)


class ReturnScale(RunningScale):
    """Scales returns. A solved task's returns are all alike, so the deviation stays above 1% of their mean."""

    def __init__(self, signals: int) -> None:
        super().__init__((signals,), floor=1e-8, horizon=20_000)

    def _applied(self, is_first: Any) -> tuple[np.ndarray, np.ndarray]:
        mean, deviation = super()._applied(is_first)
        return mean, np.hypot(deviation, 0.01 * mean)


class ObservationScale(RunningScale):
    """Scales observations, and changes only as needed to keep the mean square of all scaled rows at 1 or less.

    So it follows states that spread or drift, and stands still when they gather, as under a solved policy. If it
    narrowed then, an episode's first states would land ever farther from where the policy learned to handle them.
    """

    def __init__(self, shape: tuple[int, ...], least_deviation: float = 0.0) -> None:
        super().__init__(shape)
        self._least_deviation = least_deviation

    def restart(self, values: np.ndarray) -> None:
        """Forget the statistics of the values in this mask. The next rows alone then set their scale."""
        self._missed = np.where(values, self.count, self._missed)

    def _applied(self, is_first: Any) -> tuple[np.ndarray, np.ndarray]:
        mean, deviation = super()._applied(is_first)
        widest = np.maximum(np.where(is_first, self._least_deviation, self.deviation.numpy(force=True)), deviation)
        slack = np.where(is_first, 0, np.sqrt(widest**2 - deviation**2))
        return self.mean.numpy(force=True).clip(mean - slack, mean + slack), widest


class AdvantageScale(RunningScale):
    """Scales advantages by their deviation over many rollouts.

    A rollout in which nothing happened, as when a task is solved, holds only the critic's noise. Dividing by its own
    deviation would blow that noise up into a full step, which only PPO's clipping can bear.
    """

    def __init__(self) -> None:
        super().__init__((1,), floor=1e-8, horizon=200_000)

    def scaled(self, advantage: np.ndarray) -> np.ndarray:
        """Record a rollout's advantages, and return them centred and divided by the running deviation."""
        self.update(advantage[:, None])
        return (advantage - advantage.mean()) / np.float32(self.deviation.item())


class Normalizer(nn.Module):
    """Scales the vector sensors. Images and entities pass unchanged, as in ML-Agents."""

    def __init__(self, sensors: Sequence[SensorSpec], enabled: bool) -> None:
        super().__init__()
        self._scales = {
            i: ObservationScale(each.shape, LEAST_RAY_DEVIATION * each.is_rays)
            for i, each in enumerate(sensors)
            if enabled and each.kind == "vector" and each.size
        }
        self.scales = nn.ModuleDict({str(index): scale for index, scale in self._scales.items()})

    @property
    def is_blank(self) -> bool:
        """True if a sensor that should be scaled has no statistics yet."""
        return any(scale.count == 0 for scale in self._scales.values())

    def update(self, sensors: Sequence[np.ndarray], rows: np.ndarray) -> None:
        """Add the given rows of each scaled sensor to its statistics."""
        for index, scale in self._scales.items():
            scale.update(sensors[index][rows])

    def scale_of(self, sensor: int) -> ObservationScale | None:
        """Return the scale of the sensor with this index, or None if it is not scaled."""
        return self._scales.get(sensor)

    def undone(self, sensors: Sequence[Tensor]) -> list[Tensor]:
        """Return normalised sensors in Unity's units again. Values that were clipped stay clipped."""
        scales = self._scales
        return [x * scales[i].deviation + scales[i].mean if i in scales else x for i, x in enumerate(sensors)]

    def forward(self, sensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Return all sensors, with the scaled ones clipped to `CLIP` deviations from their mean."""
        scales = self._scales
        return tuple(scales[i](x).clamp(-CLIP, CLIP) if i in scales else x for i, x in enumerate(sensors))
