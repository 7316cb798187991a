"""Kernels that test a template at 64 neighbouring translations at once.

A *strip* ``(row, col)`` at `level` is a row of 64 square cells of translations, each
``2 ** level`` wide; a *lane* is one of its cells, and a bit of the strip's mask.
Strips are in the image's frame. Maps have `pad` more pixels on each side, and are
flat, with rows `stride` long.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .._core import kernel

LANES = 64
# Few enough for a byte to count them.
_POINTS_AT_ONCE = 128


@intrinsic
def _add_misses(
    _: Any, squares: Any, base: Any, offsets: Any, limits: Any, span: Any, misses: Any
) -> Any:
    """``misses[lane] += squares[base + offsets[i] + lane] > limits[i]``, `i` in `span`.

    Spelled out as vectors so that the counts stay in registers, which the compiler
    does not manage for the plain loop. LLVM fits the vectors to any processor.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def data(position: int) -> Any:
            array = context.make_array(signature.args[position])
            return array(context, builder, values[position]).data

        def lanes_at(pointer: Any) -> Any:
            vector = ir.VectorType(pointer.type.pointee, LANES)
            return builder.bitcast(pointer, vector.as_pointer())

        byte_lanes = ir.VectorType(ir.IntType(8), LANES)
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        counts = cgutils.alloca_once_value(builder, ir.Constant(byte_lanes, None))
        start, stop = cgutils.unpack_tuple(builder, values[4])
        with cgutils.for_range(builder, stop, start=start) as loop:
            offset = builder.load(builder.gep(data(2), [loop.index]))
            limit = builder.load(builder.gep(data(3), [loop.index]))
            first = builder.gep(data(0), [builder.add(values[1], offset)])
            found = builder.load(lanes_at(first), align=1)
            limits = builder.insert_element(found, limit, ir.IntType(32)(0))
            limits = builder.shuffle_vector(limits, limits, lane_zero)
            missed = builder.zext(builder.icmp_unsigned(">", found, limits), byte_lanes)
            builder.store(builder.add(builder.load(counts), missed), counts)
        totals = lanes_at(data(5))
        before = builder.load(totals, align=1)
        added = builder.zext(builder.load(counts), before.type)
        builder.store(builder.add(before, added), totals, align=1)

    return types.void(squares, base, offsets, limits, span, misses), generate


@kernel
def place(points: np.ndarray, factor: complex) -> np.ndarray:
    """Scale and turn points ``x + iy``, and round them to ``(row, col)``."""
    placed = np.empty((len(points), 2), dtype=np.int64)
    for i in range(len(points)):
        point = points[i] * factor
        # Exact halves round up, whatever error the sine and cosine carry.
        placed[i, 0] = math.floor(point.imag + 0.500001)
        placed[i, 1] = math.floor(point.real + 0.500001)
    return placed


@kernel
def _offsets(placed: np.ndarray, pad: int, stride: int, level: int) -> np.ndarray:
    """Where each point lies in a map whose rows are dealt into ``2 ** level`` piles."""
    offsets = np.empty(len(placed), dtype=np.int64)
    for i in range(len(placed)):
        row, col = placed[i, 0] + pad, placed[i, 1] + pad
        pile = col & ((1 << level) - 1)
        offsets[i] = row * stride + pile * (stride >> level) + (col >> level)
    return offsets


@kernel
def surviving(
    squares: np.ndarray,
    frame: tuple[int, int, int, int],
    level: int,
    strips: np.ndarray,
    placed: np.ndarray,
    limits: np.ndarray,
    allowed: int,
) -> np.ndarray:
    """Mask the lanes where at most `allowed` points read a square above their limit."""
    _, width, pad, stride = frame
    offsets = _offsets(placed, pad, stride, level)
    masks = np.zeros(len(strips), dtype=np.uint64)
    misses = np.empty(LANES, dtype=np.int32)
    for index in range(len(strips)):
        row, col = strips[index, 0], strips[index, 1]
        for lane in range(LANES):
            misses[lane] = 0 if col + (lane << level) < width else allowed + 1
        mask = np.uint64(0)
        for start in range(0, len(offsets), _POINTS_AT_ONCE):
            span = start, min(start + _POINTS_AT_ONCE, len(offsets))
            base = row * stride + (col >> level)
            _add_misses(squares, base, offsets, limits, span, misses)
            if span[1] > allowed:
                mask = np.uint64(0)
                for lane in range(LANES):
                    mask |= np.uint64(misses[lane] <= allowed) << np.uint64(lane)
                if not mask:
                    break
        masks[index] = mask
    return masks


@kernel
def subdivide(
    strips: np.ndarray, masks: np.ndarray, level: int, height: int, width: int
) -> np.ndarray:
    """Return the strips of the next finer level that lie under a surviving lane."""
    finer = np.empty((4 * len(strips), 2), dtype=np.int64)
    count, side = 0, 1 << (level - 1)
    for index in range(len(strips)):
        for half in range(2):
            col = strips[index, 1] + half * LANES * side
            if col < width and np.uint32(masks[index] >> np.uint64(32 * half)):
                top = strips[index, 0]
                for row in range(top, min(top + 2 * side, height), side):
                    finer[count, 0], finer[count, 1] = row, col
                    count += 1
    return finer[:count]


@kernel
def explained(
    squares: np.ndarray,
    frame: tuple[int, int, int, int],
    strips: np.ndarray,
    masks: np.ndarray,
    near: np.ndarray,
    edge_sums: np.ndarray,
    box: tuple[int, int, int, int],
    share: float,
) -> np.ndarray:
    """Keep the lanes where at least `share` of the edges in `box` lie on `near`."""
    _, _, pad, stride = frame
    offsets = _offsets(near, pad, stride, 0)
    zeros = np.zeros(len(offsets), dtype=squares.dtype)
    kept = np.zeros(len(strips), dtype=np.uint64)
    misses = np.empty(LANES, dtype=np.int32)
    for index in range(len(strips)):
        row, col = strips[index, 0], strips[index, 1]
        for lane in range(LANES):
            misses[lane] = 0
        for start in range(0, len(offsets), _POINTS_AT_ONCE):
            span = start, min(start + _POINTS_AT_ONCE, len(offsets))
            _add_misses(squares, row * stride + col, offsets, zeros, span, misses)
        top, bottom = row + pad + box[0], row + pad + box[2]
        for lane in range(LANES):
            bit = np.uint64(1) << np.uint64(lane)
            if masks[index] & bit:
                left, right = col + lane + pad + box[1], col + lane + pad + box[3]
                inside = edge_sums[bottom, right] - edge_sums[bottom, left]
                inside -= edge_sums[top, right] - edge_sums[top, left]
                if len(offsets) - misses[lane] >= share * inside - 1e-9:
                    kept[index] |= bit
    return kept


@kernel
def measure(
    squares: np.ndarray,
    frame: tuple[int, int, int, int],
    strips: np.ndarray,
    masks: np.ndarray,
    placed: np.ndarray,
    rank: int,
    whole: int,
    cap: float,
) -> np.ndarray:
    """Give each lane's squared partial distance, mean distance, row and column.

    The partial distances are known to round down to `whole`. In the mean, no
    distance counts for more than `cap`.
    """
    _, _, pad, stride = frame
    offsets = _offsets(placed, pad, stride, 0)
    found = np.empty((LANES * len(strips), 4))
    tally = np.empty(2 * whole + 2, dtype=np.int64)
    count = 0
    for index in range(len(strips)):
        for lane in range(LANES):
            if not masks[index] >> np.uint64(lane) & np.uint64(1):
                continue
            row, col = strips[index, 0], strips[index, 1] + lane
            tally[:] = 0
            total = 0.0
            for offset in offsets:
                square = np.int64(squares[row * stride + col + offset])
                tally[min(max(square - whole * whole, 0), len(tally) - 1)] += 1
                total += min(math.sqrt(square), cap)
            excess, covered = 0, tally[0]
            while covered < rank:
                excess += 1
                covered += tally[excess]
            found[count, 0] = whole * whole + excess
            found[count, 1] = total / len(offsets)
            found[count, 2], found[count, 3] = row, col
            count += 1
    return found[:count]
