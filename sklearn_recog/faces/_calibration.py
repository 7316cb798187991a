"""Held-out distances, and the thresholds that follow from them."""

from collections.abc import Iterator

import numpy as np

from ._pca import Spectrum

_ENOUGH_IMAGES = 1000
_LARGEST_GROUP = 32
_FOLDS = 10
# 1 / (1 + s^8) is the sum of -p / (s - p) / 8 over these poles and their conjugates.
_POLES = np.exp(1j * np.pi * np.array([1, 3, 5, 7]) / 8)[:, np.newaxis]


def strangers_errors(
    spectrum: Spectrum, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Training images, and their distances from a face space without their person.

    Nothing is refitted. Taking a few rows out changes the scatter S by low rank, so
    the Woodbury identity gives the new ``(S - p)^-1`` for any p; and the projection
    off face space, a step function of S, is a sum of a few of those.
    """
    count, scatter = len(spectrum.components), spectrum.scatter
    last = scatter[count - 1]
    cutoff = np.sqrt(last * scatter[count : count + 1].max(initial=last / 16))
    if count == len(spectrum.mean):  # face space is all there is
        return np.arange(len(codes)), np.zeros(len(codes))
    inverse = 1 / (scatter / cutoff - _POLES)
    images, errors = [], []
    for groups in _people(codes):
        size = groups.shape[1]
        rows = spectrum.coordinates[groups] / np.sqrt(cutoff)
        # What lies past the known components counts as each row's own direction.
        rest = (spectrum.energies[groups] / cutoff - np.vecdot(rows, rows)).clip(0)
        products = np.einsum("gir,gjr->gijr", rows, rows).reshape(-1, len(scatter))
        forms = products @ inverse.real.T + 1j * (products @ inverse.imag.T)
        forms = np.moveaxis(forms.reshape(-1, size, size, len(_POLES)), 3, 1)
        rest = rest[:, np.newaxis]
        forms = forms + (rest / (rest - _POLES))[..., np.newaxis] * np.eye(size)
        shift = np.eye(size) + 1 / (len(codes) - size)  # the mean moves away too
        forms = forms @ shift
        without = shift @ np.linalg.solve(np.eye(size) - forms, forms)
        terms = -_POLES * without.diagonal(axis1=2, axis2=3)
        images.append(groups.ravel())
        errors.append(terms.real.mean(axis=1).ravel())
    return np.concatenate(images), np.sqrt(cutoff * np.concatenate(errors).clip(0))


def _people(codes: np.ndarray) -> Iterator[np.ndarray]:
    """Yield arrays ``(n_groups, size)`` of images that are held out together.

    A group is a person, or part of one who has very many of the images.
    """
    largest = max(1, min(_LARGEST_GROUP, len(codes) // 4))
    order = np.argsort(codes, kind="stable")
    starts = np.flatnonzero(_ranks(codes[order]) % largest == 0)
    sizes = np.diff(starts, append=len(codes))
    stride = max(1, len(codes) // _ENOUGH_IMAGES)
    starts, sizes = starts[::stride], sizes[::stride]
    for size in np.unique(sizes):
        groups = order[starts[sizes == size, np.newaxis] + np.arange(size)]
        yield from np.array_split(groups, -(-groups.size * size // _LARGEST_GROUP**2))


def _ranks(sorted_codes: np.ndarray) -> np.ndarray:
    return np.arange(len(sorted_codes)) - np.searchsorted(sorted_codes, sorted_codes)


def known_folds(codes: np.ndarray) -> Iterator[np.ndarray]:
    """Yield masks of held-out images whose person keeps others in the gallery."""
    order = np.argsort(codes, kind="stable")
    order = order[np.bincount(codes)[codes[order]] > 1]
    stride, n_held_out = max(_FOLDS, len(order) // _ENOUGH_IMAGES), 0
    for fold in range(min(_FOLDS, len(order))):
        if n_held_out >= _ENOUGH_IMAGES:
            return
        mask = np.zeros(len(codes), dtype=bool)
        mask[order[fold::stride]] = True
        n_held_out += mask.sum()
        yield mask


def upper_bound(values: np.ndarray, rate: float) -> float:
    """What a share `rate` of new values is expected to exceed."""
    rank = (len(values) + 1) * (1 - rate)
    return float(np.interp(rank, np.arange(1, len(values) + 1), np.sort(values)))


def identity_threshold(
    distances: np.ndarray, is_face: np.ndarray, kept_shares: np.ndarray, rate: float
) -> float:
    """The distance at which the two tests together refuse `rate` of known people.

    `kept_shares` is the share of each image's person that stayed in the gallery. The
    chance of finding no close image falls about inversely with their number, so a
    refusal against that smaller gallery counts for only this share of one.
    """
    order = np.argsort(-distances[is_face])
    refused = np.count_nonzero(~is_face) + np.cumsum(kept_shares[is_face][order])
    if not len(order):
        return float(distances.max())
    allowed = rate * (len(distances) + 1)
    return float(np.interp(allowed, refused, distances[is_face][order]))
