"""The lower envelope of parabolas, on which every quadratic transform rests.

These kernels check nothing: costs are finite or ``+inf``, weights are at least 0.
"""

import numpy as np

from .._core import kernel


@kernel
def envelope_scratch(length: int) -> np.ndarray:
    """Working space for `lower_envelope` on up to `length` costs."""
    return np.empty((2, length), dtype=np.float64)


@kernel
def lower_envelope(
    cost: np.ndarray,
    weight: float,
    shift: int,
    out: np.ndarray,
    argmin: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Set ``out[p]`` to the least ``cost[q] + weight * (q - p - shift) ** 2``.

    ``argmin[p]`` is that `q`, or -1 if every cost is infinite. `out` may have any
    length, and must not overlap `cost`.
    """
    # Parabola q is on the envelope if (q, cost + weight q^2) is on the lower convex
    # hull of such points, a test that needs no division.
    size = 0
    for q in range(len(cost)):
        if cost[q] == np.inf:
            continue
        site = float(q)
        height = cost[q] + weight * site * site
        while size > 1:
            last, before = np.uint64(size - 1), np.uint64(size - 2)
            rise = scratch[1, last] - scratch[1, before]
            run = scratch[0, last] - scratch[0, before]
            if (height - scratch[1, last]) * run > rise * (site - scratch[0, last]):
                break
            size -= 1
        scratch[0, np.uint64(size)] = site
        scratch[1, np.uint64(size)] = height
        size += 1

    length = len(out)
    if size == 0 or length == 0:
        for p in range(length):
            out[p] = np.inf
            argmin[p] = -1
        return

    # Mark where each parabola takes over; a running maximum then fills the gaps,
    # without a branch that depends on the data.
    for p in range(length):
        argmin[p] = 0
    argmin[0] = int(scratch[0, 0])
    for k in range(1, size):
        rise = scratch[1, k] - scratch[1, k - 1]
        run = scratch[0, k] - scratch[0, k - 1]
        start = rise / (2.0 * weight * run) - shift + 1.0
        if start < length:
            argmin[np.uint64(max(start, 0.0))] = int(scratch[0, k])
    owner = 0
    for p in range(length):
        owner = max(owner, argmin[p])
        argmin[p] = owner
        offset = float(owner - p - shift)
        out[p] = cost[np.uint64(owner)] + weight * offset * offset


@kernel
def lower_envelope_2d(
    cost: np.ndarray,
    row_weight: float,
    col_weight: float,
    row_shift: int,
    col_shift: int,
    out: np.ndarray,
    argmin: np.ndarray,
) -> None:
    """`lower_envelope` along both axes of a grid.

    `argmin` has the shape of `out` and gets flat indices into `cost`, or -1. `out`
    may have any shape, and may be `cost` itself.
    """
    n_rows, n_cols = cost.shape
    out_rows, out_cols = out.shape
    scratch = envelope_scratch(max(n_rows, n_cols))
    across = np.empty((out_cols, n_rows), dtype=out.dtype)
    best_col = np.empty((n_rows, out_cols), dtype=argmin.dtype)
    line = np.empty(out_cols, dtype=out.dtype)
    for row in range(n_rows):
        lower_envelope(cost[row], col_weight, col_shift, line, best_col[row], scratch)
        for col in range(out_cols):
            across[col, row] = line[col]

    line = np.empty(out_rows, dtype=out.dtype)
    best_row = np.empty(out_rows, dtype=argmin.dtype)
    for col in range(out_cols):
        lower_envelope(across[col], row_weight, row_shift, line, best_row, scratch)
        for row in range(out_rows):
            out[row, col] = line[row]
            source = best_row[row]
            found = source >= 0
            argmin[row, col] = source * n_cols + best_col[source, col] if found else -1
