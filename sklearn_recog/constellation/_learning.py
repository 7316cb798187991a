"""Learning one category: starts, EM, discriminative steps and the threshold."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .._core import parallel_map
from ..metrics import equal_error_threshold
from ._em import Run, learn, make_search
from ._refine import refine
from ._start import separation, starts, vague_parts
from ._terms import Parts, Scene, appearance_ratios


class Category(NamedTuple):
    """A learned model, and what it makes of each training image."""

    run: Run
    threshold: float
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
    objects = [scenes[index] for index in np.flatnonzero(usable & is_object)]
    others = [scenes[index] for index in np.flatnonzero(usable & ~is_object)]
    if not objects:
        parts = vague_parts(n_parts, scenes[0].descriptors.shape[1], star)
        nothing = np.full((len(scenes), n_parts), -1)
        return Category(Run(parts, [0.0], True), np.inf, np.zeros(len(scenes)), nothing)
    options: dict[str, Any] = {"search_tol": search_tol, "n_jobs": n_jobs}
    categories = []
    for start in islice(starts(objects, others, n_parts, star, rng, n_jobs), n_init):
        run = learn(start, objects, **options, **em_options)
        if others:
            parts = refine(run.parts, objects, others, n_steps=n_refinements, **options)
            run = run._replace(parts=parts)
        search = make_search(run.parts, search_tol)
        found = [
            evidence[:2] for evidence in parallel_map(search, scenes, n_jobs=n_jobs)
        ]
        ratios, hypotheses = map(np.array, zip(*found, strict=True))
        threshold = equal_error_threshold(is_object, ratios)
        categories.append(Category(run, threshold, ratios, hypotheses))
    return max(
        categories,
        key=lambda found: float(
            separation(found.log_ratios[is_object], found.log_ratios[~is_object])
        ),
    )


def part_scores(parts: Parts, scene: Scene, hypothesis: np.ndarray) -> np.ndarray:
    """Each part's appearance log ratio under a hypothesis, 0 where it is occluded."""
    scores, seen = np.zeros(len(hypothesis)), np.flatnonzero(hypothesis >= 0)
    ratios = appearance_ratios(parts, scene.descriptors[hypothesis[seen]])
    scores[seen] = ratios[seen].diagonal()
    return scores
