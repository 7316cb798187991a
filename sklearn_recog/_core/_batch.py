"""A batch in, a batch out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import sparse

from ._channels import Channels
from ._files import Picture
from ._intensity import Levels
from ._memory import Remembered
from ._parallel import Workers, parallel_map
from ._source import Source, is_channels_first

Form = Literal["list", "stack", "table"]


@dataclass(frozen=True, eq=False)
class Batch:
    """The images of one call, and how to work through them.

    `items` is a list, or an array with one image a row: a table is viewed as a
    stack. `levels` is None where each image's range is to be guessed.
    """

    items: Any
    form: Form
    levels: Levels | None = None
    n_jobs: int | None = None
    verbose: bool = False
    name: str = "X"
    indices: np.ndarray | None = None
    prefer: Workers = "threads"

    def __len__(self) -> int:
        return len(self.items if self.indices is None else self.indices)

    def __getitem__(self, position: int) -> Source:
        index = position if self.indices is None else int(self.indices[position])
        return Source(self.items[index], index, self.levels, self.name)

    def __iter__(self) -> Iterator[Source]:
        return (self[position] for position in range(len(self)))

    def check(self) -> None:
        """Find bad images in a `fit` that has no need to read them."""
        if self.form != "table":  # a table has been checked whole
            for source in self:
                source.check()

    def subset(self, selection: Any) -> "Batch":
        """Select images by mask, indices or slice; errors keep the user's numbering."""
        indices = np.arange(len(self)) if self.indices is None else self.indices
        return replace(self, indices=indices[selection])

    def map(
        self,
        function: Callable[..., Any],
        *columns: Any,
        channels: Channels = "grey",
        memory: Any = None,
        title: str = "images",
    ) -> Iterator[Any]:
        """Yield ``function(image, *row)`` for each image, lazily and in order.

        `image` is what `Source.read` gives. Each of `columns` has one entry an
        image. With `memory`, results are kept on disk: see `Remembered`.
        """
        if memory is not None:
            function = Remembered(function, memory)
        task = partial(_read_and_apply, function, channels)
        return self.map_sources(task, *columns, title=title)

    def map_sources(
        self, function: Callable[..., Any], *columns: Any, title: str = "images"
    ) -> Iterator[Any]:
        """Like `map`, for a function that reads its `Source` itself."""
        progress = title if self.verbose else None
        return parallel_map(
            function,
            self,
            *columns,
            n_jobs=self.n_jobs,
            progress=progress,
            prefer=self.prefer,
        )

    def pack(self, maps: Iterable[np.ndarray]) -> np.ndarray:
        """Return one array an image in the form that the images came in."""
        if self.form == "list":
            return object_array(maps)
        stack = gather(maps, len(self))
        return stack.reshape(len(self), -1) if self.form == "table" else stack


def _read_and_apply(
    function: Callable[..., Any], channels: Channels, source: Source, *row: Any
) -> Any:
    return function(source.read(channels), *row)


def gather(results: Iterable[Any], count: int) -> np.ndarray:
    """Stack `count` results of one shape and type, holding only one at a time."""
    for position, result in enumerate(results):
        if position == 0:
            first = np.asarray(result)
            stack = np.empty((count, *first.shape), dtype=first.dtype)
        stack[position] = result
    return stack


def object_array(items: Iterable[Any]) -> np.ndarray:
    """Return a 1-D object array, even of items with equal shapes."""
    return np.fromiter(items, dtype=object)


def as_images(X: Any, name: str = "X") -> tuple[Any, Form] | None:
    """Return the items and form of a list or stack, or None for a table."""
    if isinstance(X, Picture):
        raise ValueError(f"{name} must be a batch; pass one image as [image].")
    if sparse.issparse(X):
        return None
    if isinstance(X, Iterator):
        X = list(X)
    if isinstance(X, Sequence):
        items: Any = X
    else:
        items = np.asarray(X)
        if items.ndim > 2:
            return _check_stack(items, name), "stack"
        if items.dtype.kind not in "OUT" or items.shape[1:] not in ((), (1,)):
            return None
        items = items.ravel().tolist()  # a Series, or a frame's one column of paths
    if len(items) == 0:
        raise ValueError(f"{name} holds no images (0 samples); at least 1 is needed.")
    if any(isinstance(item, Picture) or _n_axes(item) > 1 for item in items):
        return list(items), "list"
    return None


def _n_axes(item: Any) -> int:
    if isinstance(item, list | tuple):
        return 1 + (_n_axes(item[0]) if item else 0)
    return getattr(item, "ndim", 0)


def _check_stack(stack: np.ndarray, name: str) -> np.ndarray:
    shape = stack.shape
    if stack.ndim > 4 or stack.size == 0:
        raise ValueError(
            f"{name} has shape {shape}; a stack is (n, H, W) or (n, H, W, C), with "
            "at least one image."
        )
    if stack.ndim == 3 and shape[2] in (1, 3, 4) and shape[1] > 4:
        raise ValueError(
            f"{name} has shape {shape}, which looks like one picture. Pass it as "
            "[image]; pass a stack of images that narrow as a list, or flattened "
            "with image_shape=."
        )
    if is_channels_first(shape[1:]):
        raise ValueError(
            f"{name} has shape {shape}, which looks channels-first. Use "
            f"np.moveaxis({name}, 1, -1) for a stack; pass one picture as [image], "
            "and a flattened table with image_shape=."
        )
    return stack
