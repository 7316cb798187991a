import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_recog.distance._envelope import lower_envelope_2d

pytestmark = pytest.mark.kernel


def test_envelope_equals_brute_force():
    rng = np.random.default_rng(0)
    for case in range(300):
        shape, out_shape = rng.integers(1, 12, (2, 2))
        cost = (5 * rng.normal(size=shape)).round(case % 3).astype(np.float32)
        cost[rng.random(shape) < rng.choice([0, 0.3, 0.9, 1])] = np.inf
        weights = rng.choice([0, 1e-12, 0.05, 1, 30], 2)
        shifts = rng.integers(-14, 15, 2)
        out, argmin = np.empty(out_shape, np.float32), np.empty(out_shape, np.int32)
        lower_envelope_2d(cost, *weights, *shifts, out, argmin)

        sources = np.indices(shape).reshape(2, -1).T
        targets = np.indices(out_shape).reshape(2, -1).T + shifts
        total = cost.ravel() + (sources - targets[:, None]) ** 2 @ weights
        assert_allclose(out.ravel(), total.min(axis=1), rtol=1e-6, atol=1e-5)
        reached = total[np.arange(len(total)), argmin.ravel()]
        assert_allclose(reached, total.min(axis=1), rtol=1e-6, atol=1e-5)
        assert ((argmin == -1) == np.isinf(out)).all()
