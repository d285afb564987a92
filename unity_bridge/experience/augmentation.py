"""Random shifts of camera images (Kostrikov et al. 2020) keep a critic from memorising pixels."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def shifted(images: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Shift each image, [rows, channels, height, width], by its `shifts`, [rows, 2]. Edge pixels fill the gap."""
    most = int(np.abs(shifts).max())
    padded = np.pad(images, ((0, 0), (0, 0), (most, most), (most, most)), "edge")
    windows = sliding_window_view(padded, images.shape[2:], axis=(2, 3))  # type: ignore[call-overload]
    return windows[np.arange(len(images)), :, most - shifts[:, 0], most - shifts[:, 1]]
