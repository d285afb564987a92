"""These functions compute returns and advantages for rows in episode order. Rewards and values are [rows, signals]."""

import numpy as np

from unity_bridge.experience.steps import TERMINATED


def _sum_backward(terms: np.ndarray, decay: np.ndarray, successor: np.ndarray) -> np.ndarray:
    """Solve x[i] = terms[i] + decay[i] * x[successor[i]], in log(longest episode) whole-array steps."""
    total, reach = terms.astype(np.float64), decay.astype(np.float64)
    while reach.any():
        total, reach, successor = total + reach * total[successor], reach * reach[successor], successor[successor]
    return total


def advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    ending: np.ndarray,
    followed: np.ndarray,
    gammas: np.ndarray,
    lambd: float,
    episodic: np.ndarray | bool = True,
    successor: np.ndarray | None = None,
) -> np.ndarray:
    """Return generalised advantages (Schulman et al. 2016): A = d + gamma lambda A', with d = r + gamma V' - V.

    Where `followed` is false the sum stops and V' stands for the rest, unless the episode truly ended and the
    signal is `episodic`. With lambda 1, A + V is the discounted reward-to-go.
    A row's `successor` is by default the next one.
    """
    errors = rewards + gammas * ~((ending == TERMINATED)[:, None] & episodic) * next_values - values
    if successor is None:
        successor = np.roll(np.arange(len(errors)), -1)
    return _sum_backward(errors, gammas * lambd * followed[:, None], successor).astype(np.float32)


def runs_of(followed: np.ndarray, longest: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row and the length of each run of consecutive decisions. Runs longer than `longest` are cut."""
    position = np.arange(len(followed))
    begins = np.append(True, ~followed[:-1])
    if longest is not None:
        begins = (position - np.maximum.accumulate(np.where(begins, position, 0))) % longest == 0
    starts = np.flatnonzero(begins)
    return starts, np.diff(np.append(starts, len(followed)))
