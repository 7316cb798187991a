"""Resizing, and coordinates that follow it."""

import numpy as np
from PIL import Image


def resize(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample a float32 image to ``shape[:2]``, bilinear and antialiased."""
    if image.shape[:2] == tuple(shape[:2]):
        return image
    if image.ndim == 3:
        return np.dstack([resize(band, shape) for band in np.moveaxis(image, 2, 0)])
    size = (int(shape[1]), int(shape[0]))
    return np.array(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR))


def scaled_shape(shape: tuple[int, ...], factor: float) -> tuple[int, int]:
    """The height and width after scaling by `factor`, at least one pixel each."""
    return max(1, round(shape[0] * factor)), max(1, round(shape[1] * factor))


def resize_points(
    points: np.ndarray, shape: tuple[int, ...], new_shape: tuple[int, ...]
) -> np.ndarray:
    """Carry ``(..., 2)`` pixel centres (row, col) into the resized image's frame."""
    return (points + 0.5) * np.divide(new_shape[:2], shape[:2]) - 0.5
