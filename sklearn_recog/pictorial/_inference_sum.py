"""Sum-product messages along one spring, on one level.

Messages are logarithms. Their sums are taken on rescaled exponentials, as products
of matrices; the few that underflow there are taken again, term by term.
"""

import numpy as np
from numba import uint64

from .._core import kernel

# Each factor is floored, which is faster than underflow and lost in any trusted sum.
_LOG_FLOOR = -350.0
_LOG_TRUSTED = -320.0


def log_sum(values: np.ndarray, axis: int) -> np.ndarray:
    """``log(sum(exp(values)))``, without the overhead of scipy's."""
    peak = _finite(values.max(axis=axis, keepdims=True))
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - peak).sum(axis=axis)) + peak.squeeze(axis)


def message_up(
    child: np.ndarray, offsets: np.ndarray, stiffness: np.ndarray, affinity: np.ndarray
) -> np.ndarray:
    """Sum the child's ``(T, H, W)`` for each state and cell of the parent."""
    low = offsets.min(axis=1)
    shifts = offsets - low[:, np.newaxis]
    wide = child.shape[1:] + shifts.max(axis=(0, 1))
    return _mix(_blur(child, stiffness, low, wide), affinity, shifts, child.shape[1:])


def message_down(
    parent: np.ndarray, offsets: np.ndarray, stiffness: np.ndarray, affinity: np.ndarray
) -> np.ndarray:
    """Sum the parent's ``(T, H, W)`` for each state and cell of the child."""
    low = offsets.min(axis=1)
    shifts = offsets - low[:, np.newaxis]
    span = shifts.max(axis=(0, 1))
    margins = [(0, 0), (span[0], span[0]), (span[1], span[1])]
    padded = np.pad(parent, margins, constant_values=-np.inf)
    shape = np.array(parent.shape[1:])
    anchors = _mix(padded, affinity.T, (span - shifts).swapaxes(0, 1), shape + span)
    return _blur(anchors, stiffness, -low, shape)


def _finite(peak: np.ndarray) -> np.ndarray:
    return np.where(peak > -np.inf, peak, 0)


def _exp(values: np.ndarray) -> np.ndarray:
    return np.exp(np.maximum(values, _LOG_FLOOR), dtype=np.float64)


def _blur(
    maps: np.ndarray, stiffness: np.ndarray, shifts: np.ndarray, shape: np.ndarray
) -> np.ndarray:
    """For each map and p, sum ``maps[q] - stiffness * (q - p - shift) ** 2`` over q."""
    for axis in range(2):
        maps = _blur_columns(maps, stiffness[:, axis], shifts[:, axis], shape[axis])
        maps = maps.swapaxes(1, 2)
    return maps


def _blur_columns(
    maps: np.ndarray, stiffness: np.ndarray, shifts: np.ndarray, n_rows: int
) -> np.ndarray:
    rests = np.arange(n_rows) + shifts[:, np.newaxis]
    stretch = np.arange(maps.shape[1]) - rests[:, :, np.newaxis]
    springs = -stiffness[:, np.newaxis, np.newaxis] * stretch**2
    peak = maps.max(axis=1, keepdims=True).astype(np.float64)
    sums = np.log(_exp(springs) @ _exp(maps - _finite(peak)))
    blurred = sums + peak
    if sums.min() < _LOG_TRUSTED:
        state, row, col = np.nonzero((sums < _LOG_TRUSTED) & (peak > -np.inf))
        terms = springs[state, row] + maps[state, :, col]
        blurred[state, row, col] = log_sum(terms, axis=1)
    return blurred


def _mix(
    maps: np.ndarray,
    affinity: np.ndarray,
    shifts: np.ndarray,
    shape: np.ndarray | tuple[int, ...],
) -> np.ndarray:
    """For each b and p, sum ``maps[a, p + shifts[a, b]] + affinity[a, b]`` over a."""
    rows, cols = shape
    if len(maps) == 1:
        return maps + affinity[0, 0]
    peak, best = _finite(maps.max()), _finite(affinity.max())
    weights = np.where(affinity > -np.inf, _exp(affinity - best), 0)
    sums = np.zeros((len(maps), rows, maps.shape[2]))
    _add_shifted(
        _exp(maps - peak).reshape(len(maps), -1),
        np.ascontiguousarray(weights),
        np.ascontiguousarray(shifts @ [maps.shape[2], 1]),
        sums.reshape(len(maps), -1),
        (rows - 1) * maps.shape[2] + cols,
    )
    with np.errstate(divide="ignore"):
        sums = np.log(sums[:, :, :cols])
    mixed = sums + (peak + best)
    for state in np.flatnonzero(sums.min(axis=(1, 2)) < _LOG_TRUSTED):
        row, col = np.nonzero(sums[state] < _LOG_TRUSTED)
        down, across = shifts[:, state, :1], shifts[:, state, 1:]
        terms = maps[np.arange(len(maps))[:, np.newaxis], row + down, col + across]
        mixed[state, row, col] = log_sum(terms + affinity[:, state, np.newaxis], axis=0)
    return mixed


@kernel(fastmath={"contract"})
def _add_shifted(
    maps: np.ndarray,
    weights: np.ndarray,
    shifts: np.ndarray,
    sums: np.ndarray,
    length: int,
) -> None:
    for target in range(len(sums)):
        for source in range(len(maps)):
            weight, shift = weights[source, target], shifts[source, target]
            if weight > 0:
                for cell in range(length):
                    value = maps[source, uint64(cell + shift)]
                    sums[target, uint64(cell)] += weight * value
