"""The point of a ROC curve where both kinds of error are equally frequent."""

from typing import Any

import numpy as np


def _equal_error(y_true: Any, y_score: Any, pos_label: Any) -> tuple[float, float]:
    from sklearn.metrics import roc_curve  # slow to import

    classes = np.unique(y_true)
    if len(classes) != 2:
        raise ValueError(f"y_true must hold two classes; it holds {len(classes)}.")
    if pos_label is None:
        pos_label = classes[1]
    elif pos_label not in classes.tolist():
        raise ValueError(f"pos_label={pos_label!r} is not among {classes.tolist()}.")
    false_alarms, hits, scores = roc_curve(
        y_true, y_score, pos_label=pos_label, drop_intermediate=False
    )
    excess = false_alarms - (1 - hits)  # rises strictly from -1 to 1
    # Each point of the curve holds between its score and the next lower one.
    scores = np.concatenate([scores[1:2], scores[1:], scores[-1:]])
    cuts = (scores[:-1] + scores[1:]) / 2
    return float(np.interp(0, excess, hits)), float(np.interp(0, excess, cuts))


def equal_error_accuracy(y_true: Any, y_score: Any, *, pos_label: Any = None) -> float:
    """Share correct at the ROC equal-error point: one less the equal error rate.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        Labels of two classes.
    y_score : array-like of shape (n_samples,)
        Scores, higher for the positive class.
    pos_label : label, default=None
        By default the later class in sorted order, as for ``decision_function``.

    Returns
    -------
    accuracy : float
        Interpolated along the curve; 0.5 is chance.

    Examples
    --------
    >>> from sklearn_recog.metrics import equal_error_accuracy
    >>> equal_error_accuracy([0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 3, 5, 4, 6, 7, 8])
    0.75
    """
    return _equal_error(y_true, y_score, pos_label)[0]


def equal_error_threshold(y_true: Any, y_score: Any, *, pos_label: Any = None) -> float:
    """Score above which misses and false alarms are equally frequent.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        Labels of two classes.
    y_score : array-like of shape (n_samples,)
        Scores, higher for the positive class.
    pos_label : label, default=None
        By default the later class in sorted order, as for ``decision_function``.

    Returns
    -------
    threshold : float
        The middle of the gap if the classes are separate.

    Examples
    --------
    >>> from sklearn_recog.metrics import equal_error_threshold
    >>> equal_error_threshold([0, 0, 1, 1], [1, 2, 4, 9])
    3.0
    """
    return _equal_error(y_true, y_score, pos_label)[1]
