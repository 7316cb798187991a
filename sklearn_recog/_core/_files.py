"""Files and Pillow images to the pixels that a viewer shows."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ._intensity import over_white

MAX_PIXELS = 150_000_000

Picture = str | os.PathLike | Image.Image

# A user's Pillow image decodes lazily from one file handle, which threads may share.
_decoding = threading.Lock()


def check_size(height: int, width: int) -> None:
    """Refuse an image past the pixel limit."""
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"{height} x {width} pixels is past the limit of {MAX_PIXELS:,}; "
            "reduce the image or cut it into tiles"
        )


@contextmanager
def upright(picture: Picture) -> Iterator[Image.Image]:
    """Decode a file or a Pillow image, turned as its EXIF tag says."""
    if isinstance(picture, Image.Image):
        check_size(picture.height, picture.width)
        with _decoding:
            image = ImageOps.exif_transpose(picture)
        yield image
        return
    with opened(picture) as image:
        ImageOps.exif_transpose(image, in_place=True)
        yield image


@contextmanager
def opened(path: str | os.PathLike) -> Iterator[Image.Image]:
    """Read and check a file's header, and decode nothing."""
    # Given a path, Pillow maps raw TIFFs and then misreads those that are turned.
    with open(path, "rb") as file, Image.open(file) as image:
        check_size(image.height, image.width)
        # The further frames of a camera's JPEG (MPO) are previews or depth maps.
        if getattr(image, "is_animated", False) and image.format != "MPO":
            raise ValueError("it has several pages; pass each page as one image")
        yield image


def read_picture(picture: Picture) -> np.ndarray:
    """Return grey ``(H, W)`` or RGB ``(H, W, 3)`` pixels at the file's depth."""
    with upright(picture) as image:
        if image.mode.startswith(("I", "F")):
            return np.asarray(image)
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        if image.has_transparency_data:
            shown = over_white(np.asarray(image.convert(mode + "A"), np.float32))
            return (shown[..., 0] if mode == "L" else shown).astype(np.uint8)
        return np.asarray(image if image.mode == mode else image.convert(mode))


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put `name` in front of whatever goes wrong in reading one input."""
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise type(error)(f"Cannot read {name}: {error.strerror}.") from error
    except UnidentifiedImageError as error:
        raise ValueError(
            f"Cannot use {name}: it is no image, or is damaged."
        ) from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"Cannot use {name}: {str(error).rstrip('.')}.") from error
