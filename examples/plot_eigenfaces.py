"""
Eigenfaces: identify, turn strangers away, enrol
================================================

scikit-image ships one small picture each of 100 faces, and 100 patches of other
things. We make eight views of each face by moving it and adding noise.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from skimage.data import lfw_subset

from sklearn_recog import (
    EigenfaceClassifier,
    EigenfaceClassifierCV,
    FisherfaceClassifier,
)
from sklearn_recog.plotting import EigenfaceDisplay, ReconstructionDisplay

rng = np.random.default_rng(0)
faces, others = lfw_subset()[:100], lfw_subset()[100:]
y = np.tile(np.arange(100), 8)
X = np.array(
    [ndimage.shift(faces[i], rng.normal(0, 0.6, 2), order=1, mode="nearest") for i in y]
)
X += rng.normal(0, 0.02, X.shape)
early, known = np.arange(len(y)) < 500, y < 80
train, test = early & known, ~early & known

# %%
# Learn a face space from 80 people. Cross-validation chooses its dimension.

search = EigenfaceClassifierCV().fit(X[train], y[train])
print(f"{search.n_components_} eigenfaces: {search.score(X[test], y[test]):.1%}")
fisher = FisherfaceClassifier().fit(X[train], y[train])
print(f"Fisherfaces: {fisher.score(X[test], y[test]):.1%}")
EigenfaceDisplay.from_estimator(search)

# %%
# Face space redraws a known face better than a stranger's. A featureless patch lies
# close to it too, which is why ``is_face`` also weighs the distance against contrast.

ReconstructionDisplay.from_estimator(search, [X[test][0], faces[90], others[5]])

# %%
# With ``reject_label``, ``fit`` calibrates the thresholds for the share of known
# people's images that we are willing to see refused.

model = EigenfaceClassifier(
    search.n_components_, reject_label=-1, false_reject_rate=0.05
).fit(X[train], y[train])
groups = {"known people": X[test], "strangers": X[~known], "not faces": others}
_, ax = plt.subplots(layout="constrained")
for name, images in groups.items():
    print(f"{name}: {np.mean(model.predict(images) == -1):.0%} refused")
    distances = model.kneighbors(images)[0]
    ax.scatter(distances, model.reconstruction_error(images), s=10, label=name)
ax.axvline(model.identity_threshold_, color="black", linestyle="--")
ax.axhline(model.face_threshold_, color="black", linestyle=":")
ax.set(xlabel="distance from the closest face", ylabel="distance from face space")
ax.legend()

# %%
# ``partial_fit`` enrols the strangers without the earlier images.

model.partial_fit(X[early & ~known], y[early & ~known])
print(f"newcomers: {model.score(X[~early & ~known], y[~early & ~known]):.1%}")
plt.show()
