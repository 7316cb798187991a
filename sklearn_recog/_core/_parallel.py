"""Independent tasks through joblib, with a progress bar and a disk cache."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import joblib
import numpy as np
from sklearn.utils.validation import check_memory
from tqdm.auto import tqdm

from ._version import __version__

_TASKS_PER_WORKER = 32
_SHORTEST_BLOCK_SECONDS = 0.2


def parallel_map(
    function: Callable[..., Any],
    *columns: Any,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> Iterator[Any]:
    """Yield ``function(*row)`` for each row of the equally long `columns`, in order.

    Threads by default, or the backend of `joblib.parallel_config`. Only a block of
    results is held at a time. `progress` is the title of a bar, or None for no bar.
    """
    total = len(columns[0])
    rows = zip(*columns, strict=True)
    if total > 1 and joblib.effective_n_jobs(n_jobs) > 1:
        results = _in_blocks(function, rows, n_jobs)
    else:
        results = (function(*row) for row in rows)
    return iter(tqdm(results, desc=progress, total=total)) if progress else results


def _in_blocks(
    function: Callable[..., Any], rows: Iterable[tuple], n_jobs: int | None
) -> Iterator[Any]:
    n_tasks, rows_a_task = _TASKS_PER_WORKER * joblib.effective_n_jobs(n_jobs), 1
    run = joblib.delayed(partial(_run_rows, function))
    with joblib.Parallel(n_jobs=n_jobs, prefer="threads") as parallel:
        while block := list(islice(rows, n_tasks * rows_a_task)):
            size = -(-len(block) // n_tasks)
            start = time.perf_counter()
            results = parallel(
                run(block[i : i + size]) for i in range(0, len(block), size)
            )
            # joblib's cost for each task and block would outweigh quick rows.
            if time.perf_counter() - start < _SHORTEST_BLOCK_SECONDS:
                rows_a_task *= 2
            yield from chain.from_iterable(results)


def _run_rows(function: Callable[..., Any], rows: list[tuple]) -> list:
    return [function(*row) for row in rows]


class Remembered:
    """``function(image, ...)``, kept on disk by content, settings and version.

    `function` is a plain function or a `functools.partial` of one, so that its
    hash holds the extractor's parameters and nothing else.
    """

    def __init__(self, function: Callable[..., Any], memory: Any) -> None:
        if isinstance(memory, os.PathLike):
            memory = os.fspath(memory)
        self.function = function
        self.settings = (__version__, joblib.hash(function))
        self.lookup = check_memory(memory).cache(_apply, ignore=["function", "image"])

    def __call__(self, image: np.ndarray, *arguments: Any) -> Any:
        digest = hashlib.sha256(image.data).hexdigest()
        key = (self.settings, image.shape, digest)
        return self.lookup(key, self.function, image, arguments)


def _apply(
    key: tuple, function: Callable[..., Any], image: np.ndarray, arguments: tuple
) -> Any:
    return function(image, *arguments)
