"""Arrays whose values are still to be computed."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from .shapes import Shape, Spec, dense_strides

if TYPE_CHECKING:
    from .graph import Looks


class Source(Protocol):
    def force(self, whole: Pending) -> np.ndarray:
        """The present values of `whole`."""


@functools.lru_cache(maxsize=256)
def row_major_outline(shape: Shape) -> np.ndarray:
    """An array with row-major strides. It has no elements: never read it."""
    return np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), shape, dense_strides(shape))


class Pending:
    """A piece of memory in a graph that is being recorded, or a view of one.

    It has no `strides`, which is how a back end that runs kernels tells it from a real array.
    """

    __slots__ = (
        "__weakref__",
        "array",
        "base",
        "dtype",
        "looks",
        "shape",
        "source",
        "spec",
        "value",
    )

    def __init__(
        self, spec: Spec, source: Source | None, base: Pending | None = None, looks: Looks = ()
    ) -> None:
        self.spec, self.shape, self.dtype = spec, spec.shape, spec.dtype._numpy
        self.base, self.looks = base, looks
        # The rest belongs to a whole.
        self.source = source  # None once the graph has ended.
        self.value: int | None = None  # What it holds at this point of the graph.
        self.array: np.ndarray | None = None  # Its memory, if it has any yet.

    @property
    def whole(self) -> Pending:
        return self.base or self

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def _within(self, whole: np.ndarray) -> np.ndarray:
        for primitive, settings in self.looks:
            whole = primitive.look(whole, **dict(settings))
        return whole

    @property
    def outline(self) -> np.ndarray:
        """An array with this one's layout. Memory that is yet to come counts as row-major."""
        whole = self.whole
        return self._within(row_major_outline(whole.shape) if whole.array is None else whole.array)

    @property
    def flags(self) -> Any:
        return self.outline.flags

    def resolved(self) -> np.ndarray:
        """The real array, for which the graph is run if need be."""
        whole = self.whole
        array = whole.array if whole.source is None else whole.source.force(whole)
        if array is None:
            raise RuntimeError(
                "This tensor has no values. It was made in converted or graphed code that ended "
                "with an error, or that was only being captured."
            )
        return self._within(array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.resolved()


def resolved(array: Any) -> np.ndarray:
    return array.resolved() if type(array) is Pending else array


def layout_of(array: Any) -> np.ndarray:
    return array.outline if type(array) is Pending else array
