"""Pixels of any type and range to float32 in units of 0-255."""

import numpy as np

Levels = tuple[float, float]

BYTE_LEVELS = (0.0, 255.0)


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
