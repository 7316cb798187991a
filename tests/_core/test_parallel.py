import os
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

from sklearn_recog import SIFTExtractor
from sklearn_recog._core import Batch, parallel_map
from sklearn_recog._core._blas import _libraries, one_blas_thread


def blas_threads(_=None):
    return {pool["num_threads"] for pool in _libraries().info()}


@pytest.fixture
def two_blas_threads():
    with _libraries().limit(limits=2):
        if blas_threads() != {2}:
            pytest.skip("needs a BLAS whose threads can be set")
        yield


def test_threads_keep_the_order():
    batch = Batch(np.arange(200, dtype=np.uint8).reshape(-1, 1, 1), "stack", n_jobs=2)
    sums = batch.map(lambda image, extra: image.item() + extra, range(200))
    assert list(sums) == list(range(0, 400, 2))


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_workers_hold_blas_to_one_thread_and_give_it_back(n_jobs, two_blas_threads):
    assert list(parallel_map(blas_threads, range(3), n_jobs=n_jobs)) == [{1}] * 3
    assert blas_threads() == {2}
    with pytest.raises(ZeroDivisionError):
        list(parallel_map(divmod, [1], [0], n_jobs=n_jobs))
    assert blas_threads() == {2}


def test_a_second_user_leaves_the_limit_to_the_first(two_blas_threads):
    second_in, first_out = threading.Event(), threading.Event()

    def second(_):
        second_in.set()
        first_out.wait(60)

    with ThreadPoolExecutor(1) as pool:
        with one_blas_thread():
            following = pool.submit(list, parallel_map(second, [0]))
            second_in.wait(60)
        first_out.set()
        following.result()
    assert blas_threads() == {2}


def test_n_jobs_of_a_joblib_context_counts():
    meeting = threading.Barrier(2, timeout=60)
    with joblib.parallel_config(n_jobs=2):
        assert sorted(parallel_map(lambda _: meeting.wait(), range(2))) == [0, 1]


def test_a_search_s_worker_keeps_to_its_share_of_the_cores():
    def stays_on_one_thread():
        found = parallel_map(lambda _: threading.get_ident(), range(8), n_jobs=2)
        return set(found) == {threading.get_ident()}

    assert not stays_on_one_thread()
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert all(
            joblib.Parallel(2)(joblib.delayed(stays_on_one_thread)() for _ in "ab")
        )


@pytest.mark.parametrize(("backend", "in_this"), [("skimage", False), ("opencv", True)])
def test_only_the_sift_that_holds_the_gil_runs_in_processes(backend, in_this):
    extractor = SIFTExtractor(backend=backend, n_jobs=2)
    batch = extractor._batch([np.zeros((9, 9))] * 2, reset=True)
    assert (os.getpid() in set(batch.map(lambda _: os.getpid()))) == in_this
