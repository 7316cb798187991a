"""
Let a grid search decide on lighting correction
===============================================

Correcting the lighting keeps edges and drops shading. That rescues faces under moving
light, and harms loosely aligned faces under steady light. We simulate both from
scikit-image's small faces, and let cross-validation choose.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from skimage.data import lfw_subset
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from sklearn_recog import EigenfaceClassifier, IlluminationNormalizer

rng = np.random.default_rng(0)
y = np.repeat(np.arange(30), 6)
faces = lfw_subset()[y]


def lit_from_a_side(face):
    row, col = np.indices(face.shape) / 12 - 1
    down, right, offset = rng.normal(0, [2, 4, 1])
    return face * (0.1 + 0.9 / (1 + np.exp(down * row + right * col + offset)))


def loosely_cropped(face):
    return ndimage.shift(face, rng.normal(0, 1, 2), order=1, mode="nearest")


pipeline = Pipeline([("light", "passthrough"), ("faces", EigenfaceClassifier(40))])
choices = {
    "none": "passthrough",
    "histogram": IlluminationNormalizer("histogram"),
    "Tan-Triggs": IlluminationNormalizer("tan_triggs"),
}
_, axes = plt.subplots(3, 2, figsize=(9, 5), layout="constrained")
for column, vary in zip(axes.T, [lit_from_a_side, loosely_cropped], strict=True):
    X = np.array([vary(face) for face in faces]) + rng.normal(0, 0.005, faces.shape)
    search = GridSearchCV(pipeline, {"light": list(choices.values())}, cv=3).fit(X, y)
    print(f"{vary.__name__}: chose {list(choices)[search.best_index_]}")
    scores = search.cv_results_["mean_test_score"]
    for ax, (name, step), score in zip(column, choices.items(), scores, strict=True):
        shown = 255 * X[:6] if step == "passthrough" else step.fit_transform(X[:6])
        ax.imshow(np.hstack(shown), cmap="gray", vmin=0, vmax=255)
        ax.set_title(f"{vary.__name__.replace('_', ' ')}, {name}: {score:.0%}")
        ax.set_axis_off()
plt.show()
