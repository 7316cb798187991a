"""Save a small model of each estimator that has none in the current format."""

import pickle
import sys
from pathlib import Path

import joblib
import numpy as np
import sklearn

from sklearn_recog._core._version import MODEL_FORMAT
from sklearn_recog.datasets._regions import smooth_noise

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

import problems  # noqa: E402


def training_and_queries(name):
    """The estimator's problem, with generated textures in place of photographs."""
    source = problems.PROBLEMS[name]
    if source not in (problems.faces, problems.templates):
        task = problems.problem(name)
        return task.X, task.y, task.queries[:2]
    rng, side = np.random.RandomState(0), 16 if source is problems.faces else 96
    textures = np.array([128 + 40 * smooth_noise((side, side), 2, rng) for _ in "abc"])
    X = np.tile(textures, (5, 1, 1)) + rng.normal(0, 4, (15, side, side))
    X = X.clip(0, 255).astype(np.uint8)
    return X[:12], np.tile(list("abc"), 4), X[12:14]


for name in problems.ESTIMATORS:
    path = HERE / f"format{MODEL_FORMAT}" / f"{name}.joblib"
    if path.exists():
        continue
    path.parent.mkdir(exist_ok=True)
    X, y, queries = training_and_queries(name)
    model = problems.unfitted(name).fit(X, y)
    method = problems.main_method(model)
    record = {"model": model, "X": queries, "method": method.__name__}
    joblib.dump(record | {"result": method(queries)}, path, compress=("xz", 9))
    # A model that embeds scikit-learn's objects is bound to their version.
    if b"_sklearn_version" in pickle.dumps(model):
        path.with_suffix(".sklearn").write_text(sklearn.__version__)
