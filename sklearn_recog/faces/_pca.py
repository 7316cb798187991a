"""Principal components: by the Gram matrix, the covariance, or a Krylov space."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from ._byte_gram import as_bytes, centred_byte_gram
from ._pixels import Rows

LARGEST_EXACT = 12_000
_ALWAYS_EXACT = 1500
_ALWAYS_FLOAT64 = 50_000  # values in a table so small that float32 saves no time
# The smallest kept eigenvalue, as a share of the largest, that float32 resolves. The
# Krylov solver never squares the data in float32, and so reaches further.
_FLOAT32_REACH = 1e-4
_FLOAT32_KRYLOV_REACH = 1e-6
_FLOAT64_REACH = 1e-13
_CACHED_COLUMNS = 96
_KRYLOV_STEPS = 6
_KRYLOV_TOLERANCE = 1e-5


class Spectrum(NamedTuple):
    """The leading principal components of some rows, in units of 0-255.

    `scatter` (the sum of squares along each component) and `coordinates` go on past
    the kept `components`. `energies` are the squared distances from the mean.
    """

    mean: np.ndarray
    components: np.ndarray
    scatter: np.ndarray
    coordinates: np.ndarray
    energies: np.ndarray

    def keeping(self, wanted: float) -> "Spectrum":
        """Keep fewer components: a count, or a share of the variance."""
        count = count_for(wanted, self.scatter, self.energies.sum())
        return self._replace(components=self.components[:count].copy())

    @property
    def is_complete(self) -> bool:
        """Whether `coordinates` holds all that tells the rows apart."""
        return len(self.scatter) >= min(len(self.energies) - 1, len(self.mean))


def count_for(wanted: float, scatter: np.ndarray, total: float) -> int:
    """The number of components for a count or a share of variance, up to the rank."""
    if wanted < 1:
        wanted = int(np.searchsorted(np.cumsum(scatter), wanted * total, "right")) + 1
    return int(min(wanted, np.count_nonzero(scatter > _FLOAT64_REACH * scatter[0])))


def decompose(rows: Rows, wanted: float) -> Spectrum:
    """Find `wanted` components, or as many as hold that share of the variance."""
    n_rows, n_columns = rows.pixels.shape
    if all(np.array_equal(row, rows.pixels[0]) for row in rows.pixels[1:]):
        raise ValueError(
            "A face space needs at least two different images; these are all the "
            f"same (n_samples={n_rows})."
        )
    size = min(n_rows, n_columns)
    count = int(wanted) if wanted >= 1 else 100
    while size > max(_ALWAYS_EXACT, (_KRYLOV_STEPS + 2) * _block_size(count)):
        spectrum = _by_krylov(rows, count)
        if wanted >= 1 or spectrum.scatter[:count].sum() > (
            wanted * spectrum.energies.sum()
        ):
            return _with_fixed_signs(spectrum.keeping(wanted))
        count *= 2
    if size > LARGEST_EXACT:
        raise ValueError(
            f"So many components of {n_rows:,} images of {n_columns:,} pixels need a "
            f"full decomposition, whose limit is {LARGEST_EXACT:,} images or pixels. "
            "Lower n_components or face_shape."
        )
    if n_rows > n_columns:
        return _with_fixed_signs(_by_covariance(rows, wanted))
    pixels = as_bytes(rows) if rows.pixels.size > _ALWAYS_FLOAT64 else None
    return _by_gram(rows, wanted) if pixels is None else _by_byte_gram(pixels, wanted)


def _with_fixed_signs(spectrum: Spectrum) -> Spectrum:
    """Turn each component towards the row that lies furthest along it."""
    kept = spectrum.coordinates[:, : len(spectrum.components)]
    signs = dominant_signs(kept)
    kept *= signs
    spectrum.components[signs < 0] *= -1
    return spectrum


def dominant_signs(coordinates: np.ndarray) -> np.ndarray:
    """The sign of each column's first entry of (all but) the largest magnitude."""
    sizes = np.abs(coordinates)
    first = (sizes >= 0.999 * sizes.max(axis=0)).argmax(axis=0)
    return np.where(coordinates[first, np.arange(len(first))] < 0, -1.0, 1.0)


def _eigenpairs(
    matrix_in: Callable[[Any], np.ndarray], rows: Rows, wanted: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Solve in float32 if the kept spectrum allows, else in float64.

    Returns the matrix's diagonal, its falling eigenvalues, its vectors, and how many
    of them to keep.
    """
    small = rows.pixels.size <= _ALWAYS_FLOAT64
    for dtype in [np.float64] if small else [np.float32, np.float64]:
        matrix = matrix_in(dtype)
        diagonal = matrix.diagonal().astype(np.float64)
        values, vectors = linalg.eigh(
            matrix.T, driver="evd", overwrite_a=True, check_finite=False
        )
        rank = min(len(rows.pixels) - 1, len(values))
        values = values[::-1][:rank].astype(np.float64).clip(0)
        count = count_for(wanted, values, diagonal.sum())
        # A count that falls short may have lost components to rounding.
        if count >= min(wanted, rank) and values[count - 1] > (
            _FLOAT32_REACH * values[0]
        ):
            break
    return diagonal, values, vectors[:, ::-1][:, :rank], count


def _by_gram(rows: Rows, wanted: float) -> Spectrum:
    mean = rows.mean()

    def gram(dtype: Any) -> np.ndarray:
        return _sum(block @ block.T for _, block in rows.column_blocks(mean, dtype))

    energies, scatter, vectors, count = _eigenpairs(gram, rows, wanted)
    coordinates, weights = _from_gram_vectors(scatter, vectors, count)
    components = np.empty((count, len(mean)), weights.dtype)
    for columns, block in rows.column_blocks(mean, weights.dtype):
        np.matmul(weights, block, out=components[:, columns])
    return Spectrum(mean, components, scatter, coordinates, energies)


def _by_byte_gram(pixels: np.ndarray, wanted: float) -> Spectrum:
    gram = centred_byte_gram(pixels)
    energies, scatter, vectors, count = _eigenpairs(gram.astype, Rows(pixels), wanted)
    coordinates, weights = _from_gram_vectors(scatter, vectors, count)
    # Weights that sum to 0 need no centred pixels, and a row of ones sums them.
    weights -= weights.mean(axis=1, keepdims=True)
    weights = np.vstack([weights, np.ones_like(weights[0])])
    sums = np.empty((count + 1, pixels.shape[1]), weights.dtype)
    for start in range(0, pixels.shape[1], _CACHED_COLUMNS):
        columns = slice(start, start + _CACHED_COLUMNS)
        block = pixels[:, columns].astype(weights.dtype)
        np.matmul(weights, block, out=sums[:, columns])
    mean = sums[-1].astype(np.float64) / len(pixels)
    return Spectrum(mean, sums[:-1], scatter, coordinates, energies)


def _from_gram_vectors(
    scatter: np.ndarray, vectors: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' coordinates, and the weights of the rows in each kept component."""
    lengths = np.sqrt(scatter)
    vectors[:, :count] *= dominant_signs(vectors[:, :count])
    weights = (vectors[:, :count] / lengths[:count]).T.astype(vectors.dtype)
    return vectors * lengths, weights


def _by_covariance(rows: Rows, wanted: float) -> Spectrum:
    mean = rows.mean()

    def covariance(dtype: Any) -> np.ndarray:
        return _sum(block.T @ block for block in rows.row_blocks(mean, dtype))

    _, scatter, vectors, count = _eigenpairs(covariance, rows, wanted)
    basis = np.ascontiguousarray(vectors[:, : 2 * count + 20].T)
    coordinates, energies = [], []
    for block in rows.row_blocks(mean, basis.dtype):
        coordinates.append(block @ basis.T)
        energies.append(np.vecdot(block, block))
    return Spectrum(
        mean,
        basis[:count].copy(),
        scatter[: len(basis)],
        np.concatenate(coordinates, dtype=np.float64),
        np.concatenate(energies, dtype=np.float64),
    )


def _sum(matrices: Any) -> np.ndarray:
    total = next(matrices)
    for matrix in matrices:
        total += matrix
    return total


def _block_size(count: int) -> int:
    return count + max(12, count // 8)


def _by_krylov(rows: Rows, count: int) -> Spectrum:
    mean = rows.mean()
    # Any start that is blind to no direction serves, so the seed is fixed.
    shape = (_block_size(count), len(mean))
    start = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    spectrum = _block_lanczos(rows, mean, start, count)
    if _is_beyond_float32(spectrum.scatter, count):
        start = spectrum.components.astype(np.float64)
        spectrum = _block_lanczos(rows, mean, start, count)
    return spectrum


def _is_beyond_float32(scatter: np.ndarray, count: int) -> bool:
    return bool(scatter[count - 1] < _FLOAT32_KRYLOV_REACH * scatter[0])


def _block_lanczos(
    rows: Rows, mean: np.ndarray, block: np.ndarray, count: int
) -> Spectrum:
    """The best components within the span of B, BS, BS^2, ... for the scatter S.

    Works in the type of `block`, and stops early where float32 will not do.
    """
    size, dtype = len(block), block.dtype
    basis = np.empty((_KRYLOV_STEPS * size, len(mean)), dtype)
    shadows = np.empty((len(basis), len(rows.pixels)))  # the rows along the basis
    reduced = np.zeros((len(basis), len(basis)))
    previous = np.zeros(count)
    for step in range(_KRYLOV_STEPS):
        old, end = step * size, (step + 1) * size
        basis[old:end] = _orthonormal(block, basis[:old])
        block, energies = _multiply(
            rows, mean, basis[old:end], shadows[old:end], end < len(basis)
        )
        reduced[old:end, :end] = shadows[old:end] @ shadows[:end].T
        scatter, turn = linalg.eigh(reduced[:end, :end], driver="evd")
        scatter, turn = scatter[::-1][:size].clip(0), turn[:, ::-1][:, :size]
        slack = _KRYLOV_TOLERANCE * previous + _FLOAT64_REACH * scatter[0] / 100
        if (scatter[:count] - previous <= slack).all() or (
            step > 0 and dtype == np.float32 and _is_beyond_float32(scatter, count)
        ):
            break
        previous = scatter[:count]
    components = turn.T.astype(dtype) @ basis[:end]
    return Spectrum(mean, components, scatter, shadows[:end].T @ turn, energies)


def _orthonormal(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    # Twice, because the first pass leaves rounding errors along the basis.
    for _ in range(2):
        block = block - (block @ basis.T) @ basis
        block = linalg.qr(block.T, mode="economic", check_finite=False)[0].T
    return block


def _multiply(
    rows: Rows, mean: np.ndarray, vectors: np.ndarray, shadows: np.ndarray, onward: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `shadows`; return `vectors` times the scatter if `onward`, and energies."""
    product, energies, start = np.zeros_like(vectors), np.empty(len(rows.pixels)), 0
    for block in rows.row_blocks(mean, vectors.dtype):
        span = slice(start, start + len(block))
        shadows[:, span] = shadow = vectors @ block.T
        energies[span] = np.vecdot(block, block)
        if onward:
            product += shadow @ block
        start = span.stop
    return product, energies
