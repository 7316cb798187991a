"""Felzenszwalb and Huttenlocher's sweep over a graph's edges, lightest first.

Non-negative floats are ordered as their bits are, so a radix sort serves. Its first
pass deals the edges into buckets by their high 16 bits. Each bucket is sorted only
when its turn comes, and by then most of its edges lie inside a region and are dropped
unsorted. Equal weights keep the order of their edges, on every CPU.
"""

from typing import NamedTuple

import numpy as np

from .._core import kernel
from ..features._smoothing import smooth
from ._pixel_graph import PixelGraph, grid_graph
from ._union_find import absorb_small, find, link, new_forest, number_sets

_INFINITE_BUCKET = 0x7F80
_ZEROS_AT_ONCE = 1 << 14
_FEW_KEYS = 24


class EdgeQueue(NamedTuple):
    """A graph's edges in buckets of rising weight, which `bounds` delimit."""

    edges: np.ndarray
    bounds: np.ndarray
    is_sorted: bool


def superpixels(
    image: np.ndarray, scale: float, sigma: float, min_size: int, connectivity: int = 8
) -> np.ndarray:
    """Segment a float32 ``(H, W, C)`` image on its grid; int32, in raster order."""
    graph = grid_graph(smooth(image, sigma), connectivity)
    return segment_graph(graph, scale, min_size).reshape(image.shape[:2])


def segment_graph(
    graph: PixelGraph, scale: float, min_size: int, adaptive: bool = True
) -> np.ndarray:
    """Label the pixels of `graph`. Unless `adaptive`, `scale` is a fixed threshold."""
    forest, refused = grow_regions(graph, queue_edges(graph), scale, min_size, adaptive)
    absorb_small(forest, refused, min_size)
    return number_sets(forest)


def queue_edges(graph: PixelGraph, sort: bool = False) -> EdgeQueue:
    """Deal the edges into buckets; `sort` those too if several sweeps will follow."""
    bits = graph.weights.view(np.uint32)
    edges = np.empty(len(bits), dtype=np.uint32)
    ends = _deal(bits, edges)[:_INFINITE_BUCKET]
    filled = ends[1:][ends[1:] > ends[:-1]]
    # Flat areas can put most edges in the bucket of zeros, which is in order already.
    bounds = np.concatenate([np.arange(0, ends[0], _ZEROS_AT_ONCE), ends[:1], filled])
    if sort:
        _sort_buckets(bits, edges, bounds, _key_space(bounds))
    return EdgeQueue(edges, bounds, sort)


def grow_regions(
    graph: PixelGraph, queue: EdgeQueue, scale: float, min_size: int, adaptive: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Sweep the edges once.

    Returns the forest of regions and, in order, the ``(m, 2)`` ends of the refused
    edges at which a region was under `min_size`: only they can absorb one later.
    """
    n_pixels = len(graph.weights) >> graph.shift
    forest = new_forest(n_pixels)
    limits = np.full(n_pixels, scale, dtype=np.float32)
    refused = np.empty((len(queue.edges), 2), dtype=np.int32)
    count = _sweep(
        *graph,
        *queue,
        _key_space(queue.bounds),
        np.float32(scale),
        int(min_size),
        adaptive,
        forest,
        limits,
        refused,
    )
    return forest, refused[:count]


def _key_space(bounds: np.ndarray) -> np.ndarray:
    """Two rows, each with room for the keys (weight, then edge) of any bucket."""
    return np.empty((2, np.diff(bounds).max(initial=0)), dtype=np.int64)


@kernel
def _deal(bits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Fill `edges` bucket by bucket, and return where each bucket ends."""
    cursors = np.zeros(_INFINITE_BUCKET + 1, dtype=np.uint32)
    for edge in range(len(bits)):
        cursors[np.uint32(bits[edge] >> 16)] += 1
    _counts_to_starts(cursors)
    for edge in range(len(bits)):
        bucket = np.uint32(bits[edge] >> 16)
        edges[cursors[bucket]] = edge
        cursors[bucket] += 1
    return cursors


@kernel
def _counts_to_starts(counts: np.ndarray) -> None:
    total = 0
    for index in range(len(counts)):
        counts[index], total = total, total + counts[index]


@kernel
def _sort_edges(bits: np.ndarray, edges: np.ndarray, space: np.ndarray) -> None:
    """Sort the rising `edges` of one bucket by the low 16 bits of their weights."""
    keys, spare = space[0], space[1]
    for index in range(len(edges)):
        keys[index] = np.int64(bits[edges[index]]) << 32 | edges[index]
    if len(edges) <= _FEW_KEYS:
        for index in range(len(edges)):
            rank = 0
            for other in range(len(edges)):
                rank += keys[other] < keys[index]
            edges[rank] = keys[index]
        return
    low, high = np.zeros(256, dtype=np.uint32), np.zeros(256, dtype=np.uint32)
    for index in range(len(edges)):
        low[keys[index] >> 32 & 255] += 1
        high[keys[index] >> 40 & 255] += 1
    _counts_to_starts(low)
    _counts_to_starts(high)
    for index in range(len(edges)):
        digit = keys[index] >> 32 & 255
        spare[low[digit]] = keys[index]
        low[digit] += 1
    for index in range(len(edges)):
        digit = spare[index] >> 40 & 255
        edges[high[digit]] = spare[index]
        high[digit] += 1


@kernel
def _sort_buckets(
    bits: np.ndarray, edges: np.ndarray, bounds: np.ndarray, space: np.ndarray
) -> None:
    for bucket in range(len(bounds) - 1):
        _sort_edges(bits, edges[bounds[bucket] : bounds[bucket + 1]], space)


@kernel
def _climb(forest: np.ndarray, node: np.uint32) -> np.uint32:
    """A node's parent, or the node if it is a root, without a branch to mispredict."""
    entry = forest[node]
    return np.uint32(node if entry < 0 else entry)


@kernel
def _sweep(
    weights: np.ndarray,
    steps: np.ndarray,
    shift: int,
    mask: int,
    edges: np.ndarray,
    bounds: np.ndarray,
    is_sorted: bool,
    space: np.ndarray,
    scale: np.float32,
    min_size: int,
    adaptive: bool,
    forest: np.ndarray,
    limits: np.ndarray,
    refused: np.ndarray,
) -> int:
    bits = weights.view(np.uint32)
    crossing = np.empty(space.shape[1], dtype=np.uint32)
    n_refused = 0
    for bucket in range(len(bounds) - 1):
        count = 0
        for edge in edges[bounds[bucket] : bounds[bucket + 1]]:
            pixel = np.uint32(edge >> shift)
            other = np.uint32(pixel + steps[np.uint32(edge & mask)])
            crossing[np.uint32(count)] = edge
            count += _climb(forest, _climb(forest, pixel)) != _climb(
                forest, _climb(forest, other)
            )
        if not is_sorted:
            _sort_edges(bits, crossing[:count], space)
        for edge in crossing[:count]:
            start = np.int64(edge >> shift)
            first = find(forest, start)
            second = find(forest, start + steps[np.uint32(edge & mask)])
            if first == second:
                continue
            if weights[edge] <= min(limits[first], limits[second]):
                root = link(forest, first, second)
                if adaptive:
                    limits[root] = weights[edge] + scale / np.float32(-forest[root])
            elif -max(forest[first], forest[second]) < min_size:
                refused[n_refused, 0], refused[n_refused, 1] = first, second
                n_refused += 1
    return n_refused
