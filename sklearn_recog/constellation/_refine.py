"""Discriminative steps on the appearance means, after EM.

EM makes the parts fit the objects, whether or not they also fit other images. These
steps follow the gradient of the log ratio: up on the objects and down on the other
images, each weighted by how near it comes to being misjudged.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import log_expit, softmax

from .._core import parallel_map
from ..metrics import equal_error_threshold
from ._em import Search, expect, make_search
from ._terms import Parts, Scene

_STEP = 0.5
_SOFTNESS = 0.5  # of the weights, in deviations of the log ratio within a group


def refine(
    parts: Parts,
    objects: Sequence[Scene],
    others: Sequence[Scene],
    *,
    n_steps: int,
    search_tol: float,
    n_jobs: int | None = None,
) -> Parts:
    """Take `n_steps` steps that set the log ratios of the two groups apart."""
    is_object = np.arange(len(objects) + len(others)) < len(objects)
    for _ in range(n_steps):
        step = partial(
            _gradient, make_search(parts, search_tol), parts.appearance_means
        )
        results = parallel_map(step, [*objects, *others], n_jobs=n_jobs)
        ratios, gradients = map(np.array, zip(*results, strict=True))
        spread = np.sqrt((ratios[is_object].var() + ratios[~is_object].var()) / 2 + 1)
        margins = (ratios - equal_error_threshold(is_object, ratios)) / (
            _SOFTNESS * spread
        )
        weights = np.append(
            softmax(log_expit(-margins[is_object])),
            -softmax(log_expit(margins[~is_object])),
        )
        means = parts.appearance_means + _STEP * np.tensordot(weights, gradients, 1)
        parts = parts._replace(appearance_means=means)
    return parts


def _gradient(
    search: Search, means: np.ndarray, scene: Scene
) -> tuple[float, np.ndarray]:
    """An image's log ratio, and its gradient in the means times their variances."""
    log_ratio, (counts, sums, _), _ = expect(search, scene)
    return log_ratio, sums - counts * means
