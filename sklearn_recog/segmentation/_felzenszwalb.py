"""Felzenszwalb and Huttenlocher's graph-based segmentation."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from .._core import Interval, Options, StrOptions, public
from ._base import Segmenter
from ._kruskal import superpixels


@public
class FelzenszwalbSegmenter(Segmenter):
    """Merge pixels along a graph's edges while no border is evident."""

    _parameter_constraints = {
        **Segmenter._parameter_constraints,
        "scale": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})],
        "sigma": [Interval(Real, 0, 100, closed="both")],
        "min_size": [Interval(Integral, 0, None, closed="left"), StrOptions({"auto"})],
        "connectivity": [Options(Integral, {4, 8})],
    }

    def __init__(
        self,
        scale: float | str = "auto",
        *,
        sigma: float = 0.8,
        min_size: int | str = "auto",
        connectivity: int = 8,
        image_shape: Any = None,
        data_range: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.scale = scale
        self.sigma = sigma
        self.min_size = min_size
        self.connectivity = connectivity
        self.image_shape = image_shape
        self.data_range = data_range
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _segment(self, image: np.ndarray) -> np.ndarray:
        area = image.shape[0] * image.shape[1]
        scale = 1.5 * area**0.5 if isinstance(self.scale, str) else self.scale
        min_size = area // 200 if isinstance(self.min_size, str) else self.min_size
        return superpixels(image, scale, self.sigma, min_size, self.connectivity)
