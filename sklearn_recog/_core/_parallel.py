"""Independent tasks through joblib."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice, starmap
from typing import Any, Literal

import joblib
from joblib.parallel import ThreadingBackend, get_active_backend

from ._blas import count_blas_threads, one_blas_thread

Workers = Literal["threads", "processes"]

_TASKS_PER_WORKER = 32
# joblib notices the end of a block up to 10 ms late, so quick rows come in long blocks.
_BLOCK_SECONDS = 1.0
_MOST_ROWS_A_TASK = 16
_TURN_SECONDS = 0.005


def parallel_map(
    function: Callable[..., Any],
    *columns: Any,
    n_jobs: int | None = None,
    progress: str | None = None,
    prefer: Workers = "threads",
    large_products: bool = False,
) -> Iterator[Any]:
    """Yield ``function(*row)`` for each row of the equally long `columns`, in order.

    The backend is that of `joblib.parallel_config`, or else the preferred one. Only a
    block of results is held at a time. `progress` is the title of a bar, or None for
    no bar. Each worker uses one core; with `large_products` a lone one may use BLAS's
    threads.
    """
    total = len(columns[0])
    rows = zip(*columns, strict=True)
    results: Iterator[Any]
    if total > 1 and (n_workers := _count_workers(n_jobs)) > 1:
        results = _in_blocks(function, rows, n_workers, prefer)
    elif large_products:
        results = starmap(function, rows)
    else:
        results = _in_turn(function, rows)
    return with_progress(results, progress, total)


def with_progress(items: Iterable[Any], title: str | None, total: int) -> Iterator[Any]:
    """Iterate under a progress bar, unless `title` is None."""
    if title is None:
        return iter(items)
    from tqdm.auto import tqdm  # slow to import

    return iter(tqdm(items, desc=title, total=total))


def in_other_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Make one long native call where Ctrl-C can end it."""
    with joblib.parallel_config("loky", inner_max_num_threads=count_blas_threads()):
        # With one job, joblib would stay in this process.
        return joblib.Parallel(2)([joblib.delayed(function)(*arguments)])[0]


def _count_workers(n_jobs: int | None) -> int:
    """Inside a worker process of a search, no more than its share of the cores."""
    wanted = joblib.effective_n_jobs(n_jobs)
    if wanted == 1:
        return 1
    backend = get_active_backend()[0]
    if isinstance(backend, ThreadingBackend) and backend.nesting_level:
        # joblib tells its processes their share through such variables.
        return min(wanted, int(os.environ.get("NUMBA_NUM_THREADS", wanted)))
    return wanted


def _in_turn(function: Callable[..., Any], rows: Iterator[tuple]) -> Iterator[Any]:
    for first in rows:
        # The limit is off while the caller works, and quick rows share its cost.
        with one_blas_thread():
            end = time.perf_counter() + _TURN_SECONDS
            results = [function(*first)]
            while time.perf_counter() < end and (row := next(rows, None)):
                results.append(function(*row))
        yield from results


def _in_blocks(
    function: Callable[..., Any], rows: Iterable[tuple], n_workers: int, prefer: Workers
) -> Iterator[Any]:
    n_tasks, rows_a_task = _TASKS_PER_WORKER * n_workers, 1
    run = joblib.delayed(partial(_run_rows, function))
    with joblib.Parallel(n_workers, prefer=prefer) as parallel:
        while block := list(islice(rows, n_tasks * rows_a_task)):
            size = -(-len(block) // n_tasks)
            start = time.perf_counter()
            with one_blas_thread():
                results = parallel(
                    run(block[i : i + size]) for i in range(0, len(block), size)
                )
            fitting = round(size * _BLOCK_SECONDS / (time.perf_counter() - start))
            rows_a_task = min(max(fitting, 1), _MOST_ROWS_A_TASK)
            yield from chain.from_iterable(results)


def _run_rows(function: Callable[..., Any], rows: list[tuple]) -> list:
    return [function(*row) for row in rows]
