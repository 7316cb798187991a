"""Class folders to paths and labels."""

import os
import re
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError
from sklearn.utils import Bunch

# Pillow claims these suffixes too, but such files are data or documents.
_NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "PDF", "WMF"}


def load_image_folder(root: str | os.PathLike, *, return_X_y: bool = False) -> Any:
    """List the images in one folder a class, without reading their pixels.

    Folders inside a class folder belong to that class. Hidden files and folders,
    files that are not images, and files directly in `root` are left out. The order
    is natural (``2.png`` before ``10.png``) and the same on every system.

    Parameters
    ----------
    root : str or path-like
        The folder that holds the class folders.
    return_X_y : bool, default=False
        Return ``(data, target)`` instead of a Bunch.

    Returns
    -------
    dataset : Bunch
        ``data``, an object array of paths; ``target``, the name of each image's
        class folder; ``target_names``, the sorted classes.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> from sklearn_recog.datasets import load_image_folder
    >>> with tempfile.TemporaryDirectory() as root:
    ...     for name in ("cat", "dog"):
    ...         pathlib.Path(root, name).mkdir()
    ...         Image.new("L", (8, 8)).save(pathlib.Path(root, name, "1.png"))
    ...     X, y = load_image_folder(root, return_X_y=True)
    >>> y.tolist()
    ['cat', 'dog']
    """
    paths, labels = [], []
    for folder in _visible(Path(root).expanduser()):
        if folder.is_dir():
            images = image_files(folder)
            paths += images
            labels += [unicodedata.normalize("NFC", folder.name)] * len(images)
    if not paths:
        raise ValueError(
            f"Found no images in the subfolders of {os.fspath(root)}; expected one "
            "folder a class, as in root/cat/1.png."
        )
    data, target = np.array(paths, dtype=object), np.array(labels)
    if return_X_y:
        return data, target
    return Bunch(data=data, target=target, target_names=np.unique(target))


def image_files(folder: Path, above: tuple[Path, ...] = ()) -> list[str]:
    """The paths of the images in and below `folder`, in natural order."""
    real = folder.resolve()
    if real in above:  # a link back up the tree
        return []
    suffixes = {
        suffix
        for suffix, kind in Image.registered_extensions().items()
        if kind not in _NOT_PICTURES
    }
    paths = []
    for path in _visible(folder):
        if path.is_dir():
            paths += image_files(path, (*above, real))
        # A damaged file with an image's suffix stays, so that reading it complains.
        elif path.suffix.lower() in suffixes or _opens_as_picture(path):
            paths.append(str(path))
    return paths


def _visible(folder: Path) -> list[Path]:
    entries = [
        path
        for path in folder.iterdir()
        if not path.name.startswith(".") and path.name != "__MACOSX"
    ]
    return sorted(entries, key=_natural_key)


def _natural_key(path: Path) -> tuple[list, str]:
    name = unicodedata.normalize("NFC", path.name)
    pieces: list = re.split(r"([0-9]+)", name.casefold())
    pieces[1::2] = map(int, pieces[1::2])
    return pieces, name


def _opens_as_picture(path: Path) -> bool:
    try:
        with Image.open(path) as image:
            return image.format not in _NOT_PICTURES
    except UnidentifiedImageError:
        return False
