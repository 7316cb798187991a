"""Distance to the nearest zero of a mask."""

from typing import Any

import numpy as np

from .._core import kernel
from ._sweep import (
    CHESSBOARD,
    CITYBLOCK,
    EUCLIDEAN,
    SQUARED,
    check_grid,
    check_spacing,
    sweep,
)

_METRICS = {
    "euclidean": EUCLIDEAN,
    "l1": CITYBLOCK,
    "cityblock": CITYBLOCK,
    "chessboard": CHESSBOARD,
}


def distance_transform(
    mask: Any,
    *,
    metric: str = "euclidean",
    spacing: Any = None,
    return_indices: bool = False,
) -> Any:
    """Exact distance from every element to the nearest zero, in linear time.

    Zeros are the targets, as in SciPy and OpenCV: for the distance to the nearest
    edge of a boolean edge map, pass ``~edges``.

    Parameters
    ----------
    mask : array-like
        Any number of dimensions.
    metric : {"euclidean", "l1", "cityblock", "chessboard"}, default="euclidean"
        "l1" and "cityblock" both sum the offsets along the axes; "chessboard" takes
        the largest.
    spacing : float or sequence of float, default=None
        Length of one step along each axis; 1 if None.
    return_indices : bool, default=False
        Whether to return the nearest zero too.

    Returns
    -------
    distances : ndarray of float64, of the shape of `mask`
        Infinite if `mask` has no zero.
    indices : ndarray of int32, of shape (mask.ndim, ...)
        Coordinates of a nearest zero, or -1 if there is none. Only with
        ``return_indices=True``.

    References
    ----------
    P. Felzenszwalb and D. Huttenlocher, "Distance Transforms of Sampled Functions",
    Theory of Computing 8, 2012.

    Examples
    --------
    >>> from sklearn_recog.distance import distance_transform
    >>> distance_transform([[0, 1, 1], [1, 1, 1]], spacing=(4, 3)).round(1)
    array([[0. , 3. , 6. ],
           [4. , 5. , 7.2]])
    """
    if metric not in _METRICS:
        raise ValueError(f"metric must be one of {list(_METRICS)}; got {metric!r}.")
    mask = check_grid(mask, "mask")
    steps = check_spacing(spacing, mask.ndim)
    indices = np.empty((mask.ndim if return_indices else 0, *mask.shape), np.int32)
    square = mask.ndim == 2 and steps[0] == steps[1]
    if mask.size == 0:
        distances = np.empty(mask.shape)
    elif metric == "chessboard" and square and not return_indices:
        distances = _king_moves(np.ascontiguousarray(mask == 0), steps[0])
    else:
        distances = _transform(mask == 0, _METRICS[metric], steps, indices, mask.ndim)
        if np.isinf(distances.flat[0]):
            indices.fill(-1)
    return (distances, indices) if return_indices else distances


def distances_at(
    targets: np.ndarray, places: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Euclidean distance from some flat indices to the nearest True of `targets`."""
    indices = np.empty((0, *targets.shape), np.int32)
    last = targets.ndim - 1
    values = _transform(targets, EUCLIDEAN, steps, indices, max(last, 1))
    if last > 0:
        lines, found = values.reshape(-1, values.shape[-1]), np.empty(len(places))
        if _look_around(lines, places, steps[-1] ** 2, found):
            return found
        sweep(values, indices, last, EUCLIDEAN, steps[-1] ** 2)
    return values.ravel()[places]


def _transform(
    targets: np.ndarray, metric: int, steps: np.ndarray, indices: np.ndarray, stop: int
) -> np.ndarray:
    """Sweep the axes below `stop`. Euclidean values are squares until the last axis."""
    columns = (len(targets), targets.size // len(targets))
    squared = metric == EUCLIDEAN and targets.ndim > 1
    values = np.empty(targets.shape)
    _scan_columns(
        np.ascontiguousarray(targets).reshape(columns),
        steps[0],
        squared,
        values.reshape(columns),
        indices.reshape(len(indices), *columns),
    )
    for axis in range(1, stop):
        kind = SQUARED if squared and axis < targets.ndim - 1 else metric
        sweep(values, indices, axis, kind, steps[axis] ** (2 if squared else 1))
    return values


@kernel
def _scan_columns(
    targets: np.ndarray,
    step: float,
    squared: bool,
    out: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Distance to the nearest target of the same column, all columns at once."""
    n_rows, n_cols = targets.shape
    gap = np.full(n_cols, np.inf)
    for row in range(n_rows):
        for col in range(n_cols):
            gap[col] = 0.0 if targets[row, col] else gap[col] + 1.0
            out[row, col] = gap[col]
    for row in range(n_rows - 1, -1, -1):
        for col in range(n_cols):
            gap[col] = min(out[row, col], gap[col] + 1.0)
        if len(indices):
            for col in range(n_cols):
                offset = gap[col] if gap[col] < out[row, col] else -gap[col]
                indices[0, row, col] = int(max(row + offset, -1.0))
        for col in range(n_cols):
            length = gap[col] * step
            out[row, col] = length * length if squared else length


@kernel
def _look_around(
    squares: np.ndarray, places: np.ndarray, weight: float, out: np.ndarray
) -> bool:
    """Finish the last axis at `places` alone; give up once a sweep would be faster."""
    length = squares.shape[1]
    budget = 3 * squares.size
    for index in range(len(places)):
        row, col = divmod(places[index], length)
        least, reach = squares[row, col], 1
        while weight * reach * reach < least and reach < length:
            left = squares[row, np.uint64(max(col - reach, 0))]
            right = squares[row, np.uint64(min(col + reach, length - 1))]
            least = min(least, min(left, right) + weight * reach * reach)
            reach += 1
        out[index] = np.sqrt(least)
        budget -= reach
        if budget < 0:
            return False
    return True


@kernel
def _king_moves(targets: np.ndarray, step: float) -> np.ndarray:
    """Chessboard distance on square pixels, by one raster scan each way."""
    n_rows, n_cols = targets.shape
    out = np.empty((n_rows, n_cols))
    far = n_rows + n_cols
    before, line = np.full(n_cols + 2, far), np.full(n_cols + 2, far)
    for row in range(n_rows):
        moves = far
        for col in range(n_cols):
            above = min(before[col], before[col + 1], before[col + 2]) + 1
            moves = min(moves + 1, 0 if targets[row, col] else above)
            line[col + 1] = out[row, col] = moves
        before, line = line, before
    for row in range(n_rows - 1, -1, -1):
        moves = far
        for col in range(n_cols - 1, -1, -1):
            below = min(before[col], before[col + 1], before[col + 2]) + 1
            moves = min(moves + 1, min(int(out[row, col]), below))
            line[col + 1] = moves
            out[row, col] = moves * step if moves < far else np.inf
        before, line = line, before
    return out
