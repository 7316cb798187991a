"""The leading principal components of a large table, by block Lanczos."""

import numpy as np
from scipy import linalg

from ._eigen import falling_eigenpairs
from ._pixels import Rows

STEPS = 6
# The data is never squared in float32, so small components do emerge; but below this
# share of the largest eigenvalue they are noisy, and get a last step in float64.
_FLOAT32_REACH = 1e-6
_FLOAT32_NOISE = 1e-15
# The relative growth of the eigenvalues that ends the steps, without and with it.
_TOLERANCE = 1e-5
_TOLERANCE_BEFORE_REFINING = 1e-2


def block_size(count: int) -> int:
    """The number of vectors that are improved together to find `count`."""
    return count + max(12, count // 8)


def leading_components(
    rows: Rows, mean: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The best `block_size` components in the span of B, BS, BS^2, ... for scatter S.

    Returns them, their scatter, the rows' coordinates, and the rows' energies.
    """
    size = block_size(count)
    # Any start that is blind to no direction serves, so the seed is fixed.
    block = np.random.default_rng(0).standard_normal((size, len(mean)), np.float32)
    basis = np.empty((STEPS * size, len(mean)), np.float32)
    shadows = np.empty((len(basis), len(rows.pixels)))  # the rows along the basis
    reduced = np.zeros((len(basis), len(basis)))
    energies, previous = np.empty(len(rows.pixels)), np.zeros(count)
    for step in range(STEPS):
        old, end = step * size, (step + 1) * size
        basis[old:end] = vectors = _orthonormal(block, basis[:old])
        block = np.zeros_like(block)
        for span, centred in rows.row_blocks(mean, np.float32):
            shadows[old:end, span] = shadow = vectors @ centred.T
            if step == 0:
                energies[span] = np.vecdot(centred, centred)
            if step < STEPS - 1:
                block += shadow @ centred
        reduced[old:end, :end] = shadows[old:end] @ shadows[:end].T
        scatter, turn = _largest_eigenpairs(reduced[:end, :end], size)
        is_noisy = scatter[count - 1] < _FLOAT32_REACH * scatter[0]
        slack = previous * (_TOLERANCE_BEFORE_REFINING if is_noisy else _TOLERANCE)
        if (scatter[:count] - previous <= slack + _FLOAT32_NOISE * scatter[0]).all():
            break
        previous = scatter[:count]
    shadows = turn.T @ shadows[:end]
    if is_noisy:
        return *_refined(rows, mean, shadows), energies
    return turn.T.astype(np.float32) @ basis[:end], scatter, shadows.T, energies


def _refined(
    rows: Rows, mean: np.ndarray, shadows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One step of subspace iteration in float64."""
    block = np.zeros((len(shadows), len(mean)))
    for span, centred in rows.row_blocks(mean, np.float64):
        block += shadows[:, span] @ centred
    basis = linalg.qr(block.T, mode="economic")[0].T
    for span, centred in rows.row_blocks(mean, np.float64):
        shadows[:, span] = basis @ centred.T
    scatter, turn = _largest_eigenpairs(shadows @ shadows.T, len(basis))
    return turn.T @ basis, scatter, shadows.T @ turn


def _largest_eigenpairs(lower: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = falling_eigenpairs(lower)
    return values[:count], vectors[:, :count]


def _orthonormal(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    # Twice, because the first pass leaves rounding errors along the basis.
    for _ in range(2):
        block = block - (block @ basis.T) @ basis
        block = linalg.qr(block.T, mode="economic", check_finite=False)[0].T
    return block
