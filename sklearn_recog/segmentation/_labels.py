"""Operations on label maps."""

import numpy as np

from .._core import kernel


@kernel
def raster_order(labels: np.ndarray) -> np.ndarray:
    """Renumber a contiguous map of labels >= 0 as 0..k-1 by first appearance."""
    flat = labels.ravel()
    number = np.full(flat.max() + 1, -1, dtype=np.int32)
    ordered = np.empty(flat.size, dtype=np.int32)
    count = 0
    for pixel in range(flat.size):
        if number[flat[pixel]] < 0:
            number[flat[pixel]] = count
            count += 1
        ordered[pixel] = number[flat[pixel]]
    return ordered.reshape(labels.shape)


def region_means(image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Mean of each band of an ``(H, W, C)`` image in each region, ``(k, C)``."""
    dtype = np.float64 if image.dtype == np.float64 else np.float32
    pixels = np.require(image, dtype, ["C", "W"]).reshape(labels.size, -1)
    flat = np.require(labels, np.int32, ["C", "W"]).ravel()
    sums = np.zeros((flat.max() + 1, pixels.shape[1] + 1))
    _add_up(pixels, flat, sums)
    return sums[:, :-1] / np.maximum(sums[:, -1:], 1)


@kernel
def _add_up(pixels: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    """Add each pixel's bands to its region's row, and 1 to the last column."""
    n_bands = pixels.shape[1]
    for pixel in range(len(labels)):
        for band in range(n_bands):
            sums[labels[pixel], band] += pixels[pixel, band]
        sums[labels[pixel], n_bands] += 1
