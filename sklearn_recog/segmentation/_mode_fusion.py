"""From the modes of the mean shift filter to regions."""

import numpy as np

from .._core import kernel
from ._adjacency import distinct_pairs, region_adjacency
from ._labels import region_means
from ._union_find import absorb_small, find, link, new_forest, number_sets

_N_LEVELS = 16


@kernel
def fuse_modes(modes: np.ndarray, spatial_gap: float, range_gap: float) -> np.ndarray:
    """Join 4-neighbours whose modes are within both gaps; int32, in raster order."""
    height, width, n_axes = modes.shape
    forest = np.full(height * width, -1, dtype=np.int32)
    for row in range(height):
        for col in range(width):
            for other_row, other_col in ((row, col - 1), (row - 1, col)):
                if other_row < 0 or other_col < 0:
                    continue
                apart = unlike = np.float32(0)
                for axis in range(n_axes):
                    step = modes[row, col, axis] - modes[other_row, other_col, axis]
                    if axis < 2:
                        apart += step * step
                    else:
                        unlike += step * step
                if apart <= spatial_gap**2 and unlike <= range_gap**2:
                    first = find(forest, row * width + col)
                    second = find(forest, other_row * width + other_col)
                    if first != second:
                        link(forest, first, second)
    return number_sets(forest).reshape(height, width)


def join_alike(labels: np.ndarray, colours: np.ndarray, limit: float) -> np.ndarray:
    """Join touching regions whose mean colours are closer than `limit`.

    The bar rises in steps and the means follow, so that a ramp is no chain of joins.
    """
    pairs = region_adjacency(labels)[0]
    areas = np.bincount(labels.ravel())
    sums = region_means(colours, labels) * areas[:, np.newaxis]
    region_of = np.arange(len(areas), dtype=np.int32)
    for level in np.linspace(0, limit, _N_LEVELS + 1)[1:]:
        means = sums / areas[:, np.newaxis]
        alike = np.linalg.norm(means[pairs[:, 0]] - means[pairs[:, 1]], axis=1) < level
        if not alike.any():
            continue
        forest = new_forest(len(areas))
        absorb_small(forest, pairs[alike], len(areas))  # every set counts as small
        joined = number_sets(forest)
        region_of, areas = joined[region_of], np.bincount(joined, areas)
        sums = np.column_stack([np.bincount(joined, band) for band in sums.T])
        pairs = distinct_pairs(joined[pairs], len(areas))[0]
    return region_of.take(labels)
