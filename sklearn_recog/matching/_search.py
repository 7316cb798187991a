"""Branch and bound on the partial Hausdorff distance.

Squared distances between pixels are whole numbers, so every comparison is exact.
"""

import math

import numpy as np

from ..distance import distance_transform
from ..metrics._hausdorff import partial_rank
from ._lanes import LANES, explained, measure, place, subdivide, surviving

MAX_DISTANCE = 250
MAX_CANDIDATES = 1_000_000
# Edges must be this many times as dense near the template as in the rest of its box.
DENSITY_RATIO = 3.0
# The box is this much wider than the template and the reverse distance.
BOX_MARGIN = 2
# Point-strip pairs in one kernel call, so that Ctrl-C and a tighter bound act soon.
_WORK_AT_ONCE = 20_000_000
_COARSEST_LEVEL = 5


class Scene:
    """An edge map, prepared for templates that reach `reach` pixels from their centre.

    ``levels[k]`` holds the least squared distance to an edge in the square of side
    ``2 ** k`` that starts at each pixel. Its rows are dealt into ``2 ** k`` piles, so
    that neighbouring cells are neighbours in memory.
    """

    def __init__(self, edges: np.ndarray, reach: float, max_distance: float) -> None:
        self.height, self.width = edges.shape
        top = min((max(edges.shape) // LANES >> 1).bit_length(), _COARSEST_LEVEL)
        pad = math.ceil(reach + max_distance) + BOX_MARGIN + 1
        filler = -(self.width + 2 * pad) % (1 << top)
        padded = np.pad(edges, ((pad, pad), (pad, pad + filler)))
        self.frame = (self.height, self.width, pad, padded.shape[1])
        self.edge_sums = np.zeros(np.add(padded.shape, 1), dtype=np.int32)
        np.cumsum(padded, axis=1, out=self.edge_sums[1:, 1:])
        np.cumsum(self.edge_sums, axis=0, out=self.edge_sums)

        # Saturating only lowers a distance, so it never prunes wrongly.
        dtype = np.uint8 if max_distance <= 10 else np.uint16
        self.ceiling = np.iinfo(dtype).max
        exact = distance_transform(~padded)
        np.rint(np.square(exact, out=exact), out=exact)
        squares = np.minimum(exact, self.ceiling, out=exact).astype(dtype)
        self.levels = []
        for level in range(top + 1):
            side = 1 << level
            piles = squares.reshape(len(squares), -1, side).transpose(0, 2, 1)
            self.levels.append(np.append(piles, np.zeros(LANES, dtype)))
            squares[:-side] = np.minimum(squares[:-side], squares[side:])
            squares[:, :-side] = np.minimum(squares[:, :-side], squares[:, side:])

    def coarsest_strips(self) -> np.ndarray:
        """The strips of the last level; they cover every translation."""
        side = 1 << (len(self.levels) - 1)
        corners = np.mgrid[: self.height : side, : self.width : side * LANES]
        return corners.reshape(2, -1).T.copy()


class Search:
    """One template in one scene: every factor in `factors`, its centre on any pixel.

    `points` are ``x + iy`` about the centre. The forward distance reads the first
    `max_points` of them, and the reverse one all.
    """

    def __init__(
        self,
        scene: Scene,
        points: np.ndarray,
        factors: np.ndarray,
        *,
        max_points: int,
        fraction: float,
        max_distance: float,
        reverse_fraction: float | str,
    ) -> None:
        self.scene, self.factors = scene, factors
        self.all_points, self.points = points, points[:max_points]
        self.radii = np.abs(self.points)
        self.radius = self.radii.max()
        self.rank = partial_rank(fraction, len(self.points))
        self.max_distance, self.reverse_fraction = max_distance, reverse_fraction

    def run(self, best_only: bool) -> np.ndarray:
        """Return rows of distance, mean distance, row, column and pose, best first."""
        self.best_only = best_only
        limit = math.floor(self.max_distance**2 + 1e-9)
        # A tight bound prunes far more, so the best match is sought under rising ones.
        rising = [0, *(4**k for k in range(8) if 4**k < limit / 2)] if best_only else []
        for bound in sorted({*rising, limit}):
            self.bound, self.n_tested, self.n_found = bound, 0, 0
            self.found = [np.empty((0, 5))]
            top = len(self.scene.levels) - 1
            self._visit(np.arange(len(self.factors)), top, self.scene.coarsest_strips())
            if self.n_found:
                break
        found = _ranked(np.concatenate(self.found))[: 1 if best_only else None]
        found[:, 0] = np.sqrt(found[:, 0])
        return found

    def _visit(self, poses: np.ndarray, level: int, strips: np.ndarray) -> None:
        """Search a set of scales and angles over the translations in `strips`."""
        if len(poses) > 1:
            factors = self.factors[poses]
            centre = factors.mean()
            spread = np.abs(factors - centre).max()
            if level < 2 or spread * self.radius > (1 << level) / 2:
                wide = np.ptp(factors.real) > np.ptp(factors.imag)
                order = poses[np.argsort(factors.real if wide else factors.imag)]
                self._visit(order[: len(order) // 2], level, strips)
                self._visit(order[len(order) // 2 :], level, strips)
                return
            # No pose of the set puts a point further than this from where the centre
            # does, rounding included; and a distance changes no faster than its point.
            reach = math.sqrt(self.bound) + self.radii * spread + 1.415
            limits = np.minimum(reach**2, self.scene.ceiling)
            masks = self._surviving(level, strips, place(self.points, centre), limits)
        elif level > 0:
            placed = place(self.points, self.factors[poses[0]])
            masks = self._surviving(level, strips, placed, self.bound)
        else:
            self._test_singly(poses[0], strips)
            return
        finer = subdivide(strips, masks, level, self.scene.height, self.scene.width)
        if len(finer):
            self._visit(poses, level - 1, finer)

    def _surviving(
        self,
        level: int,
        strips: np.ndarray,
        placed: np.ndarray,
        limits: np.ndarray | int,
    ) -> np.ndarray:
        squares = self.scene.levels[level]
        limits = np.full(len(placed), limits, dtype=squares.dtype)
        allowed = len(placed) - self.rank
        frame = self.scene.frame
        return surviving(squares, frame, level, strips, placed, limits, allowed)

    def _test_singly(self, pose: int, strips: np.ndarray) -> None:
        """Record the matches, in rings of distances with the same whole part."""
        self.n_tested += int(np.minimum(self.scene.width - strips[:, 1], LANES).sum())
        placed = place(self.points, self.factors[pose])
        masks = self._surviving(0, strips, placed, self.bound)
        rings = []
        for whole in range(math.isqrt(self.bound), -1, -1):
            strips, masks = _occupied(strips, masks)
            if len(strips) == 0:
                break
            closer = np.zeros_like(masks)
            if whole:
                closer = self._surviving(0, strips, placed, whole**2 - 1)
            rings.append((whole, *_occupied(strips, masks & ~closer)))
            masks = closer
        for whole, strips, masks in reversed(rings):
            if len(strips) and whole**2 <= self.bound:
                self._verify(pose, placed, whole, strips, masks)

    def _verify(
        self,
        pose: int,
        placed: np.ndarray,
        whole: int,
        strips: np.ndarray,
        masks: np.ndarray,
    ) -> None:
        squares, frame = self.scene.levels[0], self.scene.frame
        near, box, share = self._reverse_test(pose, whole)
        cap = self.max_distance + 1
        size = max(1, _WORK_AT_ONCE // (len(near) + LANES * len(placed)))
        for start in range(0, len(strips), size):
            some, kept = strips[start : start + size], masks[start : start + size]
            if share:
                sums = self.scene.edge_sums
                kept = explained(squares, frame, some, kept, near, sums, box, share)
            if kept.any():
                rank = self.rank
                found = measure(squares, frame, some, kept, placed, rank, whole, cap)
                self._record(np.column_stack([found, np.full(len(found), pose)]))

    def _reverse_test(self, pose: int, whole: int) -> tuple[np.ndarray, tuple, float]:
        """The pixels near the template, its box, and the share of edges to be near."""
        auto = self.reverse_fraction == "auto"
        radius = whole if auto else self.max_distance
        placed = place(self.all_points, self.factors[pose])
        margin = int(radius) + BOX_MARGIN
        rows, cols = placed.T
        top, left = rows.min() - margin, cols.min() - margin
        bottom, right = rows.max() + margin + 1, cols.max() + margin + 1
        free = np.ones((bottom - top, right - left), dtype=bool)
        free[rows - top, cols - left] = False
        covered = distance_transform(free) <= radius + 1e-9
        near = np.column_stack(np.divmod(np.flatnonzero(covered), right - left))
        near += (top, left)
        weight = DENSITY_RATIO * len(near)
        by_chance = weight / (weight + covered.size - len(near))
        share = by_chance if auto else float(self.reverse_fraction)
        return near, (top, left, bottom, right), share

    def _record(self, found: np.ndarray) -> None:
        if self.best_only:
            found = _ranked(found)[:1].copy()
            self.bound = min(self.bound, int(found[0, 0]))
        self.found.append(found)
        self.n_found += len(found)
        if self.n_found > MAX_CANDIDATES and not self.best_only:
            raise ValueError(
                f"Over {MAX_CANDIDATES:,} poses match. Lower max_distance, raise "
                "fraction or reverse_fraction, or set max_matches=1."
            )


def _occupied(strips: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kept = masks.nonzero()[0]
    return strips.take(kept, axis=0), masks[kept]


def _ranked(found: np.ndarray) -> np.ndarray:
    return found[np.lexsort(found.T[::-1])]
