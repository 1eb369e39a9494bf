"""Arrays whose values are still to be computed, or lie elsewhere than in NumPy's memory."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
from typing_extensions import Self

from .layouts import Layout
from .shapes import Shape, Spec, dense_strides
from .state import state

if TYPE_CHECKING:
    from .views import ViewPrimitive

Settings: TypeAlias = tuple[tuple[str, Any], ...]
Looks: TypeAlias = tuple[tuple["ViewPrimitive", Settings], ...]  # From a whole to a view of it.


class Source(Protocol):
    def force(self, whole: Pending) -> Any:
        """The present values of `whole`."""


def outline_of(shape: Shape, dtype: np.dtype, strides: Shape | None = None) -> Any:
    """An array with `strides`, in elements, or row-major ones. It has no memory: never read it."""
    return (_hollow if state.sizes is None else Layout.of)(shape, dtype, strides)


@functools.lru_cache(maxsize=1024)
def _hollow(shape: Shape, dtype: np.dtype, strides: Shape | None) -> np.ndarray:
    steps = [step * dtype.itemsize for step in strides or dense_strides(shape)]
    return np.lib.stride_tricks.as_strided(np.empty(1, dtype), shape, steps)


class Indirect:
    """A piece of memory that is not a NumPy array, or a view of one."""

    __slots__ = ("__weakref__", "base", "dtype", "looks", "shape", "spec", "value")

    base: Self | None
    dtype: np.dtype
    looks: Looks
    shape: Shape
    spec: Spec
    value: int | None  # What a whole holds at this point of the graph that is being recorded.

    @property
    def whole(self) -> Self:
        return self.base or self

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def outline(self) -> np.ndarray:
        """An array with this one's layout. Never read it."""
        return within(outline_of(self.whole.shape, self.whole.dtype), self.looks)

    @property
    def flags(self) -> Any:
        return self.outline.flags

    def looked(self, primitive: ViewPrimitive, settings: Settings) -> Self:
        """A view of it."""
        raise NotImplementedError


def within(whole: Any, looks: Looks) -> Any:
    """The view of `whole` that `looks` lead to."""
    for primitive, settings in looks:
        if isinstance(whole, (Indirect, Layout)):
            whole = whole.looked(primitive, settings)
        else:
            whole = primitive.look(whole, **dict(settings))
    return whole


class Pending(Indirect):
    """Memory in a graph that is being recorded.

    It has no `strides`, which is how a back end that runs kernels tells it from a real array.
    """

    __slots__ = ("array", "source")

    base: Pending | None

    def __init__(
        self, spec: Spec, source: Source | None, base: Pending | None = None, looks: Looks = ()
    ) -> None:
        self.spec, self.shape, self.dtype = spec, spec.shape, spec.dtype._numpy
        self.base, self.looks = base, looks
        # The rest belongs to a whole.
        self.source = source  # None once the graph has ended.
        self.value = None
        self.array: Any = None  # Its memory, if it has any yet.

    @property
    def outline(self) -> np.ndarray:
        """Memory that is yet to come counts as row-major."""
        array = self.whole.array
        if array is None or state.sizes is not None:
            return super().outline
        return within(layout_of(array), self.looks)

    def resolved(self) -> Any:
        """The real array, for which the graph is run if need be."""
        whole = self.whole
        array = whole.array if whole.source is None else whole.source.force(whole)
        if array is None:
            raise RuntimeError(
                "This tensor has no values. It was made in converted or graphed code that ended "
                "with an error, or that was only being captured."
            )
        return within(array, self.looks)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.resolved())


def resolved(array: Any) -> Any:
    return array.resolved() if type(array) is Pending else array


def layout_of(array: Any) -> np.ndarray:
    return array.outline if isinstance(array, Indirect) else array


def viewed(whole: Any, looks: Looks) -> Any:
    """The view of `whole` that `looks` lead to, or None if its layout cannot show that."""
    if isinstance(whole, Indirect):
        return None if viewed(whole.outline, looks) is None else within(whole, looks)
    for primitive, settings in looks:
        params = dict(settings)
        if primitive.shows is not None and not primitive.shows(whole, **params):
            return None
        is_open = type(whole) is Layout
        whole = whole.looked(primitive, settings) if is_open else primitive.look(whole, **params)
    return whole


def offset_in(view: Any, whole: Any) -> int:
    """How many bytes after the first element of an outline that of its view comes."""
    if type(view) is Layout:
        return view.offset - whole.offset
    return view.__array_interface__["data"][0] - whole.__array_interface__["data"][0]
