"""The compile settings of every kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile `function` on first use, without the GIL, cached on disk.

    Use as ``@kernel`` or ``@kernel(fastmath=True)``. Division by zero follows numpy.
    """
    if function is None:
        return partial(kernel, **options)
    options = {"nogil": True, "error_model": "numpy", **options}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # numba found no writable cache folder
        return numba.njit(**options)(function)


def frozen(array: np.ndarray) -> np.ndarray:
    """A contiguous view that compiles to one signature, writable as given or not."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
