"""Searching a photograph, over position and size, with a tree of typed templates."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._core import resize, scaled_shape
from .._parts._templates import score_templates
from ..features._gradients import gradient_histograms
from ..features._pyramid import pyramid_scales
from ._inference import (
    Placements,
    Tree,
    best_matches,
    pass_messages,
    root_scores,
    sample_matches,
)

CELL = 4
_LEVELS_PER_OCTAVE = 4
# Sizes given in pixels are searched only within these shares of the longer side.
_USUAL_SHARES = (1 / 8, 1.5)
_ORIENTATIONS = 9
_COLOUR = 1 / 100
_FLOOR = 2.0


class PoseModel(NamedTuple):
    """P parts of T types. A part at cell (i, j) is centred on (i + 0.5, j + 0.5)."""

    projection: np.ndarray  # (channels, raw channels)
    feature_mean: np.ndarray  # (raw channels,)
    templates: np.ndarray  # (P, T, channels, side, side); the side is odd
    tree: Tree


class Search(NamedTuple):
    """What to look for."""

    n_joints: int
    resolution: int  # cells across a subject
    shares: tuple[float, float]  # its sizes, against the image's longer side
    pixels: tuple[float, float] | None  # further sizes


def raw_features(image: np.ndarray, padding: int) -> np.ndarray:
    """Gradient histograms and two planes of colour, ``(raw channels, rows, cols)``."""
    gradients = gradient_histograms(
        image, CELL, _ORIENTATIONS, (padding, padding), _FLOOR
    )
    colour = np.zeros((2, *gradients.shape[1:]), dtype=np.float32)
    if image.ndim == 3 and image.shape[2] == 3:
        rows, cols = np.subtract(gradients.shape[1:], 2 * padding)
        red, green, blue = np.moveaxis(resize(image, (rows, cols)), 2, 0)
        opponents = np.array([red - green, (red + green) / 2 - blue])
        inner = colour[:, padding : padding + rows, padding : padding + cols]
        inner[:] = _COLOUR * 30 * np.tanh(opponents / 30)
    return np.concatenate([gradients, colour])


def describe(model: PoseModel, image: np.ndarray) -> np.ndarray:
    """Reduced features, padded so that a template can be centred on every cell."""
    raw = raw_features(image, model.templates.shape[-1] // 2)
    raw -= model.feature_mean[:, np.newaxis, np.newaxis]
    return np.tensordot(model.projection, raw, axes=1)


def part_scores(model: PoseModel, features: np.ndarray) -> np.ndarray:
    """Score each type of each part at each cell: ``(P, T, rows, cols)``."""
    templates = model.templates
    scores = score_templates(features, templates.reshape(-1, *templates.shape[2:]))
    return scores.reshape(*templates.shape[:2], *scores.shape[1:])


def best_placement(tree: Tree, scores: np.ndarray) -> tuple[float, Placements]:
    """The best score on one level, and its placement. `scores` is overwritten."""
    beliefs = pass_messages(tree, scores, [scores.shape[2:]], overwrite=True)
    roots = root_scores(beliefs)
    return float(roots.max()), best_matches(beliefs, roots.argmax())


def _levels(
    model: PoseModel, search: Search, image: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the part scores of each level, and a cell's size there in pixels."""
    length = max(image.shape[:2])
    least, greatest = np.multiply(search.shares, length)
    if search.pixels is not None:
        least = min(least, max(search.pixels[0], _USUAL_SHARES[0] * length))
        greatest = max(greatest, min(search.pixels[1], _USUAL_SHARES[1] * length))
    source, cells = image, search.resolution
    for scale in pyramid_scales(cells / greatest, cells / least, _LEVELS_PER_OCTAVE):
        rows, cols = scaled_shape(image.shape, scale)
        resized = resize(source, (CELL * rows, CELL * cols))
        if source is image and scale * CELL < 0.5:  # spares a large image more passes
            source = resized
        scores = part_scores(model, describe(model, resized))
        yield scores, np.divide(image.shape[:2], (rows, cols))


def find_pose(model: PoseModel, search: Search, image: np.ndarray) -> np.ndarray:
    """The joints ``(J, 2)`` of the best match."""
    found = []
    for scores, step in _levels(model, search, image):
        score, placement = best_placement(model.tree, scores)
        found.append((score, (placement.cells[0] + 0.5) * step - 0.5))
    return max(found, key=lambda match: match[0])[1][: search.n_joints]


def sample_poses(
    model: PoseModel, search: Search, image: np.ndarray, n_samples: int, seed: int
) -> np.ndarray:
    """Draw joints ``(n_samples, J, 2)`` from the posterior over all levels."""
    levels, steps = zip(*_levels(model, search, image), strict=True)
    scores = np.dstack([level.reshape(*level.shape[:2], -1) for level in levels])
    shapes = [level.shape[2:] for level in levels]
    beliefs = pass_messages(model.tree, scores, shapes, total=True, overwrite=True)
    drawn = sample_matches(beliefs, n_samples, np.random.RandomState(seed))
    cells = drawn.cells[:, : search.n_joints]
    return (cells + 0.5) * np.array(steps)[drawn.levels, np.newaxis] - 0.5
