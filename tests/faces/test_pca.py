import numpy as np
import pytest
from scipy.linalg import subspace_angles

from sklearn_recog.faces import _pca
from sklearn_recog.faces._byte_gram import as_bytes, centred_byte_gram
from sklearn_recog.faces._pixels import Rows


@pytest.fixture
def early_krylov(monkeypatch):
    monkeypatch.setattr(_pca, "_ALWAYS_EXACT", 100)


def table_with(singular_values, shape):
    rng = np.random.default_rng(0)
    left = rng.standard_normal((shape[0], len(singular_values)))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    right = np.linalg.qr(rng.standard_normal((shape[1], len(singular_values))))[0]
    return 128 + left * (1000 * singular_values) @ right.T


def assert_matches_svd(table, wanted, count, angle):
    spectrum = _pca.decompose(Rows(table), wanted)
    centred = table - table.mean(axis=0, dtype=float)
    _, values, vectors = np.linalg.svd(centred, full_matrices=False)
    components = spectrum.components.astype(float)
    assert len(components) == count
    assert subspace_angles(components.T, vectors[:count].T).max() < angle
    np.testing.assert_allclose(spectrum.scatter[:count], values[:count] ** 2, rtol=1e-3)
    np.testing.assert_allclose(components @ components.T, np.eye(count), atol=1e-3)
    np.testing.assert_allclose(
        spectrum.coordinates[:, :count], centred @ components.T, atol=0.02
    )
    np.testing.assert_allclose(spectrum.energies, (centred**2).sum(axis=1), rtol=1e-4)
    np.testing.assert_allclose(spectrum.mean, table.mean(axis=0, dtype=float))
    return spectrum


@pytest.mark.kernel
@pytest.mark.parametrize("shape", [(1, 1), (2, 31), (5, 32), (7, 97), (131, 70)])
def test_byte_gram_is_exact(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    centred = pixels - pixels.mean(axis=0)
    np.testing.assert_allclose(
        centred_byte_gram(pixels), centred @ centred.T, atol=1e-6
    )


@pytest.mark.kernel
def test_byte_gram_does_not_overflow_on_the_widest_rows():
    pixels = np.array([[255], [0]], np.uint8).repeat(66_051, axis=1)
    assert centred_byte_gram(as_bytes(Rows(pixels)))[0, 0] == 66_051 * 127.5**2
    assert as_bytes(Rows(np.zeros((2, 66_052), np.uint8))) is None


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_only_true_bytes_are_rounded(dtype):
    pixels = np.arange(256).reshape(8, 32)
    table = pixels.astype(dtype) / 255
    np.testing.assert_array_equal(as_bytes(Rows(table, (0, 1))), pixels)
    for value in (0.5, -1 / 255, 256 / 255, 1e-9):
        table[-1, -1] = value
        assert as_bytes(Rows(table, (0, 1))) is None


@pytest.mark.parametrize("shape", [(40, 2100), (900, 60), (300, 280), (30, 40)])
@pytest.mark.parametrize(("smallest", "dtype"), [(0.1, "f4"), (1e-5, "f8")])
def test_solvers_match_an_svd(shape, smallest, dtype, early_krylov):
    table = table_with(smallest ** (np.arange(25) / 14), shape)
    spectrum = assert_matches_svd(table, 15, 15, angle=1e-4)
    assert spectrum.components.dtype == (dtype if table.size > 50_000 else "f8")


def test_bytes_match_an_svd_and_the_float_solver():
    table = table_with(0.8 ** np.arange(25), (40, 2100)).round().astype(np.uint8)
    spectrum = assert_matches_svd(table, 10, 10, angle=1e-4)
    other = _pca.decompose(Rows(table.astype(np.int64)), 10)
    np.testing.assert_allclose(spectrum.components, other.components, atol=1e-5)


@pytest.mark.parametrize("shape", [(60, 900), (900, 60)])
def test_share_of_variance(shape):
    table = table_with(np.sqrt([0.5, 0.3, 0.15, 0.05]), shape)
    for share, count in [(0.4, 1), (0.79, 2), (0.81, 3), (0.999, 4)]:
        assert_matches_svd(table, share, count, angle=1e-4)


@pytest.mark.parametrize(("share", "count"), [(0.7, 1), (0.99, 4)])
def test_share_of_variance_by_krylov(share, count, early_krylov):
    table = table_with(0.5 ** np.arange(12), (910, 900))
    spectrum = _pca.decompose(Rows(table), share)
    assert len(spectrum.components) == count
    assert not spectrum.is_complete


@pytest.mark.parametrize("shape", [(60, 900), (900, 60), (300, 280)])
def test_no_components_past_the_rank(shape, early_krylov):
    assert_matches_svd(table_with(np.array([1, 0.5, 0.2]), shape), 10, 3, angle=1e-6)


def test_huge_full_decomposition_is_refused():
    table = np.broadcast_to(np.arange(12_001.0)[:, np.newaxis], (12_001, 12_001))
    with pytest.raises(ValueError, match="limit is 12,000"):
        _pca.decompose(Rows(table), 5000)
