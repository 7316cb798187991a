"""Principal components: by the Gram matrix, the covariance, or a Krylov space."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from . import _krylov as krylov
from ._byte_gram import as_bytes, centred_byte_gram
from ._eigen import falling_eigenpairs
from ._pixels import Rows

LARGEST_EXACT = 12_000
_ALWAYS_EXACT = 1500
_ALWAYS_FLOAT64 = 50_000  # values in a table so small that float32 saves no time
# The smallest kept eigenvalue, as a share of the largest, that each type resolves.
_FLOAT32_REACH = 1e-4
_FLOAT64_REACH = 1e-13
_CACHED_COLUMNS = 96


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
    return min(int(wanted), int((scatter > _FLOAT64_REACH * scatter[0]).sum()))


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
    while size > max(_ALWAYS_EXACT, (krylov.STEPS + 2) * krylov.block_size(count)):
        mean = rows.mean()
        spectrum = Spectrum(mean, *krylov.leading_components(rows, mean, count))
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
        values, vectors = falling_eigenpairs(matrix.T)
        rank = min(len(rows.pixels) - 1, len(values))
        values = values[:rank]
        count = count_for(wanted, values, diagonal.sum())
        # A count that falls short may have lost components to rounding.
        if count >= min(wanted, rank) and values[count - 1] > (
            _FLOAT32_REACH * values[0]
        ):
            break
    return diagonal, values, vectors[:, :rank], count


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
        return _sum(block.T @ block for _, block in rows.row_blocks(mean, dtype))

    _, scatter, vectors, count = _eigenpairs(covariance, rows, wanted)
    basis = np.ascontiguousarray(vectors[:, : 2 * count + 20].T)
    coordinates, energies = [], []
    for _, block in rows.row_blocks(mean, basis.dtype):
        coordinates.append(block @ basis.T)
        energies.append(np.vecdot(block, block))
    return Spectrum(
        mean,
        basis[:count].copy(),
        scatter[: len(basis)],
        np.concatenate(coordinates, dtype=np.float64),
        np.concatenate(energies, dtype=np.float64),
    )


def _sum(matrices: Iterator[np.ndarray]) -> np.ndarray:
    total = next(matrices)
    for matrix in matrices:
        total += matrix
    return total
