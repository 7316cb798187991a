"""From an image to the graph of its superpixels, with all that merging looks at."""

import numpy as np

from .._core import kernel
from ._adjacency import region_adjacency
from ._kruskal import superpixels
from ._moments import add_point, region_moments, sum_planes
from ._pixel_cues import (
    N_VOCABULARIES,
    N_WORDS,
    PixelCues,
    opponent_channels,
    pixel_cues,
)
from ._region_graph import RegionGraph, sum_rows

N_BELIEFS = 4
_SUPERPIXEL_SCALE = 10
_SUPERPIXEL_BLUR = 0.6
_FINEST_CELL = 4
_N_CELL_SIZES = 4
_COMPANY_DISTANCE = 6


def superpixel_graph(
    image: np.ndarray, min_size: int
) -> tuple[np.ndarray, RegionGraph]:
    """Return the superpixels of a float32 ``(H, W, C)`` image, and their graph."""
    channels = opponent_channels(image)
    channels[..., 1:] *= 2
    labels = superpixels(channels, _SUPERPIXEL_SCALE, _SUPERPIXEL_BLUR, min_size)
    cues = pixel_cues(channels)
    pairs, cracks, borders = region_adjacency(labels)
    n_regions = int(labels.max()) + 1
    histograms = _count_words(cues.words, labels, n_regions)
    moments = region_moments(labels, n_regions)
    looks = [sum_planes(p, labels, n_regions) for p in (cues.colour, cues.energies)]
    words = histograms.reshape(n_regions, -1, N_WORDS)[:, :N_VOCABULARIES]
    course, normals = _trace_borders(labels, cracks, borders, len(pairs))
    return labels, RegionGraph(
        moments,
        np.hstack([*looks, _rarities(words, moments)], dtype=np.float32),
        histograms,
        _company(words, cues.words),
        np.zeros((n_regions, 2)),
        pairs,
        course,
        _contrasts(cues, labels, cracks, borders, course, normals),
        np.zeros((len(pairs), N_BELIEFS)),
    )


def _rarities(words: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Sum how rare each region's words are: overall, at the frame, and by spread."""
    area = moments[:, :1]
    frame = moments[:, 6:].sum(axis=1, keepdims=True)
    spread = moments[:, 3:4] + moments[:, 4:5]
    per_pixel = np.hstack([area, frame, moments[:, 1:3], spread]) / area
    count, at_frame, rows, cols, squares = np.einsum("rvw,rk->kvw", words, per_pixel)
    count += 1e-3
    variance = squares / count - (rows / count) ** 2 - (cols / count) ** 2
    traits = [
        np.log(count / area.sum() + 1e-3),
        np.log(at_frame / frame.sum() * area.sum() / count + 0.05),
        np.sqrt(variance.clip(0) / area.sum()),
    ]
    return np.einsum("rvw,kvw->rkv", words, traits).reshape(len(words), -1)


def _company(words: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """Weigh each region's words by how much more than chance words lie together."""
    company = np.empty(words.shape, dtype=np.float32)
    for vocabulary in range(N_VOCABULARIES):
        together = _count_neighbours(maps[vocabulary], _COMPANY_DISTANCE)
        together += together.T + 0.1
        totals = together.sum(axis=0)
        lift = (together * totals.sum() / np.outer(totals, totals)).astype(np.float32)
        company[:, vocabulary] = np.einsum("rw,wv->rv", words[:, vocabulary], lift)
    return company.reshape(len(words), -1)


def _contrasts(
    cues: PixelCues,
    labels: np.ndarray,
    cracks: np.ndarray,
    borders: np.ndarray,
    course: np.ndarray,
    normals: np.ndarray,
) -> np.ndarray:
    """Measure each border; the result is weighted by length, ready for adding."""
    lengths = course[:, :1]
    steps = _sum_across(cues.blurs, labels, cracks, borders, len(course), -1.0)
    energies = _sum_across(cues.energies, labels, cracks, borders, len(course), 1.0)
    levels = _sum_across(cues.blurs, labels, cracks, borders, len(course), 1.0)
    n_channels = len(cues.colour)
    ridges = (levels[:, n_channels:] - levels[:, :-n_channels])[:, ::n_channels]
    span = np.hypot(*normals.T)[:, np.newaxis]
    directions = normals / np.maximum(span, 1)
    means = [
        np.sqrt(np.abs(steps) / lengths),
        energies / lengths,
        ridges / lengths / np.sqrt(np.abs(ridges / lengths) + 0.5),
        np.abs(normals).sum(axis=1, keepdims=True) / lengths,
        np.abs(directions),
        *_side_distances(cues.words, course[:, 1:3] / lengths, directions),
    ]
    return np.hstack(means, dtype=np.float32) * lengths.astype(np.float32)


def _side_distances(
    words: np.ndarray, centres: np.ndarray, directions: np.ndarray
) -> list[np.ndarray]:
    """Compare the histograms either side of each border, at several distances."""
    rows, cols = (np.arange(n, dtype=np.int32) // _FINEST_CELL for n in words.shape[1:])
    shape = (int(rows[-1]) + 1, int(cols[-1]) + 1)
    cell_of_pixel = rows[:, np.newaxis] * shape[1] + cols
    cells = _count_words(words, cell_of_pixel, shape[0] * shape[1])
    distances = []
    for level in range(_N_CELL_SIZES):
        places = (centres + 0.5) / (_FINEST_CELL << level) - 0.5
        distances.append(_compare_sides(cells.reshape(*shape, -1), places, directions))
        rows, cols = (np.arange(n, dtype=np.int32) // 2 for n in shape)
        shape = (int(rows[-1]) + 1, int(cols[-1]) + 1)
        parents = rows[:, np.newaxis] * shape[1] + cols
        cells = sum_rows(cells, parents.ravel(), shape[0] * shape[1])
    return distances


@kernel(fastmath=True)
def histogram_distances(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    """The root of chi-squared, 0 to 1, between each vocabulary's counts."""
    first_total = second_total = np.float32(1e-6)
    for word in range(N_WORDS):
        first_total += first[word]
        second_total += second[word]
    for vocabulary in range(len(first) // N_WORDS):
        total = np.float32(0)
        for word in range(N_WORDS):
            index = np.uint64(vocabulary * N_WORDS + word)
            one, other = first[index] / first_total, second[index] / second_total
            total += (one - other) * (one - other) / (one + other + np.float32(1e-6))
        out[vocabulary] = np.sqrt(total / 2)


@kernel(fastmath=True)
def _add_sample(total: np.ndarray, cells: np.ndarray, row: float, col: float) -> None:
    """Add the bilinear blend of the cells around a place."""
    row = min(max(row, 0.0), cells.shape[0] - 1.0)
    col = min(max(col, 0.0), cells.shape[1] - 1.0)
    top, left = int(row), int(col)
    bottom, right = min(top + 1, cells.shape[0] - 1), min(left + 1, cells.shape[1] - 1)
    down, across = np.float32(row - top), np.float32(col - left)
    for word in range(len(total)):
        upper, lower = cells[top, left, word], cells[bottom, left, word]
        upper += across * (cells[top, right, word] - upper)
        lower += across * (cells[bottom, right, word] - lower)
        total[word] += upper + down * (lower - upper)


@kernel
def _compare_sides(
    cells: np.ndarray, places: np.ndarray, directions: np.ndarray
) -> np.ndarray:
    distances = np.empty((len(places), cells.shape[2] // N_WORDS), dtype=np.float32)
    sides = np.empty((2, cells.shape[2]), dtype=np.float32)
    for border in range(len(places)):
        down, right = directions[border, 0], directions[border, 1]
        sides[:] = 0
        for side in range(2):
            for along in (-0.6, 0.6):
                row = places[border, 0] + (2 * side - 1) * down + along * right
                col = places[border, 1] + (2 * side - 1) * right - along * down
                _add_sample(sides[side], cells, row, col)
        histogram_distances(sides[0], sides[1], distances[border])
    return distances


@kernel
def _count_words(words: np.ndarray, labels: np.ndarray, n_regions: int) -> np.ndarray:
    counts = np.zeros((n_regions, len(words) * N_WORDS), dtype=np.float32)
    for row in range(labels.shape[0]):
        for col in range(labels.shape[1]):
            region = np.uint32(labels[row, col])
            for plane in range(len(words)):
                counts[region, np.uint32(plane * N_WORDS + words[plane, row, col])] += 1
    return counts


@kernel
def _count_neighbours(words: np.ndarray, distance: int) -> np.ndarray:
    counts = np.zeros((N_WORDS, N_WORDS))
    height, width = words.shape
    for row in range(0, height, 2):
        for col in range(0, width, 2):
            counts[words[row, col], words[row, min(col + distance, width - 1)]] += 1
            counts[words[row, col], words[min(row + distance, height - 1), col]] += 1
    return counts


@kernel
def _trace_borders(
    labels: np.ndarray, cracks: np.ndarray, borders: np.ndarray, n_borders: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each border's moments, and the sum of its normals towards the higher label."""
    flat, width = labels.ravel(), labels.shape[1]
    course, normals = np.zeros((n_borders, 6)), np.zeros((n_borders, 2))
    for crack in range(len(cracks)):
        first, second = cracks[crack, 0], cracks[crack, 1]
        axis = 0 if second - first == width else 1
        row, col = first // width + (1 - axis) / 2, first % width + axis / 2
        add_point(course, borders[crack], row, col)
        normals[borders[crack], axis] += 1 if flat[first] < flat[second] else -1
    return course, normals


@kernel
def _sum_across(
    planes: np.ndarray,
    labels: np.ndarray,
    cracks: np.ndarray,
    borders: np.ndarray,
    n_borders: int,
    sign: float,
) -> np.ndarray:
    """Sum, along each border, the higher label's side plus `sign` times the other."""
    flat, values = labels.ravel(), planes.reshape(len(planes), -1)
    sums = np.zeros((n_borders, len(planes)))
    for crack in range(len(cracks)):
        low, high = np.uint32(cracks[crack, 0]), np.uint32(cracks[crack, 1])
        if flat[low] > flat[high]:
            low, high = high, low
        border = np.uint32(borders[crack])
        for plane in range(len(planes)):
            sums[border, plane] += values[plane, high] + sign * values[plane, low]
    return sums
