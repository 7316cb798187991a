"""Overlap suppression: one detection for each object."""

import numpy as np

from .._core import kernel


def suppress_overlaps(
    detections: np.ndarray,
    max_overlap: float = 0.3,
    *,
    max_inside: float = 1.0,
    limit: int | None = None,
) -> np.ndarray:
    """Return the indices of the ``(n, 5)`` boxes and scores that stay, best first.

    A box goes if a better one that stays has an intersection over union above
    `max_overlap` with it, or shares more than `max_inside` of the smaller one's area.
    At most `limit` stay. Of equal scores the earlier row wins.
    """
    return group_overlaps(detections, max_overlap, max_inside=max_inside, limit=limit)[
        0
    ]


def group_overlaps(
    detections: np.ndarray,
    max_overlap: float = 0.3,
    *,
    max_inside: float = 1.0,
    limit: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return what `suppress_overlaps` does, and the group of each row.

    A group is a position in the first result: that of the row itself, or of the best
    box that suppresses it. It is -1 for the rows not reached within `limit`.
    """
    order = np.argsort(-detections[:, 4], kind="stable")
    boxes = np.ascontiguousarray(detections[order, :4], dtype=np.float64)
    leaders = np.empty(len(order) if limit is None else limit, dtype=np.intp)
    ranked_groups = np.full(len(order), -1, dtype=np.intp)
    count = _greedy(
        boxes, float(max_overlap), float(max_inside), leaders, ranked_groups
    )
    groups = np.empty_like(ranked_groups)
    groups[order] = ranked_groups
    return order[leaders[:count]], groups


@kernel
def _greedy(
    boxes: np.ndarray,
    max_overlap: float,
    max_inside: float,
    leaders: np.ndarray,
    groups: np.ndarray,
) -> int:
    count = 0
    for index in range(len(boxes)):
        if count == len(leaders):
            break
        top, left, bottom, right = boxes[index]
        area = (bottom - top) * (right - left)
        for group in range(count):
            other = boxes[leaders[group]]
            height = min(bottom, other[2]) - max(top, other[0])
            width = min(right, other[3]) - max(left, other[1])
            if height <= 0 or width <= 0:
                continue
            shared = height * width
            other_area = (other[2] - other[0]) * (other[3] - other[1])
            if shared > max_overlap * (
                area + other_area - shared
            ) or shared > max_inside * min(area, other_area):
                groups[index] = group
                break
        if groups[index] < 0:
            leaders[count] = index
            groups[index] = count
            count += 1
    return count
