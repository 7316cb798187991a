"""Models saved by earlier versions load and predict alike."""

from pathlib import Path

import joblib
import pytest
import sklearn
from problems import ESTIMATORS, assert_same
from sklearn.base import clone

from sklearn_recog import FelzenszwalbSegmenter
from sklearn_recog._core._version import MODEL_FORMAT

FOLDER = Path(__file__).parent / "saved_models"


def test_every_estimator_has_a_fixture():
    saved = FOLDER.glob(f"format{MODEL_FORMAT}/*.joblib")
    assert sorted(path.stem for path in saved) == ESTIMATORS


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.joblib")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_saved_model_predicts_alike(path):
    bound = path.with_suffix(".sklearn")
    if bound.exists() and bound.read_text() != sklearn.__version__:
        pytest.skip(f"embeds objects of scikit-learn {bound.read_text()}")
    record = joblib.load(path)
    clone(record["model"])  # fails if a parameter was added without a migration
    result = getattr(record["model"], record["method"])(record["X"])
    assert_same(result, record["result"], tolerance=1e-3)


def test_a_newer_format_is_refused():
    model = FelzenszwalbSegmenter()
    with pytest.raises(ValueError, match="newer"):
        model.__setstate__(model.__getstate__() | {"_model_format": MODEL_FORMAT + 1})
