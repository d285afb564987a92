"""Random shifts of a camera's picture (Kostrikov et al. 2020), so that a critic cannot learn pixels by heart."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def shifted(images: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Each of [rows, channels, height, width] by its own pixels, [rows, 2]. The edge fills the gap."""
    most = int(np.abs(shifts).max())
    padded = np.pad(images, ((0, 0), (0, 0), (most, most), (most, most)), "edge")
    windows = sliding_window_view(padded, images.shape[2:], axis=(2, 3))  # type: ignore[call-overload]
    return windows[np.arange(len(images)), :, most - shifts[:, 0], most - shifts[:, 1]]
