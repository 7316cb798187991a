"""What region detectors and descriptors share: rows of (row, col, radius, ...)."""

import numpy as np

REGION_COLUMNS = ["row", "col", "radius", "strength"]
LEVELS_PER_OCTAVE = 3
# A level above this factor saves too little as a source to be worth its blur.
SHARPEST_SOURCE = 0.75
_MARGIN = 0.7  # radii between a centre and the edge


def strongest(regions: np.ndarray, count: int | None = None) -> np.ndarray:
    """The `count` regions of highest strength, in falling order, as float32."""
    order = np.argsort(-regions[:, 3], kind="stable")[:count]
    return regions[order].astype(np.float32)


def well_inside(regions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Drop the regions that are largely outside, which would describe the frame."""
    centres = regions[:, :2] + 0.5
    room = np.minimum(centres, shape[:2] - centres).min(axis=1)
    return regions[room >= _MARGIN * regions[:, 2]]
