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
    flat = labels.ravel().astype(np.intp)
    sums = [np.bincount(flat, band.ravel()) for band in np.moveaxis(image, 2, 0)]
    return np.column_stack(sums) / np.maximum(np.bincount(flat), 1)[:, np.newaxis]
