"""What region detectors and descriptors share: rows of (row, col, radius, ...)."""

from collections.abc import Iterable, Iterator

import numpy as np

from .._core import resize, scaled_shape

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
        level = resize(made[0][1], scaled_shape(image.shape, factor))
        if factor < 0.75:
            made.append((factor, level))
        yield level


def strongest(regions: np.ndarray, count: int | None = None) -> np.ndarray:
    """The `count` regions of highest strength, in falling order, as float32."""
    order = np.argsort(-regions[:, 3], kind="stable")[:count]
    return regions[order].astype(np.float32)


def well_inside(regions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Drop the regions that are largely outside, which would describe the frame."""
    centres = regions[:, :2] + 0.5
    room = np.minimum(centres, shape[:2] - centres).min(axis=1)
    return regions[room >= _MARGIN * regions[:, 2]]
