"""One image of a batch, read when it is needed."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._channels import Channels, luma, to_channels
from ._files import Picture, check_size, naming, opened, read_picture
from ._intensity import BYTE_LEVELS, Levels, extremes, guess_levels, rescale


@dataclass(frozen=True, eq=False)
class Source:
    """An array, Pillow image or path, small enough to send to a worker."""

    item: Any
    index: int
    levels: Levels | None = None
    batch_name: str = "X"

    @property
    def name(self) -> str:
        """What error messages call this image."""
        name = f"image {self.index} of {self.batch_name}"
        if isinstance(self.item, str | os.PathLike):
            return f"{name} ({os.fspath(self.item)})"
        return name

    def pixels(self) -> np.ndarray:
        """Return the pixels in their own type and units. Do not modify them."""
        with naming(self.name):
            if isinstance(self.item, Picture):
                return read_picture(self.item)
            return _check_pixels(np.asarray(self.item))

    def check(self) -> None:
        """Raise for every fault that shows without decoding."""
        with naming(self.name):
            if isinstance(self.item, str | os.PathLike):
                with opened(self.item):
                    return
            if not isinstance(self.item, Picture):
                pixels = _check_pixels(np.asarray(self.item))
                if pixels.dtype.kind == "f":
                    extremes(pixels)

    def is_8_bit(self, pixels: np.ndarray) -> bool:
        """Whether the result of `pixels` is bytes that run from black to white."""
        return pixels.dtype == np.uint8 and self.levels in (None, BYTE_LEVELS)

    def convert(self, pixels: np.ndarray, channels: Channels) -> np.ndarray:
        """Turn the result of `pixels` into that of `read`."""
        if channels == "grey" and pixels.shape[2:] == (3,) and self.is_8_bit(pixels):
            return luma(pixels)  # spares a float copy of all three bands
        with naming(self.name):
            if self.levels is not None and pixels.dtype.kind == "f":
                extremes(pixels)
            image = rescale(pixels, self.levels or guess_levels(pixels))
            return to_channels(image, channels)

    def read(self, channels: Channels = "grey") -> np.ndarray:
        """Return a new contiguous float32 image, 0 for black and 255 for white.

        Values are not clipped: a kernel that indexes by intensity must clip.
        """
        return self.convert(self.pixels(), channels)


def is_channels_first(shape: tuple[int, ...]) -> bool:
    """Whether one image's shape reads as ``(C, H, W)``."""
    return len(shape) == 3 and shape[0] in (1, 3, 4) and shape[2] > 4


def _check_pixels(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype.kind not in "buif":
        raise ValueError(
            f"expected real numbers, a Pillow image or a path, got type {pixels.dtype}"
        )
    if pixels.ndim not in (2, 3) or pixels.size == 0:
        raise ValueError(
            f"its shape is {pixels.shape}; expected (H, W) or (H, W, C) with at "
            "least one pixel"
        )
    if is_channels_first(pixels.shape):
        raise ValueError(
            f"its shape {pixels.shape} looks channels-first; use "
            "np.moveaxis(image, 0, -1)"
        )
    check_size(*pixels.shape[:2])
    return pixels
