"""An image's edges, laid out for the kernels of the Hausdorff search."""

import math

import numpy as np

from ..distance import distance_transform
from ._tiles import BOX_MARGIN, TILE_COLS, TILE_ROWS

# With the slack of the coarsest cells, its square still fits in 16 bits.
MAX_DISTANCE = 200
_FEWEST_LEVELS, _MOST_LEVELS = 3, 5


class Scene:
    """An edge map, padded for templates that reach `reach` pixels from their centre.

    Cells at level `top` hold several scales and angles, which move a point by at most
    `slack` pixels; finer cells hold translations alone.
    """

    def __init__(self, edges: np.ndarray, reach: float, max_distance: float) -> None:
        self.height, self.width = edges.shape
        fitting = (max(edges.shape) // (2 * TILE_COLS)).bit_length()
        self.top = min(max(fitting, _FEWEST_LEVELS), _MOST_LEVELS)
        self.slack = 1 << self.top
        pad = math.ceil(reach + max(max_distance + BOX_MARGIN, self.slack)) + 2
        filler = -(self.width + 2 * pad) % TILE_COLS
        padded = np.pad(edges, ((pad, pad), (pad, pad + filler)))
        self.frame = (self.height, self.width, pad, padded.shape[1])

        self.edge_bits = _pack(padded, 1)
        self.edge_sums = np.zeros(np.add(padded.shape, 1), dtype=np.int32)
        np.cumsum(padded, axis=1, out=self.edge_sums[1:, 1:])
        np.cumsum(self.edge_sums, axis=0, out=self.edge_sums)
        exact = distance_transform(~padded)
        np.rint(np.square(exact, out=exact), out=exact)
        self.squares = np.minimum(exact, 2**16 - 1, out=exact).astype(np.uint16)

        side = 1 << self.top
        starts = np.mgrid[
            : self.height : side * TILE_ROWS, : self.width : side * TILE_COLS
        ]
        self.top_tiles = starts.reshape(2, -1).T.copy()

    def miss_maps(self, bound: int) -> list[np.ndarray]:
        """For each level, where a point is beyond `bound` throughout a cell.

        `bound` is a squared distance to the nearest edge.
        """
        maps, misses = [], self.squares > bound
        for level in range(self.top):
            maps.append(_pack(misses, 1 << level))
            _widen(misses, 1 << level)
        # A distance changes no faster than its point moves.
        misses = self.squares > int((math.sqrt(bound) + self.slack) ** 2)
        for level in range(self.top):
            _widen(misses, 1 << level)
        return [*maps, _pack(misses, 1 << self.top)]


def _widen(misses: np.ndarray, side: int) -> None:
    """Turn "true over the square of this side" into that for twice the side."""
    misses[:-side] &= misses[side:]
    misses[:, :-side] &= misses[:, side:]


def _pack(mask: np.ndarray, side: int) -> np.ndarray:
    """Make a tile of cells `side` apart 64 adjacent bytes, wherever it starts.

    Each byte gets the eight cells from its pixel down, and each row is dealt into
    `side` piles.
    """
    bits = mask.astype(np.uint8)
    for shift in (1, 2, 4):
        bits[: -shift * side] |= bits[shift * side :] * np.uint8(1 << shift)
    bits[0] = 0  # padding that no point reaches; spare offsets read it
    piles = bits.reshape(len(bits), -1, side).transpose(0, 2, 1)
    return np.append(piles, np.zeros(TILE_COLS, np.uint8))
