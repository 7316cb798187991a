"""Learning one category: starts, EM, discriminative steps and the threshold."""

from collections.abc import Sequence
from itertools import compress, islice
from typing import Any, NamedTuple

import numpy as np

from .._core import parallel_map
from ..metrics import equal_error_threshold
from ._em import Run, learn, make_search
from ._refine import refine
from ._start import separation, starts, vague_parts
from ._terms import Parts, Scene, appearance_ratios

_GAP_SHARE = 0.15


class Category(NamedTuple):
    """A learned model, and what it makes of each training image."""

    run: Run
    threshold: float
    slope: float
    log_ratios: np.ndarray
    hypotheses: np.ndarray


def learn_category(
    scenes: Sequence[Scene],
    is_object: np.ndarray,
    rng: np.random.RandomState,
    *,
    n_parts: int,
    star: bool,
    n_init: int,
    n_refinements: int,
    search_tol: float,
    n_jobs: int | None,
    **em_options: Any,
) -> Category:
    """Keep the run that best separates the objects from the other images.

    The threshold is infinite if no object has a feature.
    """
    usable = np.array([len(scene.regions) > 0 for scene in scenes])
    objects = list(compress(scenes, usable & is_object))
    others = list(compress(scenes, usable & ~is_object))
    if not objects:
        parts = vague_parts(n_parts, scenes[0].descriptors.shape[1], star)
        nothing = np.full((len(scenes), n_parts), -1)
        return Category(
            Run(parts, [0.0], True), np.inf, 0.0, np.zeros(len(scenes)), nothing
        )
    options: dict[str, Any] = {"search_tol": search_tol, "n_jobs": n_jobs}
    runs = [
        learn(start, objects, **options, **em_options)
        for start in islice(starts(objects, others, n_parts, star, rng), n_init)
    ]

    def merit(run: Run) -> float:
        ratios, _ = _evaluate(run.parts, [*objects, *others], **options)
        return float(separation(ratios[: len(objects)], ratios[len(objects) :]))

    run = max(runs, key=merit) if n_init > 1 else runs[0]
    if others:
        parts = refine(run.parts, objects, others, n_steps=n_refinements, **options)
        run = run._replace(parts=parts)
    ratios, hypotheses = _evaluate(run.parts, scenes, **options)
    # The best chance match is an extreme value, and a Gumbel law moves by its scale
    # for each factor e in the number of chances.
    slope = float(ratios[usable & ~is_object].std() * 6**0.5 / np.pi) if others else 0.0
    return Category(run, _threshold(ratios, is_object), slope, ratios, hypotheses)


def _evaluate(
    parts: Parts, scenes: Sequence[Scene], search_tol: float, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each scene's log ratio and best hypothesis."""
    found = parallel_map(make_search(parts, search_tol), scenes, n_jobs=n_jobs)
    ratios, hypotheses = zip(*(evidence[:2] for evidence in found), strict=True)
    return np.array(ratios), np.array(hypotheses)


def _threshold(ratios: np.ndarray, is_object: np.ndarray) -> float:
    """The log ratio of equal error.

    If the classes are separate, any point of the gap will do. New objects score far
    lower than those that the model was fitted to, so it is one near the bottom.
    """
    highest, lowest = ratios[~is_object].max(), ratios[is_object].min()
    if highest < lowest:
        return float(highest + _GAP_SHARE * (lowest - highest))
    return equal_error_threshold(is_object, ratios)


def part_scores(parts: Parts, scene: Scene, hypothesis: np.ndarray) -> np.ndarray:
    """Each part's appearance log ratio under a hypothesis, 0 where it is occluded."""
    scores, seen = np.zeros(len(hypothesis)), np.flatnonzero(hypothesis >= 0)
    ratios = appearance_ratios(parts, scene.descriptors[hypothesis[seen]])
    scores[seen] = ratios[seen].diagonal()
    return scores
