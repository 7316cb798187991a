"""Thin borders of label maps, and their one-to-one matching."""

import numpy as np

from .._core import kernel

_MAX_PAIRS = 200_000_000
# A pixel's neighbours, counter-clockwise from the east.
_RING = np.array([(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)])


def _deletable() -> np.ndarray:
    """Guo and Hall's two thinning rules, for each of the 256 neighbourhoods."""
    bits = (np.arange(256) >> np.arange(8)[:, np.newaxis] & 1).astype(bool)
    sides, corners = bits[0::2], bits[1::2]
    next_sides = np.roll(sides, -1, axis=0)
    crossings = (~sides & (corners | next_sides)).sum(axis=0)
    thickness = np.minimum((sides | corners).sum(0), (corners | next_sides).sum(0))
    simple = (crossings == 1) & (thickness >= 2) & (thickness <= 3)
    return np.array(
        [
            simple & ~((bits[k + 1] | bits[k + 2] | ~bits[k - 1]) & bits[k])
            for k in (0, 4)
        ]
    )


_DELETABLE = _deletable()


def boundary_pixels(labels: np.ndarray) -> np.ndarray:
    """Return the ``(n, 2)`` pixels of the thinned borders, in raster order.

    Before thinning, a pixel is on a border if the 2x2 block that it starts is mixed.
    """
    height, width = labels.shape
    framed = np.zeros((height + 2, width + 2), dtype=bool)
    across, down = labels[:, 1:] != labels[:, :-1], labels[1:] != labels[:-1]
    framed[1:-1, 1:-2] = across
    framed[1:-2, 1:-2] |= across[1:]
    framed[1:-2, 1:-1] |= down
    flat = framed.ravel()
    places = _thin(flat, np.flatnonzero(flat), _RING @ (width + 2, 1), _DELETABLE)
    return np.column_stack(np.divmod(places, width + 2)) - 1


@kernel
def _thin(
    mask: np.ndarray, places: np.ndarray, steps: np.ndarray, deletable: np.ndarray
) -> np.ndarray:
    doomed = np.empty(len(places), dtype=np.bool_)
    count, before = len(places), -1
    while count != before:
        before = count
        for rule in range(2):
            for index in range(count):
                code = 0
                for bit in range(8):
                    code |= mask[places[index] + steps[bit]] << bit
                doomed[index] = deletable[rule, code]
            kept = 0
            for index in range(count):
                mask[places[index]] = not doomed[index]
                places[kept] = places[index]
                kept += not doomed[index]
            count = kept
    return places[:count]


def match_pixels(
    border: np.ndarray, others: list[np.ndarray], shape: tuple[int, ...], radius: float
) -> np.ndarray:
    """Mark the pixels of `border` in a largest matching with each of `others`.

    Pairs within `radius` are taken nearest first; augmenting paths then add pairs
    without leaving a matched pixel alone. Returns ``(len(others), len(border))``.
    """
    # before[p] pixels of the border precede the flat position p.
    before = np.zeros(shape[0] * shape[1] + 1, dtype=np.int32)
    before[border @ (shape[1], 1) + 1] = 1
    np.cumsum(before, out=before)
    rises = np.arange(-int(radius), int(radius) + 1)
    reach = np.sqrt(radius**2 - rises**2).astype(np.int64)
    matched = np.zeros((len(others), len(border)), dtype=bool)
    for row, points in zip(matched, others, strict=True):
        starts, partners, squares = _near_pairs(points, border, before, shape[1], reach)
        row[:] = _largest_matching(starts, partners, squares, len(border)) >= 0
    return matched


@kernel
def _near_pairs(
    points: np.ndarray,
    border: np.ndarray,
    before: np.ndarray,
    width: int,
    reach: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List, point after point, the border pixels in reach and the squared distances."""
    height, radius = (len(before) - 1) // width, len(reach) // 2
    starts = np.zeros(len(points) + 1, dtype=np.int64)
    partners, squares = np.empty(0, np.int32), np.empty(0, np.int32)
    for is_filling in (False, True):
        count = 0
        for point in range(len(points)):
            row, col = points[point, 0], points[point, 1]
            for line in range(max(row - radius, 0), min(row + radius + 1, height)):
                half = reach[line - row + radius]
                first = before[line * width + max(col - half, 0)]
                end = before[line * width + min(col + half + 1, width)]
                for pixel in range(first, end if is_filling else first):
                    pair = count + pixel - first
                    partners[pair] = pixel
                    squares[pair] = (line - row) ** 2 + (border[pixel, 1] - col) ** 2
                count += end - first
            starts[point + 1] = count
        if count > _MAX_PAIRS:
            raise ValueError(
                "Over 200 million pairs of border pixels lie within the tolerance; "
                "lower it, or reduce the maps."
            )
        if not is_filling:
            partners, squares = np.empty(count, np.int32), np.empty(count, np.int32)
    return starts, partners, squares


@kernel
def _largest_matching(
    starts: np.ndarray, partners: np.ndarray, squares: np.ndarray, n_pixels: int
) -> np.ndarray:
    """Return each border pixel's point, or -1."""
    n_points = len(starts) - 1
    point_of = np.full(n_pixels, -1, dtype=np.int32)
    pixel_of = np.full(n_points, -1, dtype=np.int32)
    _pair_nearest_first(starts, partners, squares, point_of, pixel_of)
    # A search that fails keeps its stamps: nothing that it saw can ever lead out.
    reached_from = np.full(n_pixels, -1, dtype=np.int32)
    queue = np.empty(n_points, dtype=np.int32)
    for root in range(n_points):
        if pixel_of[root] >= 0:
            continue
        queue[0], first, end, found = root, 0, 1, -1
        while first < end and found < 0:
            point, nearest = queue[first], 1 << 30
            first += 1
            for pair in range(starts[point], starts[point + 1]):
                pixel = partners[pair]
                if point_of[pixel] < 0:
                    if squares[pair] < nearest:
                        found, nearest = pixel, squares[pair]
                elif reached_from[pixel] < 0:
                    reached_from[pixel], queue[end] = point, point_of[pixel]
                    end += 1
        if found < 0:
            continue
        point = queue[first - 1]
        while found >= 0:
            point_of[found] = point
            found, pixel_of[point] = pixel_of[point], found
            point = reached_from[found]
        for index in range(end):
            reached_from[pixel_of[queue[index]]] = -1
    return point_of


@kernel
def _pair_nearest_first(
    starts: np.ndarray,
    partners: np.ndarray,
    squares: np.ndarray,
    point_of: np.ndarray,
    pixel_of: np.ndarray,
) -> None:
    farthest = 0
    for square in squares:
        farthest = max(farthest, square)
    slots = np.zeros(farthest + 2, dtype=np.int64)
    for square in squares:
        slots[square + 1] += 1
    for square in range(farthest):
        slots[square + 1] += slots[square]
    ordered = np.empty((len(partners), 2), dtype=np.int32)
    for point in range(len(pixel_of)):
        for pair in range(starts[point], starts[point + 1]):
            slot = slots[squares[pair]]
            ordered[slot, 0], ordered[slot, 1] = point, partners[pair]
            slots[squares[pair]] += 1
    for slot in range(len(ordered)):
        point, pixel = ordered[slot, 0], ordered[slot, 1]
        if pixel_of[point] < 0 and point_of[pixel] < 0:
            pixel_of[point], point_of[pixel] = pixel, point
