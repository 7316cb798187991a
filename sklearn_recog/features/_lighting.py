"""Lighting corrections of float32 stacks ``(n, H, W)``, from 0-255 to 0-255."""

import math

import numpy as np

from .._core import resize, scaled_shape
from ._smoothing import smooth

# Tan and Triggs give sigmas of 1 and 2 pixels for crops of about this side.
_REFERENCE_SIDE = 128
_NARROWEST_SIGMA = 0.4
# Detail below the inner sigma is filtered away, so wider filters run on a reduced copy.
_WIDEST_SIGMA = 2.0
_CONTRAST_POWER = 0.1
_CONTRAST_LIMIT = 10.0
# What rounding leaves of a flat image, as a share of its brightest value.
_ROUNDING = 1e-6


def tan_triggs(
    stack: np.ndarray, gamma: float, sigmas: tuple[float, float] | None
) -> np.ndarray:
    """Gamma correction, a difference of Gaussians, then contrast equalization."""
    shape = stack.shape[1:]
    inner, outer = sigmas or _sigmas_for(shape)
    if inner > _WIDEST_SIGMA:
        factor = _WIDEST_SIGMA / inner
        small = _resize_all(stack, scaled_shape(shape, factor))
        corrected = tan_triggs(small, gamma, (_WIDEST_SIGMA, outer * factor))
        return _resize_all(corrected, shape)
    stack = np.maximum(stack, 0)
    stack = stack**gamma if gamma else np.log1p(stack)
    bands = np.ascontiguousarray(np.moveaxis(stack, 0, 2))
    detail = smooth(bands, inner)
    detail -= smooth(bands, outer)
    floor = _ROUNDING * stack.max(axis=(1, 2), keepdims=True)
    return _equalize_contrast(detail, floor + 1e-12)


def _sigmas_for(shape: tuple[int, ...]) -> tuple[float, float]:
    inner = max(math.sqrt(math.prod(shape)) / _REFERENCE_SIDE, _NARROWEST_SIGMA)
    return inner, 2 * inner


def _resize_all(stack: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.array([resize(image, shape) for image in stack])


def _equalize_contrast(detail: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Divide by a robust mean of the magnitudes, twice, and squash the extremes."""
    magnitudes = np.abs(detail)
    # Flat pixels have no say: the low power would magnify their rounding errors, and
    # a plain backdrop would drive the gain up until the face saturates.
    varies = magnitudes > floor
    detail *= varies
    count = np.count_nonzero(varies, axis=(1, 2), keepdims=True).astype(np.float32)
    powers = np.maximum(magnitudes, floor) ** _CONTRAST_POWER
    powers *= varies

    def mean(values: np.ndarray) -> np.ndarray:
        total = values.sum(axis=(1, 2), keepdims=True)
        return np.where(count > 0, total, 1) / np.maximum(count, 1)

    # The second pass is the first with the powers clipped at the limit.
    ceiling = mean(powers) * _CONTRAST_LIMIT**_CONTRAST_POWER
    scale = mean(np.minimum(powers, ceiling, out=powers)) ** (1 / _CONTRAST_POWER)
    detail /= scale * _CONTRAST_LIMIT
    np.tanh(detail, out=detail)
    detail += 1
    detail *= 127.5
    return detail


def equalize_histograms(stack: np.ndarray) -> np.ndarray:
    """Give each pixel its mid-rank among the 256 grey levels of its image."""
    bins = np.rint(stack.clip(0, 255)).astype(np.intp)
    bins += 256 * np.arange(len(stack))[:, np.newaxis, np.newaxis]
    counts = np.bincount(bins.ravel(), minlength=256 * len(stack)).reshape(-1, 256)
    ranks = (counts.cumsum(axis=1) - counts / 2) * (255 / stack[0].size)
    return ranks.astype(np.float32).take(bins)
