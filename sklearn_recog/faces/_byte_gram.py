"""The exact Gram matrix of 8-bit rows, in integers."""

from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .._core import frozen, kernel
from ._pixels import Rows

# A sum of this many products of bytes still fits in 32 unsigned bits.
_MOST_COLUMNS = 2**32 // 255**2
_ROWS_PER_CALL = 128
_LANES = 32


def as_bytes(rows: Rows) -> np.ndarray | None:
    """The rows as uint8, if they are 8-bit pictures and `centred_byte_gram` serves."""
    pixels, dtype = rows.pixels, rows.pixels.dtype
    if pixels.shape[1] > _MOST_COLUMNS or rows.levels[0] != 0:
        return None
    if dtype == np.uint8 and rows.gain == 1:
        return pixels
    if dtype not in (np.float32, np.float64):
        return None
    whole = np.empty(pixels.shape, np.uint8)
    exact = _round_rows(
        frozen(pixels), dtype.type(rows.gain), np.finfo(dtype).eps, whole
    )
    return whole if exact else None


@kernel
def _round_rows(pixels: np.ndarray, gain: float, eps: float, out: np.ndarray) -> bool:
    """Round into `out`; give up after a row that changed by more than rounding."""
    for row in range(len(pixels)):
        exact = True
        for col in range(pixels.shape[1]):
            value = pixels[row, col] * gain
            whole = np.rint(value)
            exact &= (abs(value - whole) <= eps * whole) & (whole <= 255)
            out[row, col] = np.int32(whole)
        if not exact:
            return False
    return True


def centred_byte_gram(pixels: np.ndarray) -> np.ndarray:
    """The float64 dot products of the uint8 rows of `pixels` less their mean."""
    view = frozen(pixels)
    n_rows = len(view)
    products = np.empty((n_rows + 3, n_rows + 3), np.uint32)
    for start in range(0, n_rows, _ROWS_PER_CALL):
        _fill(view, start, min(start + _ROWS_PER_CALL, n_rows), products)
    gram = products[:n_rows, :n_rows].astype(np.float64)
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    return gram


@kernel
def _fill(pixels: np.ndarray, start: int, stop: int, products: np.ndarray) -> None:
    """Fill tiles of 4 x 4, so that each pixel that is loaded serves four sums."""
    n_columns = pixels.shape[1]
    for top in range(start, stop, 4):
        upper = _four_rows(pixels, top)
        for left in range(0, top + 4, 4):
            lower = _four_rows(pixels, left)
            tile = _dot_products(upper + lower, n_columns // _LANES)
            for i in range(4):
                for j in range(4):
                    total = np.int64(tile[4 * i + j])
                    for col in range(n_columns - n_columns % _LANES, n_columns):
                        total += np.int64(upper[i][col]) * np.int64(lower[j][col])
                    products[top + i, left + j] = products[left + j, top + i] = total


@kernel
def _four_rows(pixels: np.ndarray, start: int) -> tuple:
    last = len(pixels) - 1
    return (
        pixels[start],
        pixels[min(start + 1, last)],
        pixels[min(start + 2, last)],
        pixels[min(start + 3, last)],
    )


def _define_dot_products(typing: Any, rows: Any, n_steps: Any) -> Any:
    """Each of four byte rows times each of four more, over `n_steps` vectors.

    Written as vector code, which is still portable: products added in adjacent pairs
    are one instruction on most processors, and a plain loop compiles to half the speed.
    """
    word = ir.IntType(32)
    in_bytes = ir.VectorType(ir.IntType(8), _LANES)
    in_words, halved = ir.VectorType(word, _LANES), ir.VectorType(word, _LANES // 2)
    even, odd = (halved(list(range(first, _LANES, 2))) for first in (0, 1))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def load(row: Any, step: Any) -> Any:
            data = context.make_array(rows.dtype)(context, builder, row).data
            address = builder.gep(builder.bitcast(data, in_bytes.as_pointer()), [step])
            return builder.zext(builder.load(address, align=1), in_words)

        arrays = cgutils.unpack_tuple(builder, arguments[0])
        sums = [cgutils.alloca_once_value(builder, halved(None)) for _ in range(16)]
        with cgutils.for_range(builder, arguments[1]) as loop:
            loaded = [load(row, loop.index) for row in arrays]
            for total, pair in zip(sums, product(loaded[:4], loaded[4:]), strict=True):
                terms = builder.mul(*pair)
                halves = (builder.shuffle_vector(terms, terms, m) for m in (even, odd))
                builder.store(
                    builder.add(builder.load(total), builder.add(*halves)), total
                )
        add_lanes = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(word, [halved]),
            f"llvm.vector.reduce.add.v{halved.count}i32",
        )
        totals = [builder.call(add_lanes, [builder.load(total)]) for total in sums]
        return context.make_tuple(builder, signature.return_type, totals)

    return types.UniTuple(types.uint32, 16)(rows, n_steps), emit


_dot_products: Any = intrinsic(_define_dot_products)
