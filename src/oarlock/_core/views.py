"""Views: tensors that show another tensor's memory, and follow its history through writes.

A tensor and its views form a `Family`. Each member knows the `Step`s that lead to it from the
whole. A write through any member gives the family a new history, and the others replay their
steps when they are next used.

Whether a reshape shares memory is decided as Paddle decides it, as though the whole were stored
row-major. Where the real layout (channels-last, say) cannot show such a view, it is a *mirror*: a
copy that is written back and refreshed, so that programs cannot tell.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .dtypes import BY_NUMPY
from .layouts import Layout
from .node import Edge
from .pending import layout_of, offset_in, outline_of, within
from .primitive import Application, Primitive
from .shapes import Shape, Spec, are_sizes, dense_strides, require, reshaped_strides
from .signals import held
from .state import state
from .tensor import Tensor, wrap

_new, _new_tuple = object.__new__, tuple.__new__  # Several times as fast as the constructors.

copy = Primitive(
    "copy",  # Into row-major order.
    infer=lambda x: x,
    reference=lambda x: x.copy(),
    vjp=[lambda g: g],
    moves_only=True,
)


class Step(NamedTuple):
    """How a view was taken from the one before it."""

    previous: Step | None
    primitive: ViewPrimitive
    params: dict[str, Any]


def steps_between(first: Step | None, last: Step | None) -> list[Step]:
    """The steps after `first`, up to and including `last`."""
    steps = []
    while last is not first and last is not None:
        steps.append(last)
        last = last.previous
    return steps[::-1]


def replay(x: Tensor, steps: Sequence[Step]) -> Tensor:
    for step in steps:
        x = step.primitive(x, **step.params)
    return x


class Family:
    """Memory, and the history of the part of it that lies at `anchor`."""

    __slots__ = ("__weakref__", "anchor", "anchor_shape", "data", "edge")

    def __init__(self, data: Any, anchor: Step | None, shape: Shape, edge: Edge | None) -> None:
        self.data = data
        self.anchor = anchor
        self.anchor_shape = shape
        self.edge = edge


class View:
    """One tensor's membership of a family."""

    __slots__ = ("family", "history", "mirror", "origin", "seen", "shape", "step")

    def __init__(
        self, family: Family, step: Step | None, shape: Shape, mirror: bool, seen: int
    ) -> None:
        self.family = family
        self.step = step
        self.shape = shape
        self.mirror = mirror
        self.seen = seen  # The storage's count of writes when the tensor was last up to date,
        self.history = family.edge  # and the family's edge then.
        self.origin: View | None = None  # The membership that `stop_gradient = True` suspended.

    def branch(self, edge: Edge | None) -> View:
        """The same memory, in a new family whose history starts here."""
        family = Family(self.family.data, self.step, self.shape, edge)
        return View(family, self.step, self.shape, self.mirror, self.seen)

    def catch_up(self, tensor: Tensor) -> None:
        family = self.family
        if self.mirror:
            tensor._data = self.within(copy(wrap(family.data))._data)
        if self.history is not family.edge:
            stand_in = wrap(_outline(family, family.anchor))
            stand_in._edge = family.edge
            for step in steps_between(family.anchor, self.step):
                stand_in = step.primitive.record(stand_in, step.params)
            tensor._edge, self.history = stand_in._edge, family.edge
        self.seen = tensor._storage.writes

    def within(self, whole: Any) -> Any:
        """This view of `whole`, an array of the family's shape."""
        for step in steps_between(None, self.step):
            whole = state.backend.view(step.primitive, whole, step.params)
        return whole


class ViewPrimitive(Primitive):
    """A primitive whose reference returns a view. It needs no kernel and no plan.

    `restride` takes a `Layout`, and gives the view's strides and how far on it begins.
    If it `may_repeat`, several of the view's elements can be one element of the memory.
    """

    shows: Callable[..., bool] | None = None  # See `LayoutView`.

    def __init__(
        self, name: str, *, look: Any, restride: Any, may_repeat: bool = False, **rules: Any
    ) -> None:
        super().__init__(name, reference=look, moves_only=True, **rules)
        self.look, self.restride, self.may_repeat = look, restride, may_repeat

    def __call__(self, *operands: Tensor, **params: Any) -> Any:
        (x,) = operands
        try:
            data = state.backend.view(self, x._fresh()._data, params)
        except (ValueError, IndexError):
            self.check([x._spec], params)
            raise
        return self._derive(x, data, params, False)

    def _derive(self, x: Tensor, data: Any, params: dict[str, Any], copied: bool) -> Tensor:
        storage, source = x._storage, x._view
        if source is None:
            shape = x._data.shape
            family = Family(x._data, None, shape, x._edge)
            source = x._view = View(family, None, shape, False, storage.writes)
        result = _new(Tensor)
        result._data, result._storage, result._edge = data, storage, None
        if x._edge is not None:
            if state.recording:
                result._edge = (Application(self, (x,), params, (result,)), 0)
            else:
                source = source.branch(None)
        step = _new_tuple(Step, (source.step, self, params))
        result._view = View(source.family, step, data.shape, source.mirror or copied, source.seen)
        return result

    def record(self, x: Tensor, params: dict[str, Any]) -> Tensor:
        """Put this step on the tape, whatever the mode."""
        result = wrap(within(x._data, ((self, tuple(params.items())),)))
        result._edge = (Application(self, (x,), params, (result,)), 0)
        return result


class LayoutView(ViewPrimitive):
    """A view that only some layouts can show. `shows` says whether that of an array can.

    Where Paddle's layout cannot, the result is a view of a copy.
    """

    shows: Callable[..., bool]

    def __init__(self, name: str, *, shows: Callable[..., bool], **rules: Any) -> None:
        super().__init__(name, **rules)
        self.shows = shows

    def __call__(self, *operands: Tensor, **params: Any) -> Any:
        (x,) = operands
        data = x._fresh()._data
        try:
            copied = not self.shows(data if type(data) is np.ndarray else layout_of(data), **params)
            if x._view is not None and not self.shares(x, **params):
                return self(copy(x), **params)
            view = state.backend.view(
                self, state.backend.run(copy, [data], {}) if copied else data, params
            )
        except (ValueError, IndexError):
            self.check([x._spec], params)
            raise
        return self._derive(x, view, params, copied)

    def shares(self, x: Tensor, **params: Any) -> bool:
        """Whether the result shows the memory of `x`."""
        view = x._view
        return view is None or view.step is None or self.shows(logical_layout(x), **params)


def _outline(family: Family, last: Step | None) -> np.ndarray:
    looks = ((step.primitive, tuple(step.params.items())) for step in steps_between(None, last))
    return within(outline_of(family.data.shape, family.data.dtype), tuple(looks))


def logical_layout(x: Tensor) -> np.ndarray:
    """An array with the strides that `x` would have if its whole were stored row-major.

    It may have no elements: never read it.
    """
    data, view = x._data, x._view
    if view is None:
        return outline_of(data.shape, data.dtype)
    if type(data) is np.ndarray and view.family.data.flags.c_contiguous:
        return data
    return _outline(view.family, view.step)


def logical_strides(x: Tensor) -> Shape:
    """The strides, in elements, that `x` would have if its whole were stored row-major."""
    if x._view is None:
        return dense_strides(x._shape)
    outline = _outline(x._view.family, x._view.step)
    return tuple(stride // outline.itemsize for stride in outline.strides)


def logical_offset(x: Tensor) -> int:
    """How many bytes of its row-major whole come before the first element of `x`."""
    if x._view is None or 0 in x._shape:
        return 0
    whole, part = (_outline(x._view.family, last) for last in (None, x._view.step))
    return offset_in(part, whole)


def repeats_elements(x: Tensor) -> bool:
    """Whether two elements of `x` are one element of its memory."""
    steps = steps_between(None, x._view.step if x._view else None)
    if not any(step.primitive.may_repeat for step in steps) or 0 in x._shape:
        return False
    extent, axes = 0, sorted(zip(map(abs, logical_strides(x)), x._shape))
    for stride, size in axes:
        if size > 1 and stride <= extent:  # Interleaved axes may still miss each other.
            places = sum(
                np.ix_(*(np.arange(size, dtype=np.int64) * stride for stride, size in axes))
            )
            return np.unique(places).size < x._data.size
        extent += stride * (size - 1)
    return False


def _shows_shape(x: Any, *, shape: Shape) -> bool:
    if type(x) is Layout:
        _infer_reshape(Spec(x.shape, BY_NUMPY[x.dtype]), shape=shape)
        return x.reshaped(shape) is not None
    if math.prod(shape) != x.size or (shape and min(shape) < 0):
        raise ValueError("The shape rule says why.")
    return x.flags.c_contiguous or reshaped_strides(x.shape, x.strides, shape) is not None


def _infer_reshape(x: Any, *, shape: Shape) -> Any:
    fits = (math.prod(shape) == math.prod(x.shape)) & are_sizes(shape)
    require(fits, f"the input must have as many elements as {list(shape)}")
    return x._replace(shape=shape)


reshape: LayoutView = LayoutView(
    "reshape",
    infer=_infer_reshape,
    look=lambda x, *, shape: x.reshape(shape),
    restride=lambda x, *, shape: (x.reshaped(shape), 0),
    shows=_shows_shape,
    vjp=[lambda g, shapes: reshape(g, shape=shapes[0])],
)


def detach(x: Tensor) -> Tensor:
    """The same memory without the history."""
    result = wrap(x._fresh()._data, x._storage)
    if x._view is not None:
        result._view = x._view.branch(None)
    return result


def whole_of(x: Tensor) -> Tensor | None:
    """A handle on all of the memory that `x` shows part of, unless its history covers less."""
    view = x._fresh()._view
    if view is None:
        return x
    family = view.family
    if x._edge is None:
        family = Family(family.data, None, family.data.shape, None)
    elif family.anchor is not None:
        return None
    whole = wrap(family.data, x._storage, family.edge)
    whole._view = View(family, None, whole._shape, False, x._storage.writes)
    return whole


def as_whole(x: Tensor) -> Tensor:
    """`x`, a view of all of a result that nobody else holds, as a tensor in its own right.

    It then counts as row-major, as it would be in Paddle, so reshaping it shares its memory.
    """
    x._fresh()._view = None
    return x


def as_whole_if_alone(x: Tensor) -> None:
    """`as_whole`, unless another tensor has to follow the history of `x` through writes."""
    view = x._fresh()._view
    if view is None or view.step is None or view.mirror or view.origin or repeats_elements(x):
        return
    with held:
        family = weakref.ref(view.family)
        del view.family  # It lives on only if it has other members.
        if (shared := family()) is None:
            x._view = None
        else:
            view.family = shared
