"""A few eigenpairs of a small symmetric matrix, on one thread.

LAPACK's reduction wakes the BLAS threads even for tiny matrices, and their spinning
makes a batch slower with two jobs than with one.
"""

import numpy as np
from scipy.linalg import eigh_tridiagonal

from .._core import kernel


def lowest_of_dense(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` lowest eigenvalues and vectors ``(n, count)``; spoils `matrix`."""
    diagonal, beside = _tridiagonalize(matrix)
    values, vectors = eigh_tridiagonal(
        diagonal, beside, select="i", select_range=(0, count - 1), check_finite=False
    )
    rows = np.ascontiguousarray(vectors.T)
    _reflect_back(matrix, rows)
    return values, rows.T


@kernel(fastmath=True)
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def _tridiagonalize(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Householder's reduction; each row keeps its mirror's normal past the diagonal."""
    size = len(matrix)
    diagonal, beside, image = np.empty(size), np.empty(size - 1), np.empty(size)
    for step in range(size - 1):
        rest = step + 1
        normal = matrix[step, rest:]
        diagonal[step] = matrix[step, step]
        beside[step] = -np.copysign(np.sqrt(_dot(normal, normal)), normal[0])
        normal[0] -= beside[step]
        length = np.sqrt(_dot(normal, normal))
        for i in range(len(normal)):
            normal[i] = normal[i] / length if length > 1e-100 else 0.0
        for i in range(len(normal)):
            image[i] = _dot(matrix[rest + i, rest:], normal)
        along = _dot(normal, image[: len(normal)])
        for i in range(len(normal)):
            image[i] = 2 * (image[i] - along * normal[i])
        for i in range(len(normal)):
            row = matrix[rest + i, rest:]
            for j in range(len(normal)):
                row[j] -= normal[i] * image[j] + image[i] * normal[j]
    diagonal[-1] = matrix[-1, -1]
    return diagonal, beside


@kernel
def _reflect_back(matrix: np.ndarray, vectors: np.ndarray) -> None:
    for index in range(len(vectors)):
        for step in range(len(matrix) - 2, -1, -1):
            normal, tail = matrix[step, step + 1 :], vectors[index, step + 1 :]
            along = 2 * _dot(normal, tail)
            for i in range(len(tail)):
                tail[i] -= along * normal[i]
