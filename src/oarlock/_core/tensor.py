"""The Tensor handle. Its operators and most of its methods are attached by the layers above."""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from .claims import Claims, give_notice
from .dims import OPEN_TYPES
from .dtypes import BY_NUMPY, DType
from .node import Edge, Leaf
from .shapes import Shape, Spec
from .state import state

if TYPE_CHECKING:
    from . import attached
    from .views import View

    Attached = attached.Attached
else:
    Attached = object


class Storage:
    """The counters of one piece of memory, shared by every tensor that looks at it."""

    version = 0  # In-place operations. A saved tensor is unusable once this has moved.
    writes = 0  # Those, and also `set_value` and optimizer steps, which Paddle does not count.
    claims: Claims | None = None


class Size(list[int]):
    """A tensor's shape: a list that also equals the tuple of the same numbers."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (list, tuple)):
            return NotImplemented
        # Sizes may be open or traced. Then so is the answer, and nothing is decided here.
        if len(self) == len(other) and all(isinstance(size, int) for size in other):
            return functools.reduce(operator.and_, map(operator.eq, self, other), True)
        return list.__eq__(self, list(other))

    def __ne__(self, other: object) -> bool:
        is_equal: Any = self == other
        return is_equal == 0 if isinstance(is_equal, bool) else not is_equal

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        item = list.__getitem__(self, index)
        return Size(item) if type(item) is list else item

    def __add__(self, other: Any) -> Any:
        return Size([*self, *other]) if isinstance(other, (list, tuple)) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return Size([*other, *self]) if isinstance(other, (list, tuple)) else NotImplemented

    def __mul__(self, count: SupportsIndex) -> Size:
        return Size(list.__mul__(self, count))

    def __repr__(self) -> str:
        return f"paddle.Size({list(self)})"

    def numel(self) -> int:
        return math.prod(self)


class Tensor(Attached):
    """An n-dimensional array that remembers how it was computed."""

    __slots__ = ("__dict__", "__weakref__", "_data", "_edge", "_storage", "_view")

    _data: Any  # The back end's array. Only the core reads it; others call `_array()`.
    _storage: Storage
    _edge: Edge | None  # Where the gradient goes. None is `stop_gradient=True`.
    _view: View | None
    _is_plain = True  # A subclass says so again if operators treat it like any other tensor.
    _parked: Edge | None = None  # The edge that `stop_gradient = True` took away.
    _retained: Leaf | None = None  # Holds `.grad` after `retain_grads()`.

    @property
    def _shape(self) -> Shape:
        return self._data.shape

    @property
    def _spec(self) -> Spec:
        return Spec(self._data.shape, BY_NUMPY[self._data.dtype])

    @property
    def _stored(self) -> Tensor:
        """The tensor that has the memory: this one, or the values of a sparse one."""
        return self

    @property
    def shape(self) -> Size:
        return Size(self._data.shape)

    @property
    def ndim(self) -> int:
        return len(self._data.shape)

    @property
    def dtype(self) -> DType:
        return BY_NUMPY[self._data.dtype]

    @property
    def stop_gradient(self) -> bool:
        return self._fresh()._edge is None

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        if bool(stop) == self.stop_gradient:
            return
        if stop:
            self._parked, self._edge = self._edge, None
        else:
            self._parked, self._edge = None, self._parked or (Leaf(), 0)
        view = self._view
        if view is not None and stop:
            self._view = view.branch(None)
            self._view.origin = view
        elif view is not None:
            self._view = view.origin or view.branch(self._edge)

    def _fresh(self) -> Tensor:
        """This tensor, after catching up with writes made through its base or other views."""
        if state.watcher is not None:
            state.watcher.meet(self)
        view = self._view
        if view is not None and view.seen != self._storage.writes:
            view.catch_up(self)
        return self

    def _array(self) -> np.ndarray:
        """The values on the host, with any strides. Not a copy: read it, and do not keep it."""
        if state.watcher is not None:
            state.watcher.inspect(self)
        return state.backend.read(self._fresh()._data)

    def _become(self, other: Tensor) -> None:
        """Point this handle at the memory and history of `other`, which is not used again."""
        if hasattr(self, "_data"):
            if state.watcher is not None:
                state.watcher.meet(self)
            give_notice(self._storage)
        self._data, self._storage, self._edge = other._data, other._storage, other._edge
        self._view = other._view

    def _leaf(self) -> Leaf | None:
        """The holder of this tensor's `.grad`, if it has one."""
        edge = self._fresh()._edge or self._parked
        leaf = edge[0] if edge is not None and isinstance(edge[0], Leaf) else self._retained
        if state.watcher is not None and leaf is not None:
            state.watcher.touch(leaf)
        return leaf


_new = object.__new__


def wrap(data: Any, storage: Storage | None = None, edge: Edge | None = None) -> Tensor:
    """A tensor on `data` itself, which must be aligned, writable and in native byte order."""
    tensor = _new(Tensor)
    tensor._data = data
    tensor._storage = storage or Storage()
    tensor._edge = edge
    tensor._view = None
    return tensor


def literal(array: np.ndarray) -> Tensor:
    """`wrap` for a new array that nobody else holds. A compiler may treat it as a constant."""
    return wrap(state.backend.literal(array))


def from_numbers(values: Any, dtype: DType) -> Tensor:
    """A `literal` of a number or a nest of them, any of which may be open."""
    if state.sizes is None:
        return literal(np.array(values, dtype._numpy))
    return wrap(state.backend.numbers(np.array(values, object), dtype))  # type: ignore[attr-defined]


def constant(value: complex, dtype: DType) -> Tensor:
    """A 0-d tensor. As in C, a number too large for `dtype` wraps around or becomes infinite."""
    if type(value) in OPEN_TYPES:
        return from_numbers(value, dtype)
    if dtype._kind == "float" and not 6e4 < abs(value) < math.inf:
        return wrap(state.backend.literal(np.array(value, dtype._numpy)))
    with np.errstate(all="ignore"):
        return literal(np.array(value).astype(dtype._numpy))
