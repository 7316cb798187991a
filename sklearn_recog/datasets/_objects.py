"""Generated objects, built of parts, in clutter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage import draw
from sklearn.utils import Bunch, check_random_state, check_scalar

from ._regions import smooth_noise

# Each part is a mark and its (row, col) from the centre, in units of a mark's radius.
_LAYOUTS = {
    "cart": [
        ("ring", 1.6, -2.4),
        ("ring", 1.6, 2.4),
        ("cross", -1.6, -1.4),
        ("wedge", -1.6, 1.6),
    ],
    "mask": [
        ("disc", -2.0, -1.8),
        ("disc", -2.0, 1.8),
        ("wedge", 0.0, 0.0),
        ("bars", 2.6, 0.0),
    ],
    "kite": [
        ("cross", -2.6, 0.0),
        ("bars", 0.0, -2.2),
        ("square", 0.0, 2.2),
        ("ring", 2.6, 0.0),
    ],
}
_MARKS = ("ring", "disc", "cross", "wedge", "bars", "square")
_RADIUS = 7.0
_REACH = 4.0


def make_part_scenes(
    n_images: int = 40,
    *,
    classes: Sequence[str] = ("cart", "background"),
    shape: tuple[int, int] = (96, 128),
    n_clutter: int = 4,
    jitter: float = 1.0,
    scale_range: tuple[float, float] = (1.0, 1.0),
    noise: float = 4.0,
    return_X_y: bool = False,
    random_state: Any = None,
) -> Any:
    """Generate grey scenes, each with one four-part object or none.

    The clutter consists of the same marks as the parts, and a background scene has
    as many marks as any other, so a model has to learn their arrangement.

    Parameters
    ----------
    n_images : int, default=40
        The number of scenes; they take the classes in turn.
    classes : sequence of {"cart", "mask", "kite", "background"}
        The classes to draw, by default "cart" and "background".
    shape : (int, int), default=(96, 128)
        Height and width. An object needs 56 pixels of each at scale 1.
    n_clutter : int, default=4
        Stray marks in a scene with an object.
    jitter : float, default=1.0
        Standard deviation of each part's position, in pixels.
    scale_range : (float, float), default=(1.0, 1.0)
        The limits of the objects' random size.
    noise : float, default=4.0
        Standard deviation of the pixel noise, in units of 0-255.
    return_X_y : bool, default=False
        Return ``(data, target)`` instead of a Bunch.
    random_state : int, RandomState or None, default=None
        Fixes the scenes.

    Returns
    -------
    dataset : Bunch
        ``data``, a uint8 stack; ``target``, the class names; ``parts``, centres
        ``(n_images, 4, 2)``; ``boxes``, ``(n_images, 4)``. Both are NaN for
        background scenes.

    Examples
    --------
    >>> from sklearn_recog.datasets import make_part_scenes
    >>> scenes = make_part_scenes(4, random_state=0)
    >>> scenes.target.tolist()
    ['cart', 'background', 'cart', 'background']
    >>> scenes.parts.shape
    (4, 4, 2)
    """
    check_scalar(n_images, "n_images", (int, np.integer), min_val=1)
    if not classes or not set(classes) <= {*_LAYOUTS, "background"}:
        raise ValueError(f"classes must be among {[*_LAYOUTS, 'background']}.")
    if min(shape) < 2 * _REACH * _RADIUS * max(scale_range):
        raise ValueError(f"shape={shape} is too small for scale_range={scale_range}.")
    rng = check_random_state(random_state)
    data = np.empty((n_images, *shape), dtype=np.uint8)
    target = np.resize(np.array(classes), n_images)
    parts, boxes = np.full((n_images, 4, 2), np.nan), np.full((n_images, 4), np.nan)
    for index, name in enumerate(target):
        radius = _RADIUS * rng.uniform(*scale_range)
        marks = []
        if name != "background":
            centre = rng.uniform(_REACH * radius, np.subtract(shape, _REACH * radius))
            offsets = radius * np.array([part[1:] for part in _LAYOUTS[name]])
            places = parts[index] = centre + offsets + rng.normal(0, jitter, (4, 2))
            boxes[index] = *places.min(axis=0) - radius, *places.max(axis=0) + radius
            marks = [
                (part[0], at) for part, at in zip(_LAYOUTS[name], places, strict=True)
            ]
        _add_clutter(marks, 4 + n_clutter, shape, radius, rng)
        ink = gaussian_filter(_ink(marks, shape, radius), 0.7)
        paper = 170 + 12 * smooth_noise(shape, 8, rng)
        data[index] = (paper - 120 * ink + rng.normal(0, noise, shape)).clip(0, 255)
    if return_X_y:
        return data, target
    return Bunch(data=data, target=target, parts=parts, boxes=boxes)


def _add_clutter(
    marks: list,
    total: int,
    shape: tuple[int, int],
    radius: float,
    rng: np.random.RandomState,
) -> None:
    while len(marks) < total:
        for _ in range(50):  # in a crowded scene the last try overlaps
            place = rng.uniform(radius, np.subtract(shape, radius))
            if all(np.abs(place - other).max() > 2.2 * radius for _, other in marks):
                break
        marks.append((rng.choice(_MARKS), place))


def _ink(marks: list, shape: tuple[int, int], radius: float) -> np.ndarray:
    ink = np.zeros(shape)
    for mark, place in marks:
        rows, cols = draw.disk(place, 1.5 * radius, shape=shape)
        down, right = (rows - place[0]) / radius, (cols - place[1]) / radius
        round_, square = np.hypot(down, right), np.maximum(abs(down), abs(right))
        inside = {
            "ring": (round_ < 1) & (round_ > 0.55),
            "disc": round_ < 0.8,
            "cross": (square < 1) & (np.minimum(abs(down), abs(right)) < 0.28),
            "wedge": (down < 0.8) & (2 * abs(right) < down + 1),
            "bars": (square < 1) & (abs(abs(down) - 0.55) < 0.25),
            "square": (square < 0.9) & (square > 0.5),
        }[mark]
        ink[rows[inside], cols[inside]] = 1
    return ink
