"""One covariance of all windows, which turns mean windows into templates.

Hariharan, Malik and Ramanan (2012): the linear discriminant between a part and the
background is the part's mean window times the inverse of this covariance.
"""

from collections.abc import Iterable

import numpy as np

from ._templates import windows_at

_N_WINDOWS = 12_000
# Added to every variance, as a share of their mean.
_SHRINKAGE = 0.3


def fit_whitener(
    maps: Iterable[np.ndarray], n_maps: int, size: int, rng: np.random.RandomState
) -> np.ndarray:
    """The symmetric inverse root of the covariance of square windows.

    `maps` are ``(channels, rows, cols)`` with mean zero, and hold a window each.
    """
    samples = []
    for features in maps:
        room = np.subtract(features.shape[1:], size - 1)
        count = min(_N_WINDOWS // n_maps + 1, room.prod())
        corners = rng.randint(room, size=(count, 2))
        samples.append(windows_at(features, corners, (size, size)).reshape(count, -1))
    windows = np.concatenate(samples)
    variances, axes = np.linalg.eigh(windows.T @ windows / np.float64(len(windows)))
    variances = variances.clip(0) + _SHRINKAGE * variances.mean() + 1e-12
    return (axes / np.sqrt(variances) @ axes.T).astype(np.float32)


def whiten(windows: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    """Whiten ``(..., channels, size, size)``.

    As `whitener` is symmetric, this also carries weights on whitened windows back
    to a template for plain ones.
    """
    flat = windows.reshape(-1, len(whitener)).astype(np.float32, copy=False)
    return (flat @ whitener).reshape(windows.shape)
