"""Region measures of segmentations against one or several truths an image."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from .._core import per_image, read_label_maps


class Overlaps(NamedTuple):
    """The non-zero cells of a contingency table, and its margins."""

    true_region: np.ndarray
    region: np.ndarray
    shared: np.ndarray
    true_areas: np.ndarray
    areas: np.ndarray


def run_bounds(*maps: np.ndarray) -> np.ndarray:
    """Where any of the flat `maps` changes, between 0 and their length.

    Regions are coherent, so there are far fewer such runs to sort than pixels.
    """
    changes = np.ones(len(maps[0]) + 1, dtype=bool)
    changes[1:-1] = False
    for labels in maps:
        changes[1:-1] |= labels[1:] != labels[:-1]
    return np.flatnonzero(changes)


def overlaps(truth: np.ndarray, labels: np.ndarray) -> Overlaps:
    """Count the pixels shared by each pair of regions."""
    truth, labels = truth.ravel(), labels.ravel()
    bounds = run_bounds(truth, labels)
    starts, lengths = bounds[:-1], np.diff(bounds)
    rows = np.unique(truth[starts], return_inverse=True)[1]
    names, columns = np.unique(labels[starts], return_inverse=True)
    cells, cell_of_run = np.unique(rows * len(names) + columns, return_inverse=True)
    return Overlaps(
        cells // len(names),
        cells % len(names),
        np.bincount(cell_of_run, lengths),
        np.bincount(rows, lengths),
        np.bincount(columns, lengths),
    )


def covering_terms(truths: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The covered and the total area of one image's truths, ready for pooling."""
    covered = 0.0
    for truth in truths:
        true_region, region, shared, true_areas, areas = overlaps(truth, labels)
        union = true_areas[true_region] + areas[region] - shared
        best = np.zeros(len(true_areas))
        np.maximum.at(best, true_region, shared / union)
        covered += float(best @ true_areas)
    return covered, float(truths.size)


def paired_maps(y_true: Any, y_pred: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each image's truths ``(k, H, W)`` and its segmentation ``(H, W)``."""
    predictions = per_image(y_pred, len(y_pred), "y_pred")
    if not predictions:
        raise ValueError("y_pred holds no segmentation.")
    for index, truth in enumerate(per_image(y_true, len(predictions), "y_true")):
        labels = np.atleast_2d(predictions[index])
        (labels,) = read_label_maps(labels, labels.shape, f"entry {index} of y_pred")
        yield read_label_maps(truth, labels.shape, f"entry {index} of y_true"), labels


def segmentation_covering(y_true: Any, y_pred: Any) -> float:
    """Covering of the true regions by the segmentations; higher is better.

    Each true region takes its best intersection over union with a predicted
    region. These are weighted by area and pooled over all truths of all images.

    Parameters
    ----------
    y_true : sequence of length n_images
        One label map, or several, for each image.
    y_pred : sequence of length n_images
        One label map for each image. The rows of a 2-D array are flattened maps.

    Returns
    -------
    covering : float
        From 0 to 1.

    Examples
    --------
    >>> from sklearn_recog.metrics import segmentation_covering
    >>> segmentation_covering([[[0, 0], [1, 1]]], [[[0, 0], [0, 0]]])
    0.5
    """
    terms = [covering_terms(*pair) for pair in paired_maps(y_true, y_pred)]
    covered, area = np.sum(terms, axis=0)
    return float(covered / area)


def probabilistic_rand_index(y_true: Any, y_pred: Any) -> float:
    """Share of pixel pairs on which segmentation and truth agree; higher is better.

    The mean is taken over each image's truths, then over the images.

    Parameters
    ----------
    y_true : sequence of length n_images
        One label map, or several, for each image.
    y_pred : sequence of length n_images
        One label map for each image. The rows of a 2-D array are flattened maps.

    Returns
    -------
    index : float
        From 0 to 1.

    Examples
    --------
    >>> from sklearn_recog.metrics import probabilistic_rand_index
    >>> round(probabilistic_rand_index([[[0, 0], [1, 1]]], [[[0, 0], [0, 0]]]), 3)
    0.333
    """
    return _mean_over_truths(table_rand_index, y_true, y_pred)


def variation_of_information(y_true: Any, y_pred: Any) -> float:
    """Information that segmentation and truth do not share; lower is better.

    The mean is taken over each image's truths, then over the images.

    Parameters
    ----------
    y_true : sequence of length n_images
        One label map, or several, for each image.
    y_pred : sequence of length n_images
        One label map for each image. The rows of a 2-D array are flattened maps.

    Returns
    -------
    variation : float
        In bits.

    Examples
    --------
    >>> from sklearn_recog.metrics import variation_of_information
    >>> variation_of_information([[[0, 0], [1, 1]]], [[[0, 0], [0, 0]]])
    1.0
    """
    return _mean_over_truths(table_variation, y_true, y_pred)


def _mean_over_truths(measure: Any, y_true: Any, y_pred: Any) -> float:
    means = [
        np.mean([measure(overlaps(truth, labels)) for truth in truths])
        for truths, labels in paired_maps(y_true, y_pred)
    ]
    return float(np.mean(means))


def table_rand_index(table: Overlaps) -> float:
    n_pixels = table.areas.sum()
    margins = table.areas @ table.areas + table.true_areas @ table.true_areas
    disagreements = margins - 2 * table.shared @ table.shared
    return 1 - disagreements / max(n_pixels * (n_pixels - 1), 1)


def table_variation(table: Overlaps) -> float:
    margins = _bits(table.areas) + _bits(table.true_areas)
    return max(2 * _bits(table.shared) - margins, 0.0)


def _bits(counts: np.ndarray) -> float:
    return entr(counts / counts.sum()).sum() / np.log(2)
