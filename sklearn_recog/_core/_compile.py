"""The compile settings of every kernel."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# `_QuickCache` leans on numba's internals, so it serves only the versions tried.
_IS_TRIED = numba.version_info.short <= (0, 68)


class _QuickCache(FunctionCache):
    """Loads machine code without first importing the whole compiler.

    A kernel must then hash nothing: it would need symbols that those imports define.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes so many objects that looking for garbage takes a tenth of it."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile `function` on first use, without the GIL, cached on disk.

    Use as ``@kernel`` or ``@kernel(fastmath=True)``. Division by zero follows numpy.
    """
    if function is None:
        return partial(kernel, **options)
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy", **options)
    if compiled is function:  # NUMBA_DISABLE_JIT
        return compiled
    compiled.compile = _collector_paused()(compiled.compile)
    with suppress(RuntimeError):  # numba found no writable cache folder
        if _IS_TRIED:
            compiled._cache = _QuickCache(function)
        else:
            compiled.enable_caching()
    return compiled


def frozen(array: np.ndarray) -> np.ndarray:
    """A contiguous view that compiles to one signature, writable as given or not."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
