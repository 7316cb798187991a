"""What the Displays of the two part models share."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted


def part_colours(n_parts: int) -> np.ndarray:
    """One colour a part, the same in a model and in its matches."""
    from matplotlib.colors import hsv_to_rgb

    # Not the brightest yellow and cyan, which are lost on white.
    hues = np.arange(n_parts) / n_parts
    return hsv_to_rgb(np.column_stack([hues, np.tile((1, 0.88), (n_parts, 1))]))


def category_to_draw(estimator: Any, label: Any) -> int:
    """The index of the one object class that `label` stands for."""
    check_is_fitted(estimator)
    index = estimator._chosen_object(label)
    if index is None:
        raise ValueError(f"Choose label= among {estimator.object_classes_.tolist()}.")
    return index
