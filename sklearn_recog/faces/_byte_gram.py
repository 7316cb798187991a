"""The exact Gram matrix of 8-bit rows, in integers."""

import numpy as np

from .._core import kernel

# A sum of this many products of bytes still fits in 32 unsigned bits.
MOST_COLUMNS = 2**32 // 255**2
_ROWS_PER_CALL = 128


def centred_byte_gram(pixels: np.ndarray) -> np.ndarray:
    """The float64 dot products of the uint8 rows of `pixels` less their mean."""
    view = np.ascontiguousarray(pixels).view()
    view.flags.writeable = False  # one compiled signature for all tables
    n_rows = len(view)
    products = np.empty((n_rows + 3, n_rows + 3), np.uint32)
    for start in range(0, n_rows, _ROWS_PER_CALL):
        _fill(view, start, min(start + _ROWS_PER_CALL, n_rows), products)
    gram = products[:n_rows, :n_rows].astype(np.float64)
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    return gram


@kernel(forceinline=True)
def _add_products(sums: tuple, value: int, others: tuple) -> tuple:
    # Kept at 32 bits, the sums compile to the processor's integer dot products.
    return (
        np.uint32(sums[0] + value * others[0]),
        np.uint32(sums[1] + value * others[1]),
        np.uint32(sums[2] + value * others[2]),
        np.uint32(sums[3] + value * others[3]),
    )


@kernel
def _four_rows(pixels: np.ndarray, start: int) -> tuple:
    last = len(pixels) - 1
    return (
        pixels[start],
        pixels[min(start + 1, last)],
        pixels[min(start + 2, last)],
        pixels[min(start + 3, last)],
    )


@kernel
def _fill(pixels: np.ndarray, start: int, stop: int, products: np.ndarray) -> None:
    """Fill tiles of 4 x 4, so that each pixel that is loaded serves four sums."""
    zero = np.uint32(0)
    for top in range(start, stop, 4):
        a0, a1, a2, a3 = _four_rows(pixels, top)
        for left in range(0, top + 4, 4):
            b0, b1, b2, b3 = _four_rows(pixels, left)
            sums0 = sums1 = sums2 = sums3 = (zero, zero, zero, zero)
            for col in range(pixels.shape[1]):
                others = (b0[col], b1[col], b2[col], b3[col])
                sums0 = _add_products(sums0, a0[col], others)
                sums1 = _add_products(sums1, a1[col], others)
                sums2 = _add_products(sums2, a2[col], others)
                sums3 = _add_products(sums3, a3[col], others)
            tile = (sums0, sums1, sums2, sums3)
            for i in range(4):
                for j in range(4):
                    products[top + i, left + j] = tile[i][j]
                    products[left + j, top + i] = tile[i][j]
