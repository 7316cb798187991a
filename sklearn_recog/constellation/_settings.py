"""The feature extractors and sizes that a model's parameters stand for."""

from typing import Any

from sklearn.base import clone

from ..features._descriptors import (
    GradientDescriptor,
    PatchDescriptor,
    RegionDescriptor,
)
from ..features._harris import HarrisDetector
from ..features._kadir_brady import KadirBradyDetector
from ..features._region_detector import RegionDetector
from ._scenes import LARGEST_SCENE

DETECTORS = {"harris": HarrisDetector, "kadir-brady": KadirBradyDetector}
DESCRIPTORS = {"gradient": GradientDescriptor, "patch": PatchDescriptor}
# For each shape: the default and the limit.
_PARTS = {"star": (20, 64), "full": (6, 8)}
_FEATURES = {"star": (5000, 20_000), "full": (30, 100)}


def resolve_parts(n_parts: Any, shape: str) -> int:
    """The number of parts, within the limit of the shape."""
    default, limit = _PARTS[shape]
    if n_parts != "auto" and n_parts > limit:
        raise ValueError(
            f"n_parts={n_parts} is past the limit of {limit} for shape={shape!r}."
        )
    return default if n_parts == "auto" else int(n_parts)


def resolve_descriptor(descriptor: Any, n_components: Any) -> RegionDescriptor:
    """A new descriptor, not yet fitted, that always reduces by PCA."""
    made = (
        DESCRIPTORS[descriptor]() if isinstance(descriptor, str) else clone(descriptor)
    )
    if n_components != "auto":
        made.n_components = n_components
    made._check()
    return made.set_params(n_components=made.n_components or made._n_values())


def resolve_detectors(
    detector: Any,
    descriptor: RegionDescriptor,
    max_features: Any,
    shape: str,
    working_pixels: int,
) -> list[RegionDetector]:
    """New detectors, whose features together are within the limit of the shape."""
    if isinstance(detector, str) and detector == "auto":
        detector = descriptor.detector
        if detector is None:
            sparse = shape == "full" or isinstance(descriptor, PatchDescriptor)
            detector = "kadir-brady" if sparse else "harris"
    entries = detector if isinstance(detector, list | tuple) else [detector]
    if not entries or not all(
        entry in DETECTORS
        if isinstance(entry, str)
        else isinstance(entry, RegionDetector)
        for entry in entries
    ):
        raise ValueError(
            f"detector={detector!r} must list at least one detector, each a "
            f"HarrisDetector, a KadirBradyDetector or one of {list(DETECTORS)}."
        )
    default, limit = _FEATURES[shape]
    each = max(1, (default if max_features == "auto" else max_features) // len(entries))
    detectors = []
    for entry in entries:
        if isinstance(entry, str):
            made = DETECTORS[entry](
                each, max_pixels=round(LARGEST_SCENE * working_pixels)
            )
        else:
            made = clone(entry)
            if max_features != "auto":
                made.max_features = each
        made._check()
        detectors.append(made)
    total = sum(made.max_features for made in detectors)
    if total > limit:
        raise ValueError(
            f"{total} features an image is past the limit of {limit} for "
            f"shape={shape!r}; lower max_features."
        )
    return detectors
