"""Pixels of any type, range and channel count to float32 in units of 0-255."""

from typing import Literal

import numpy as np

from ._compile import frozen, kernel

Levels = tuple[float, float]
Channels = Literal["grey", "rgb", "bands"]

BYTE_LEVELS = (0.0, 255.0)
_RED_SHARE, _BLUE_SHARE = np.float32(0.299), np.float32(0.114)


def stated_levels(data_range: float | Levels | None) -> Levels | None:
    """Turn the ``data_range`` parameter into black and white levels."""
    if data_range is None:
        return None
    levels = np.ravel(data_range if np.ndim(data_range) else (0, data_range))
    if levels.size != 2 or not 0 < float(levels[1]) - float(levels[0]) < np.inf:
        raise ValueError(
            "data_range must be a white level above 0, or (black, white) with black "
            f"below white; got {data_range!r}."
        )
    return float(levels[0]), float(levels[1])


def extremes(pixels: np.ndarray) -> Levels:
    """Return the lowest and highest value, which must be finite."""
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite(high - low):
        raise ValueError(f"it contains {'NaN' if np.isnan(low) else 'infinity'}")
    return low, high


def guess_levels(pixels: np.ndarray) -> Levels:
    """Pick black and white from the type and range, by the rule in doc/input.md."""
    if pixels.dtype == np.uint8:
        return BYTE_LEVELS
    low, high = extremes(pixels)
    peak = max(high, -low)
    if (low < -0.5 or (low < 0 and peak > 2)) and magnitude(pixels) < 2:
        return (-1.0, 1.0) if peak <= 1 else (-3.0, 3.0)
    # 1 and 255 leave room for the overshoot of resampling and added noise.
    for white, highest in ((1, 2), (255, 510), (4095, 4095), (65535, 65535)):
        if peak <= highest:
            return 0.0, float(white)
    return 0.0, peak


def magnitude(pixels: np.ndarray) -> float:
    """Mean absolute value, of at most about 10,000 evenly spread pixels."""
    sample = pixels.flat[:: pixels.size // 10_000 | 1]
    return float(np.abs(sample, dtype=np.float64).mean())


def rescale(pixels: np.ndarray, levels: Levels) -> np.ndarray:
    """Return a new C-ordered float32 array with black at 0 and white at 255."""
    black, white = levels
    if levels == BYTE_LEVELS:
        return np.array(pixels, dtype=np.float32, order="C")
    scaled = np.empty(pixels.shape, dtype=np.float32)
    gain = 255 / (white - black)
    np.multiply(pixels, gain, out=scaled, dtype=np.float64, casting="unsafe")
    if black:
        scaled -= black * gain
    if pixels.dtype.kind == "f" and pixels.dtype.itemsize <= 4:
        # An 8-bit picture stored as short floats gets its exact values back, so
        # that ties between pixels break as they do for the original.
        whole = np.rint(scaled)
        if np.abs(scaled - whole).max() <= 255 * float(np.finfo(pixels.dtype).eps):
            return whole
    return scaled


def over_white(image: np.ndarray) -> np.ndarray:
    """Lay an image whose last channel is alpha over white paper."""
    colour, alpha = image[..., :-1], image[..., -1:]
    if alpha.min() >= 255:
        return colour
    return np.rint(255 + (colour - 255) * (alpha / 255))


def to_channels(image: np.ndarray, channels: Channels) -> np.ndarray:
    """Give a 0-255 image the channels that a method works on.

    "grey" is ``(H, W)``, "rgb" is ``(H, W, 3)``, and "bands" is ``(H, W, C)`` with
    every channel that carries information: one for grey stored as RGB.
    """
    image = np.atleast_3d(image)
    if image.shape[2] in (2, 4) and (
        channels != "bands" or image[..., -1].min() == 255
    ):
        image = over_white(image)
    if image.shape[2] == 3 and channels == "grey":
        return luma(image)
    if image.shape[2] == 3 and channels == "bands" and _is_grey(image):
        image = image[..., :1]
    n_bands = image.shape[2]
    if channels == "grey":
        image = image[..., 0] if n_bands == 1 else image.mean(axis=2)
    elif channels == "rgb" and n_bands != 3:
        if n_bands > 1:
            raise ValueError(f"it has {n_bands} bands, where RGB is needed")
        image = np.repeat(image, 3, axis=2)
    return np.ascontiguousarray(image)


def luma(image: np.ndarray) -> np.ndarray:
    """The float32 grey of a uint8 or float32 ``(H, W, 3)`` image."""
    grey = np.empty(image.shape[:2], np.float32)
    _weigh_bands(frozen(image).ravel(), grey.ravel())
    return grey


@kernel
def _weigh_bands(rgb: np.ndarray, grey: np.ndarray) -> None:
    for at in range(len(grey)):
        green = np.float32(rgb[3 * at + 1])
        red, blue = np.float32(rgb[3 * at]) - green, np.float32(rgb[3 * at + 2]) - green
        # From differences, so that grey stored as RGB keeps its exact values.
        grey[at] = green + (_RED_SHARE * red + _BLUE_SHARE * blue)


def _is_grey(image: np.ndarray) -> bool:
    # A sparse look first settles nearly every colour picture.
    return all(
        np.array_equal(view[..., 0], view[..., band])
        for view in (image[::16, ::16], image)
        for band in (1, 2)
    )
