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
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .node import Edge
from .pending import layout_of, row_major_outline
from .primitive import Application, Primitive
from .shapes import Shape, dense_strides, require, reshaped_strides
from .state import state
from .tensor import Tensor, wrap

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

    __slots__ = ("anchor", "anchor_shape", "data", "edge")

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
            stand_in = wrap(np.broadcast_to(np.empty((), np.uint8), family.anchor_shape))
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
    """A primitive whose reference returns a view. It needs no kernel and no plan."""

    def __init__(self, name: str, *, look: Any, **rules: Any) -> None:
        super().__init__(name, reference=look, moves_only=True, **rules)
        self.look = look

    def __call__(self, *operands: Tensor, **params: Any) -> Any:
        (x,) = operands
        return self._derive(x, self._checked_look(x._fresh(), x._data, params), params, False)

    def _checked_look(self, x: Tensor, data: Any, params: dict[str, Any]) -> Any:
        try:
            return state.backend.view(self, data, params)
        except (ValueError, IndexError):
            self.check([x._spec], params)
            raise

    def _derive(self, x: Tensor, data: Any, params: dict[str, Any], copied: bool) -> Tensor:
        storage, source = x._storage, x._view
        if source is None:
            family = Family(x._data, None, x._data.shape, x._edge)
            source = x._view = View(family, None, x._data.shape, False, storage.writes)
        result = wrap(data, storage)
        if x._edge is not None:
            if state.recording:
                result._edge = (Application(self, (x,), params, (result,)), 0)
            else:
                source = source.branch(None)
        step = Step(source.step, self, params)
        result._view = View(source.family, step, data.shape, source.mirror or copied, source.seen)
        return result

    def record(self, x: Tensor, params: dict[str, Any]) -> Tensor:
        """Put this step on the tape, whatever the mode."""
        result = wrap(self.look(x._data, **params))
        result._edge = (Application(self, (x,), params, (result,)), 0)
        return result


class _Reshape(ViewPrimitive):
    def __call__(self, *operands: Tensor, **params: Any) -> Any:
        (x,) = operands
        data, shape = x._fresh()._data, params["shape"]
        if math.prod(shape) != data.size or min(shape, default=0) < 0:
            self.check([x._spec], params)
        if not _shares_when_row_major(x, shape):
            return self(copy(x), shape=shape)
        copied = not _can_view(data, shape)
        if copied:
            data = state.backend.run(copy, [data], {})
        return self._derive(x, state.backend.view(self, data, params), params, copied)


def _can_view(data: Any, shape: Shape) -> bool:
    data = layout_of(data)
    return data.flags.c_contiguous or reshaped_strides(data.shape, data.strides, shape) is not None


def _shares_when_row_major(x: Tensor, shape: Shape) -> bool:
    view = x._view
    if view is None or view.step is None:
        return True
    return _can_view(x._data if view.family.data.flags.c_contiguous else _outline(view), shape)


def _outline(view: View) -> np.ndarray:
    """An array with the strides that Paddle would have. It has no elements: never read it."""
    outline = row_major_outline(view.family.data.shape)
    for step in steps_between(None, view.step):
        outline = step.primitive.look(outline, **step.params)
    return outline


def logical_strides(x: Tensor) -> Shape:
    """The strides, in elements, that `x` would have if its whole were stored row-major."""
    return dense_strides(x._shape) if x._view is None else _outline(x._view).strides


def _infer_reshape(x: Any, *, shape: Shape) -> Any:
    fits = math.prod(shape) == math.prod(x.shape) and min(shape, default=0) >= 0
    require(fits, f"the input must have as many elements as {list(shape)}")
    return x._replace(shape=shape)


reshape: ViewPrimitive = _Reshape(
    "reshape",
    infer=_infer_reshape,
    look=lambda x, *, shape: x.reshape(shape),
    vjp=[lambda g, shapes: reshape(g, shape=shapes[0])],
)


def detach(x: Tensor) -> Tensor:
    """The same memory without the history."""
    result = wrap(x._fresh()._data, x._storage)
    if x._view is not None:
        result._view = x._view.branch(None)
    return result


def as_whole(x: Tensor) -> Tensor:
    """`x`, a view of all of a result that nobody else holds, as a tensor in its own right.

    It then counts as row-major, as it would be in Paddle, so reshaping it shares its memory.
    """
    x._fresh()._view = None
    return x
