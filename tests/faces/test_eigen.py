import numpy as np

from sklearn_recog.faces import _eigen


def test_a_large_matrix_is_solved_alike_in_another_process(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(400, 500))
    matrix = rows @ rows.T
    monkeypatch.setattr(_eigen, "_MOST_ROWS_IN_PROCESS", 100)
    values, vectors = _eigen.falling_eigenpairs(np.tril(matrix))
    assert (np.diff(values) <= 0).all()
    np.testing.assert_allclose(vectors * values @ vectors.T, matrix, atol=1e-8)
