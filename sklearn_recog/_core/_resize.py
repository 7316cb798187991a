"""Resizing, and coordinates that follow it."""

import numpy as np
from PIL import Image

from ._compile import kernel


def resize(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample a float32 image to ``shape[:2]``, bilinear and antialiased."""
    if image.shape[:2] == tuple(shape[:2]):
        return image
    if image.shape[2:] == (3,):
        resized = np.empty((shape[0], shape[1], 3), np.float32)
        _resize_colour(np.require(image, np.float32, ["C", "W"]), resized)
        return resized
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


@kernel
def _resize_colour(image: np.ndarray, out: np.ndarray) -> None:
    """Pillow's filter, whose floats have one band, on three at once: 3-7x as fast."""
    height, width, new_height, new_width = image.shape[:2] + out.shape[:2]
    narrow = np.empty((height, 3 * new_width), np.float32)
    spans, weights = _taps(width, new_width)
    for row in range(height):
        pixels, line = image[row], narrow[row]
        for col in range(new_width):
            red = green = blue = 0.0
            for tap in range(spans[col, 1]):
                at, weight = np.uint64(spans[col, 0] + tap), weights[col, tap]
                red += weight * pixels[at, 0]
                green += weight * pixels[at, 1]
                blue += weight * pixels[at, 2]
            line[3 * col], line[3 * col + 1], line[3 * col + 2] = red, green, blue
    spans, weights = _taps(height, new_height)
    lines, sums = out.reshape(new_height, 3 * new_width), np.zeros(3 * new_width)
    for row in range(new_height):
        for tap in range(spans[row, 1]):
            line, weight = narrow[spans[row, 0] + tap], weights[row, tap]
            for i in range(len(sums)):
                sums[i] += weight * line[i]
        for i in range(len(sums)):
            lines[row, i], sums[i] = sums[i], 0


@kernel
def _taps(size: int, new_size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each new pixel the first old one and their count, and their weights."""
    step = size / new_size
    reach = max(step, 1.0)
    spans = np.empty((new_size, 2), np.int64)
    weights = np.empty((new_size, 2 * int(reach) + 3))
    for new in range(new_size):
        centre = (new + 0.5) * step
        first = max(int(centre - reach + 0.5), 0)
        count = min(int(centre + reach + 0.5), size) - first
        total = 0.0
        for tap in range(count):
            offset = (first + tap - centre + 0.5) * (1 / reach)
            weights[new, tap] = max(1 - abs(offset), 0.0)
            total += weights[new, tap]
        for tap in range(count):
            weights[new, tap] /= total
        spans[new, 0], spans[new, 1] = first, count
    return spans, weights
