"""A start for EM: parts that recur at steady offsets in the objects, not elsewhere.

Random features are refined into candidate parts and ranked by how well their best
match tells objects from other images. One becomes the landmark, and the others join it
one at a time, each at its most frequent offset.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from .._core import kernel
from ._em import FEWEST_IMAGINARY, fit_leaves
from ._terms import LOG_2PI, Parts, Scene, log_places, patterns, relative

STAR_LANDMARKS = 4
_N_IMAGES = 200  # of objects, and of others
_N_CANDIDATES = 1200
_N_KEPT = 150
_N_ROOTS = 8  # landmarks tried before new candidates are drawn
_N_ANCHORS = 3  # places an image where the landmark is tried
_REFINEMENTS = 3
_TRUSTED = 0.3  # share of the objects taken to show a candidate
_MOST_ALIKE = 0.8  # cosine between two candidates that are kept
_MOST_SHARED = 0.3  # share of the objects where two parts may take one feature
_NEAREST = 0.8  # radii between two parts within an octave of each other
_SCALE_SPREAD = 0.25
_FITTED = 0.7  # share of the objects, the best matched, that the start is fitted to


def starts(
    objects: Sequence[Scene],
    others: Sequence[Scene],
    n_parts: int,
    star: bool,
    rng: np.random.RandomState,
) -> Iterator[Parts]:
    """Yield starts without end, each with another landmark. Scenes have features."""
    objects, others = _sample(objects, rng), _sample(others, rng)
    while True:
        means = _candidates(objects, others, rng)
        for root in range(min(_N_ROOTS, len(means))):
            hypotheses = _grow(means, root, objects, others, n_parts)
            yield _from_hypotheses(objects, hypotheses, star)


def _sample(scenes: Sequence[Scene], rng: np.random.RandomState) -> list[Scene]:
    return [scenes[index] for index in rng.permutation(len(scenes))[:_N_IMAGES]]


def separation(objects: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The gap between two groups' mean scores over their spread, along axis 0."""
    if not len(others):
        return objects.mean(axis=0)
    spread = np.sqrt(objects.var(axis=0) + others.var(axis=0) + 1)
    return (objects.mean(axis=0) - others.mean(axis=0)) / spread


def _best_matches(
    means: np.ndarray, scenes: Sequence[Scene]
) -> tuple[np.ndarray, np.ndarray]:
    """The score and the index ``(scenes, candidates)`` of each best feature."""
    scores = np.empty((len(scenes), len(means)), np.float32)
    features = np.empty(scores.shape, np.intp)
    for index, scene in enumerate(scenes):
        products = means @ scene.descriptors.T
        features[index] = products.argmax(axis=1)
        scores[index] = products[np.arange(len(means)), features[index]]
    return scores, features


def _candidates(
    objects: Sequence[Scene], others: Sequence[Scene], rng: np.random.RandomState
) -> np.ndarray:
    """Mean appearances ``(at most _N_KEPT, D)``, distinct, the best first."""
    seeds = []
    for index in rng.randint(len(objects), size=_N_CANDIDATES):
        # Small features abound, and would otherwise crowd out the large.
        weights = np.cumsum(objects[index].regions[:, 2])
        chosen = np.searchsorted(weights, rng.uniform(0, weights[-1]))
        seeds.append(objects[index].descriptors[chosen])
    means = np.array(seeds)
    for _ in range(_REFINEMENTS):
        scores, features = _best_matches(means, objects)
        good = scores >= np.quantile(scores, 1 - _top_share(len(objects)), axis=0)
        means = np.zeros_like(means)
        for scene, chosen, used in zip(objects, features, good, strict=True):
            means[used] += scene.descriptors[chosen[used]]
        means /= good.sum(axis=0, dtype=np.float32)[:, np.newaxis]
    merit = separation(*(_best_matches(means, group)[0] for group in (objects, others)))
    directions = means / (np.linalg.norm(means, axis=1, keepdims=True) + 1e-12)
    alike = directions @ directions.T > _MOST_ALIKE
    kept: list[int] = []
    for candidate in np.argsort(-merit, kind="stable"):
        if len(kept) < _N_KEPT and not alike[candidate, kept].any():
            kept.append(candidate)
    return means[kept]


def _top_share(n_objects: int) -> float:
    """The share of the objects trusted to show a part; more when they are few."""
    return min(1.0, max(_TRUSTED, 10 / n_objects))


def _spread(offsets: np.ndarray) -> np.ndarray:
    """A first guess at a part's deviation; the landmark's radius is uncertain too."""
    return 0.3 + 0.1 * np.hypot(offsets[..., 0], offsets[..., 1])


def _usual_offsets(
    means: np.ndarray, root: int, objects: Sequence[Scene]
) -> np.ndarray:
    """The mode ``(candidates, 3)`` of each candidate's offset from the `root`."""
    scores, features = _best_matches(means, objects)
    trusted = scores[:, root] >= np.quantile(
        scores[:, root], 1 - _top_share(len(objects))
    )
    regions = np.array(
        [
            objects[index].regions[features[index]]
            for index in np.flatnonzero(trusted).tolist()
        ]
    )
    modes = np.empty((len(means), 3))
    for candidate in range(len(means)):
        offsets = relative(regions[:, candidate], regions[:, root])
        squares = np.square(offsets[:, np.newaxis] - offsets)
        distances = squares[..., :2].sum(axis=2) / _spread(offsets) ** 2
        nearness = np.exp(-0.25 * (distances + squares[..., 2] / _SCALE_SPREAD**2))
        weights = nearness[:, nearness.sum(axis=0).argmax()]
        modes[candidate] = weights @ offsets / weights.sum()
    return modes


def _match_around(
    means: np.ndarray, root: int, offsets: np.ndarray, scenes: Sequence[Scene]
) -> tuple[np.ndarray, np.ndarray]:
    """Log ratios and features ``(scenes, anchors, candidates)`` around the `root`.

    A candidate that fits worse than clutter is occluded: 0 and -1.
    """
    springs = np.column_stack([offsets, _spread(offsets)]).astype(np.float32)
    peaks = 2 * springs[:, 2] - np.log(springs[:, 3] ** 2 * _SCALE_SPREAD)
    peaks -= 1.5 * LOG_2PI
    lengths = np.square(means).sum(axis=1, keepdims=True)
    scores = np.empty((len(scenes), _N_ANCHORS, len(means)), np.float32)
    features = np.empty(scores.shape, np.intp)
    for scene, score, feature in zip(scenes, scores, features, strict=True):
        ratios = means @ scene.descriptors.T - lengths / 2
        anchors = np.resize(np.argsort(-ratios[root])[:_N_ANCHORS], _N_ANCHORS)
        _best_near(ratios, log_places(scene), anchors, springs, score, feature)
        score += peaks - scene.log_density
        occluded = score < 0
        score[occluded], feature[occluded] = 0, -1
        score[:, root], feature[:, root] = ratios[root, anchors], anchors
    return scores, features


def _overlapping(offsets: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Which offsets are regions so like `taken` that they would count it twice."""
    distances = np.hypot(*(offsets[:, :2] - taken[:2]).T)
    near = distances < _NEAREST * np.exp(np.minimum(offsets[:, 2], taken[2]))
    return near & (np.abs(offsets[:, 2] - taken[2]) < np.log(2))


def _grow(
    means: np.ndarray,
    root: int,
    objects: Sequence[Scene],
    others: Sequence[Scene],
    n_parts: int,
) -> np.ndarray:
    """Choose companions for `root`, and return each object's hypothesis."""
    offsets, n_objects = _usual_offsets(means, root, objects), len(objects)
    scores, features = _match_around(means, root, offsets, [*objects, *others])
    chosen, totals = [root], scores[..., root]
    unused, distinct = np.arange(len(means)) != root, np.ones(len(means), bool)
    while True:
        picked = features[np.arange(n_objects), totals[:n_objects].argmax(axis=1)]
        if len(chosen) == n_parts or not unused.any():
            break
        visible = picked[picked[:, chosen[-1]] >= 0]
        shared = (visible == visible[:, chosen[-1:]]).sum(axis=0)
        distinct &= shared <= _MOST_SHARED * len(visible)
        distinct &= ~_overlapping(offsets, offsets[chosen[-1]])
        trials = (totals[..., np.newaxis] + scores).max(axis=1)
        merits = separation(trials[:n_objects], trials[n_objects:])
        part = int(np.lexsort((merits, distinct, unused))[-1])
        chosen.append(part)
        totals, unused[part] = totals + scores[..., part], False
    hypotheses = np.full((n_objects, n_parts), -1)
    hypotheses[:, : len(chosen)] = picked[:, chosen]
    best = totals[:n_objects].max(axis=1)
    hypotheses[best < np.quantile(best, 1 - max(_FITTED, _top_share(n_objects)))] = -1
    return hypotheses


@kernel(fastmath=True)
def _best_near(
    ratios: np.ndarray,
    places: np.ndarray,
    anchors: np.ndarray,
    springs: np.ndarray,
    scores: np.ndarray,
    features: np.ndarray,
) -> None:
    """For each anchor and candidate, the best other feature on a round spring."""
    rows, cols, sizes = places[0], places[1], places[2]
    terms, size_size = (
        np.empty(len(rows), np.float32),
        np.float32(0.5 / _SCALE_SPREAD**2),
    )
    for slot in range(len(anchors)):
        anchor = anchors[slot]
        radius = np.exp(sizes[anchor])
        for candidate in range(len(springs)):
            spring, looks = springs[candidate], ratios[candidate]
            row, col = (
                rows[anchor] + radius * spring[0],
                cols[anchor] + radius * spring[1],
            )
            size, stiffness = (
                sizes[anchor] + spring[2],
                np.float32(0.5) / (radius * spring[3]) ** 2,
            )
            for index in range(len(terms)):
                moved = (rows[index] - row) ** 2 + (cols[index] - col) ** 2
                terms[index] = (
                    looks[index]
                    - stiffness * moved
                    - size_size * (sizes[index] - size) ** 2
                )
            terms[anchor] = -1e30
            best, top = 0, terms[0]
            for index in range(len(terms)):
                if terms[index] > top:
                    best, top = index, terms[index]
            scores[slot, candidate], features[slot, candidate] = top, best


def vague_parts(n_parts: int, n_components: int, star: bool) -> Parts:
    """Parts that look like clutter, and lie loosely around the landmark."""
    n_landmarks = min(n_parts, STAR_LANDMARKS) if star else n_parts
    return Parts(
        np.zeros((n_parts, n_components)),
        np.ones((n_parts, n_components)),
        np.zeros((n_landmarks, n_parts, 3)),
        np.tile(np.eye(2 * n_parts), (n_landmarks, 1, 1)),
        np.full((n_landmarks, n_parts), _SCALE_SPREAD**2),
        np.full(n_parts, 0.5) if star else np.full(2**n_parts, 0.5**n_parts),
    )


def _from_hypotheses(
    objects: Sequence[Scene], hypotheses: np.ndarray, star: bool
) -> Parts:
    """Fit independent parts to one hypothesis an object."""
    n_parts, seen = hypotheses.shape[1], hypotheses >= 0
    pairs = list(zip(objects, hypotheses, strict=True))
    looks = np.array([scene.descriptors[chosen] for scene, chosen in pairs], float)
    regions = np.array([scene.regions[chosen] for scene, chosen in pairs])
    vague = vague_parts(n_parts, looks.shape[2], star)
    counts = seen.sum(axis=0)
    means = np.einsum("np,npd->pd", seen, looks) / (counts[:, None] + FEWEST_IMAGINARY)

    n_landmarks = len(vague.offsets)
    offsets = relative(regions[:, np.newaxis], regions[:, :n_landmarks, np.newaxis])
    both = seen[:, np.newaxis] & seen[:, :n_landmarks, np.newaxis]
    powers = np.insert(offsets, 0, 1, axis=3) * both[..., np.newaxis]
    moments = np.einsum("nlpi,nlpj->lpij", powers, powers)
    centres = moments[..., 0, 1:] / np.maximum(moments[..., 0, :1], 1)
    spreads = np.repeat(_spread(centres), 2, axis=1)
    guess = vague._replace(
        offsets=centres,
        shape_covariances=vague.shape_covariances * spreads[..., None] ** 2,
    )
    visible = np.clip(counts / len(objects), 0.3, 0.8)
    if not star:
        visible = np.where(patterns(n_parts), visible, 1 - visible).prod(axis=1)
    layout, covariances, variances = fit_leaves(guess, FEWEST_IMAGINARY, moments)
    return Parts(
        means, vague.appearance_variances, layout, covariances, variances, visible
    )
