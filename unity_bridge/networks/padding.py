"""Padding a batch to one of a few sizes, so that its shape recurs and can be captured, and averaging without it."""

import numpy as np
from torch import Tensor, nn


def padded_size(size: int, steps: int) -> int:
    """Round a size up by less than 1 / `steps` of it. Each doubling has `steps` sizes, which is a power of 2."""
    unit = 1 << max(size.bit_length() - steps.bit_length(), 0)
    return -(-size // unit) * unit


def row_weights(rows: int, padded_rows: int) -> np.ndarray:
    """Return each row's share of a mean, which is 0 for the padding that follows the real `rows`."""
    return (np.arange(padded_rows) < rows) / np.float32(rows)


def mean_of(values: Tensor, weights: Tensor | None) -> Tensor:
    """Return the mean of one value per row. `weights` are from `row_weights`, or None if there is no padding."""
    return values.mean() if weights is None else values.dot(weights)


def mean_squared_error(predicted: Tensor, target: Tensor, weights: Tensor | None) -> Tensor:
    """Return the mean squared error of [rows, columns], with the rows weighted as in `mean_of`."""
    if weights is None:
        return nn.functional.mse_loss(predicted, target)
    return mean_of((predicted - target).square().mean(dim=1), weights)
