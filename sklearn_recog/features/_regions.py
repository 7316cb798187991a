"""What region detectors and descriptors share: rows of (row, col, radius, ...)."""

from collections.abc import Iterable, Iterator

import numpy as np

from .._core import kernel, scaled_shape

REGION_COLUMNS = ["row", "col", "radius", "strength"]
LEVELS_PER_OCTAVE = 3
_MARGIN = 0.7  # radii between a centre and the edge


def reduction(shape: tuple[int, ...], max_pixels: int) -> float:
    """The factor, at most 1, that brings an image down to about `max_pixels`."""
    return min(1.0, (max_pixels / (shape[0] * shape[1])) ** 0.5)


def shrinking(image: np.ndarray, factors: Iterable[float]) -> Iterator[np.ndarray]:
    """Yield `image` at each of the falling `factors`, each from an octave above."""
    made = [(1.0, image)]
    for factor in factors:
        while len(made) > 1 and made[1][0] > 1.99 * factor:
            del made[0]
        level = resample(made[0][1], *scaled_shape(image.shape, factor))
        if factor < 0.75:
            made.append((factor, level))
        yield level


@kernel
def resample(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Equal to `resize`, which on a small level holds the GIL for most of its time."""
    firsts, counts, weights = _taps(image.shape[1], width)
    narrow = np.empty((len(image), width), np.float32)
    for y in range(len(image)):
        for x in range(width):
            total = 0.0
            for tap in range(counts[x]):
                total += image[y, np.uint64(firsts[x] + tap)] * weights[x, tap]
            narrow[y, x] = total
    firsts, counts, weights = _taps(len(image), height)
    result, totals = np.empty((height, width), np.float32), np.zeros(width)
    for y in range(height):
        for tap in range(counts[y]):
            line, weight = narrow[firsts[y] + tap], weights[y, tap]
            for x in range(width):
                totals[x] += line[x] * weight
        for x in range(width):
            result[y, x], totals[x] = totals[x], 0.0
    return result


@kernel
def _taps(length: int, new_length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each new pixel: its first old pixel, their number and triangular weights."""
    step = length / new_length
    reach = max(step, 1.0)
    firsts, counts = np.empty(new_length, np.intp), np.empty(new_length, np.intp)
    weights = np.empty((new_length, 2 * int(reach) + 3))
    for index in range(new_length):
        centre, total = (index + 0.5) * step, 0.0
        first = firsts[index] = max(int(centre - reach + 0.5), 0)
        counts[index] = min(int(centre + reach + 0.5), length) - first
        for tap in range(counts[index]):
            weights[index, tap] = max(
                1 - abs((tap + first - centre + 0.5) * (1 / reach)), 0.0
            )
            total += weights[index, tap]
        for tap in range(counts[index]):
            weights[index, tap] /= total
    return firsts, counts, weights


def strongest(regions: np.ndarray, count: int | None = None) -> np.ndarray:
    """The `count` regions of highest strength, in falling order, as float32."""
    order = np.argsort(-regions[:, 3], kind="stable")[:count]
    return regions[order].astype(np.float32)


def well_inside(regions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Drop the regions that are largely outside, which would describe the frame."""
    centres = regions[:, :2] + 0.5
    room = np.minimum(centres, shape[:2] - centres).min(axis=1)
    return regions[room >= _MARGIN * regions[:, 2]]
