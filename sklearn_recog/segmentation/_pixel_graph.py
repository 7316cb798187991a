"""Weighted graphs on an image's pixels: the grid, and nearest neighbours."""

from typing import NamedTuple

import numpy as np

from .._core import kernel

_NEIGHBOURS_AT_ONCE = 50_000


class PixelGraph(NamedTuple):
    """Edge ``e`` leads from pixel ``e >> shift`` to ``steps[e & mask]`` pixels on.

    Every pixel so has ``2 ** shift`` slots, of which unused ones weigh infinity.
    On a grid all pixels share their steps, and no ends need storing.
    """

    weights: np.ndarray
    steps: np.ndarray
    shift: int
    mask: int


def grid_graph(planes: np.ndarray, connectivity: int) -> PixelGraph:
    """Join the pixels of ``(C, H, W)`` planes to their 4 or 8 neighbours."""
    _, height, width = planes.shape
    n_slots = connectivity // 2
    moves = np.array([(0, 1), (1, 0), (1, 1), (1, -1)][:n_slots])
    weights = np.empty((height, width * n_slots), dtype=np.float32)
    _weigh_grid(planes, moves, weights)
    steps = (moves @ (width, 1)).astype(np.int32)
    return PixelGraph(weights.ravel(), steps, n_slots // 2, n_slots - 1)


@kernel
def _weigh_grid(planes: np.ndarray, moves: np.ndarray, weights: np.ndarray) -> None:
    n_bands, height, width = planes.shape
    n_slots = len(moves)
    lengths = np.empty((n_slots, width), dtype=np.float32)
    for row in range(height):
        for slot in range(n_slots):
            down, right = moves[slot, 0], moves[slot, 1]
            start, stop = max(-right, 0), width - max(right, 0)
            if row + down == height:
                lengths[slot] = np.inf
                continue
            lengths[slot, 0] = lengths[slot, width - 1] = np.inf
            line = lengths[slot, start:stop]
            line[:] = 0
            for band in range(n_bands):
                here = planes[band, row, start:]
                there = planes[band, row + down, start + right :]
                for col in range(len(line)):
                    line[col] += (here[col] - there[col]) * (here[col] - there[col])
            for col in range(len(line)):
                line[col] = np.sqrt(line[col])
        for slot in range(n_slots):
            for col in range(width):
                weights[row, np.uint64(col * n_slots + slot)] = lengths[slot, col]
