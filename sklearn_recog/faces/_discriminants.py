"""Fisher's discriminants, regularized by shrinkage and by smoothness."""

import math

import numpy as np
from scipy import linalg

from ._pca import decompose, dominant_signs
from ._pixels import Rows, Shape

_MOST_DIMENSIONS = 500
_WEAKEST_GAIN = 0.01


def fisherfaces(
    rows: Rows,
    mean: np.ndarray,
    codes: np.ndarray,
    shape: Shape | None,
    *,
    shrinkage: float,
    smoothing: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the discriminants as rows of pixels, best first, and `rows` along them.

    They are learned on blurred images, and then take the blur into themselves.
    """
    n_classes = len(np.unique(codes))
    # Without shrinkage, only this many dimensions have any scatter within classes.
    wanted = _MOST_DIMENSIONS if shrinkage else max(len(codes) - n_classes, 1)
    if shape is None or not smoothing:
        return _discriminants(rows, codes, wanted, shrinkage)
    sigma = smoothing * math.sqrt(len(mean))
    down, across = (_blurring_cosines(side, sigma) for side in shape)
    blurred = np.concatenate(
        [
            (down @ (block.reshape(-1, *shape) @ across.T)).reshape(len(block), -1)
            for _, block in rows.row_blocks(mean, np.float32)
        ]
    )
    directions, coefficients = _discriminants(Rows(blurred), codes, wanted, shrinkage)
    directions = directions.reshape(-1, len(down), len(across))
    return (down.T @ directions @ across).reshape(len(directions), -1), coefficients


def _blurring_cosines(length: int, sigma: float) -> np.ndarray:
    """The rows of the cosine transform that survive a Gaussian blur, times its gain."""
    frequencies = np.pi * np.arange(length) / length
    gains = np.exp(-0.5 * (frequencies * sigma) ** 2) * math.sqrt(2 / length)
    kept = gains >= _WEAKEST_GAIN * gains[0]
    gains[0] /= math.sqrt(2)
    cosines = np.cos(np.outer(frequencies[kept], np.arange(length) + 0.5))
    return (gains[kept, np.newaxis] * cosines).astype(np.float32)


def _discriminants(
    rows: Rows, codes: np.ndarray, n_dimensions: int, shrinkage: float
) -> tuple[np.ndarray, np.ndarray]:
    spectrum = decompose(rows, min(n_dimensions, _MOST_DIMENSIONS))
    size = len(spectrum.components)
    points = spectrum.coordinates[:, :size]
    _, codes, counts = np.unique(codes, return_inverse=True, return_counts=True)
    centres = np.zeros((len(counts), size))
    np.add.at(centres, codes, points)
    centres /= counts[:, np.newaxis]
    deviations = points - centres[codes]
    within = deviations.T @ deviations
    between = (centres.T * counts) @ centres
    # The second term keeps it invertible, also with one image a person.
    ridge = shrinkage * np.trace(within) / size + 1e-10 * spectrum.scatter[0]
    within = (1 - shrinkage) * within + ridge * np.eye(size)
    turn = linalg.eigh(between, within)[1][:, ::-1][:, : max(len(counts) - 1, 1)]
    # One common factor keeps the whitening, and restores the pixels' units.
    turn = turn * dominant_signs(points @ turn) / np.sqrt(np.mean(turn**2) * size)
    dtype = spectrum.components.dtype
    return turn.T.astype(dtype) @ spectrum.components, points @ turn


def likely_shape(rows: Rows) -> Shape | None:
    """The shape of the images in a table, if the pixels show it plainly.

    Pixels one image row apart are neighbours, and differ less than those a step
    further or nearer.
    """
    n_rows, n_pixels = rows.pixels.shape
    sample = rows.pixels[:: n_rows // 16 + 1].astype(np.float64)

    def roughness(lag: int) -> float:
        return float(np.abs(sample[:, lag:] - sample[:, :-lag]).mean())

    side = math.isqrt(n_pixels)
    widths = [w for w in range(max(side // 2, 6), 2 * side + 1) if n_pixels % w == 0]
    if side < 8 or not widths:
        return None
    width = min(widths, key=roughness)
    beside = min(roughness(width - 1), roughness(width + 1))
    if roughness(width) < min(0.97 * beside, 0.8 * roughness(width + width // 2)):
        return n_pixels // width, width
    return None
