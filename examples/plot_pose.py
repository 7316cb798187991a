"""
Articulated pose
================

A tree of limbs is matched to noisy silhouettes. Its best match tends to pile limbs on
the same pixels. Samples of the posterior show the other explanations, and ranking them
by the fit of the whole silhouette picks a better one. Last, such figures are painted
into a photograph, where gradient templates find them without any mask.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter
from skimage import data

from sklearn_recog import PoseEstimator, SilhouettePoseEstimator
from sklearn_recog.datasets import make_silhouettes
from sklearn_recog.metrics import pck_score
from sklearn_recog.plotting import PoseDisplay

masks, joints, skeleton = make_silhouettes(60, return_skeleton=True, random_state=0)
train, test = slice(45), slice(45, None)

# %%
# Silhouettes
# -----------
# We show the four test masks on which the best match is furthest off.

ranked = SilhouettePoseEstimator(skeleton=skeleton, random_state=0)
plain = SilhouettePoseEstimator(skeleton=skeleton, n_candidates=0)
for name, model in (("best match", plain), ("re-ranked", ranked)):
    model.fit(masks[train], joints[train])
    print(f"{name}: PCK {model.score(masks[test], joints[test]):.1%}")

errors = np.linalg.norm(plain.predict(masks[test]) - joints[test], axis=2).sum(axis=1)
figure, axes = plt.subplots(2, 4, figsize=(11, 6), layout="constrained")
for column, mask in zip(axes.T, masks[test][np.argsort(-errors)], strict=False):
    PoseDisplay.from_estimator(plain, mask, ax=column[0])
    PoseDisplay.from_estimator(ranked, mask, n_samples=30, ax=column[1])
axes[0, 0].set_title("Best match", loc="left")
axes[1, 0].set_title("Samples, and the re-ranked pose", loc="left")

# %%
# Photographs
# -----------
# Each figure is painted over a piece of a photograph. A short training will do here.

rng = np.random.default_rng(0)
clean, joints = make_silhouettes(60, noise=0, n_blotches=0, random_state=1)
cover = gaussian_filter(clean / 255, 1, axes=(1, 2))
scenes = [
    data.camera()[r : r + 192, c : c + 192] for r, c in rng.integers(320, size=(60, 2))
]
photos = (0.25 + 0.75 * (1 - cover)) * scenes + 190 * cover * rng.integers(
    2, size=(60, 1, 1)
)
photos = photos.astype(np.uint8)

model = PoseEstimator(skeleton=skeleton, resolution=20, n_epochs=12, random_state=0)
found = model.fit(photos[train], joints[train]).predict(photos[test])
print(f"photographs: PCK {pck_score(joints[test], found):.1%}")

figure, axes = plt.subplots(1, 4, figsize=(11, 3), layout="constrained")
for ax, photo, truth in zip(axes, photos[test], joints[test], strict=False):
    PoseDisplay.from_estimator(model, photo, n_samples=20, true_joints=truth, ax=ax)
plt.show()
