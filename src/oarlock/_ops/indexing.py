"""`x[index]`, `x[index] = value` and iteration.

Integers, slices, None and Ellipsis are applied first, and give a view. Lists, arrays and tensors
then pick from that view as they do in NumPy.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._autograd.writes import modify, part_from_leaf, write
from .._core.dims import Dim, same_shape, surely
from .._core.dtypes import bool_, int32, int64
from .._core.errors import DTypeError, OutOfRangeError, ShapeError
from .._core.shapes import Shape, broadcast_shapes, broadcasts_to
from .._core.spans import is_all, length, sliced, span
from .._core.state import state
from .._core.tensor import Tensor, constant, literal
from .._primitives.elementwise import astype, where
from .._primitives.indexing import gather, scatter
from .._primitives.movement import iota, narrow, reshape, select, transpose
from .._primitives.reduction import nonzero, relabelled
from .arguments import as_int, attribute
from .conversion import loose_tensor

__all__: list[str] = []

_BASIC = frozenset({int, Dim, slice, type(None), type(...)})


def as_index(name: str, index: Any) -> Tensor:
    """`index` as a tensor that the primitives can index with."""
    if not isinstance(index, Tensor):
        raise TypeError(f"{name}: the index must be a Tensor, but got {type(index).__name__}.")
    if index.dtype._kind != "int":
        raise DTypeError(f"{name}: the index must hold integers, but is {index.dtype._label}.")
    return index if index.dtype in (int32, int64) else astype(index, int64)


def positions(sizes: Shape, trailing: int) -> list[Tensor]:
    """Indices that take all of axes of `sizes`, ahead of `trailing` further axes of the result."""
    return [
        relabelled(iota(size=size), (size, *[1] * (len(sizes) - 1 - axis + trailing)))
        for axis, size in enumerate(sizes)
    ]


def as_value(name: str, value: Any, target: Tensor) -> Tensor:
    """A number, a list, an array or a tensor, as a tensor with the dtype of `target`."""
    if isinstance(value, Tensor):
        return astype(value, target.dtype)
    if isinstance(value, (int, float)):
        return constant(value, target.dtype)
    if not isinstance(value, (complex, list, tuple, np.ndarray, np.generic)):
        raise TypeError(f"{name}: a tensor cannot hold a value of type {type(value).__name__}.")
    return loose_tensor(value, target.dtype)


def _normalized(item: Any) -> Any:
    """One part of an index as an int, a slice, None, Ellipsis, a mask or an integer tensor."""
    if type(item) in _BASIC:
        return item
    if isinstance(item, (bool, np.bool_, list, tuple, range, np.ndarray)):
        untyped = not isinstance(item, np.ndarray)
        item = np.asarray(item)
        if item.dtype.kind not in "biu" and not (untyped and item.size == 0):
            raise DTypeError(f"index: expected integers or booleans, but got {item.dtype}.")
        item = literal(item.astype(bool if item.dtype.kind == "b" else np.int64))
    if isinstance(item, Tensor):
        if item.dtype is bool_:
            return item
        item = as_index("index", item)
        return item if item.ndim else as_int("index", item)
    try:
        return operator.index(item)
    except TypeError:
        raise DTypeError(
            "index: expected integers, slices, None, Ellipsis, lists, arrays or tensors, but got "
            f"{type(item).__name__}."
        ) from None


def _with_numbers(part: slice) -> slice:
    ends = (part.start, part.stop, part.step)
    return slice(*(None if end is None else as_int("index", end) for end in ends))


def _position(x: Tensor, axis: int, position: int) -> int:
    size = x._shape[axis]
    if not -size <= position < size:
        raise OutOfRangeError(
            f"index: {position} is out of range for axis {axis} of shape {list(x._shape)}."
        )
    return (
        position
        if surely(position >= 0)
        else size + position
        if surely(position < 0)
        else position % size
    )


def _axes_taken(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return item.ndim if isinstance(item, Tensor) and item.dtype is bool_ else 1


def _apply_basic(x: Tensor, index: Any) -> tuple[Tensor, list[tuple[int, Tensor]]]:
    """The view that the basic parts of `index` give, and the other parts with their axes in it."""
    shape = x._shape
    if type(index) is int and shape:
        return select(x, region=(_position(x, 0, index),)), []
    items, spare, ellipses = [], len(shape), 0
    for item in index if isinstance(index, tuple) else (index,):
        if type(item) is slice or type(item) is int:
            spare -= 1
        else:
            item = _normalized(item)
            spare -= _axes_taken(item)
            ellipses += item is ...
        items.append(item)
    if spare < 0:
        raise OutOfRangeError(f"index: too many indices for a tensor of shape {list(shape)}.")
    if ellipses > 1:
        raise OutOfRangeError("index: only one Ellipsis is allowed.")

    region: list[int | range] = []
    sizes: list[int] = []  # Of the view.
    picks = []
    narrowed = False
    for item in items:
        axis = len(region)
        if type(item) is slice:
            part = sliced(shape[axis], item if state.sizes is None else _with_numbers(item))
            region.append(part)
            sizes.append(length(part))
            narrowed = narrowed or not is_all(part, shape[axis])
        elif type(item) is int or type(item) is Dim:
            region.append(_position(x, axis, item))
            narrowed = True
        elif item is None:
            sizes.append(1)
        else:
            covered = shape[axis : axis + (spare if item is ... else _axes_taken(item))]
            region.extend(map(span, covered))
            if item is not ...:
                if not item.ndim:  # True or False: a mask on a new axis.
                    item, covered = reshape(item, shape=(1,)), (1,)
                if item.dtype is bool_ and item._shape != covered:
                    raise OutOfRangeError(
                        f"index: a mask of shape {list(item._shape)} does not match axis {axis} "
                        f"onwards of shape {list(shape)}."
                    )
                picks.append((len(sizes), item))
            sizes.extend(covered)
    sizes.extend(shape[len(region) :])
    view = select(x, region=tuple(region)) if narrowed else x
    if len(sizes) != view.ndim or (view is x and not picks):
        view = reshape(view, shape=tuple(sizes))
    return view, picks


def true_positions(mask: Tensor) -> list[Tensor]:
    """One index per axis of `mask`, which together name its true elements."""
    found = nonzero(mask)
    return [narrow(found, 1, axis) for axis in range(mask.ndim)]


def _leading(view: Tensor, picks: Sequence[tuple[int, Tensor]]) -> tuple[Tensor, list[Tensor]]:
    """A view, and indices for its leading axes, that select what `picks` do."""
    axes: list[int] = []
    indices: list[Tensor] = []
    for axis, item in picks:
        parts = true_positions(item) if item.dtype is bool_ else [item]
        axes.extend(range(axis, axis + len(parts)))
        indices.extend(parts)
    try:
        rank = len(broadcast_shapes(*(index._shape for index in indices)))
    except ShapeError:
        shapes = " and ".join(str(list(index._shape)) for index in indices)
        raise OutOfRangeError(f"index: indices of shapes {shapes} do not broadcast.") from None
    if axes[-1] - axes[0] == len(axes) - 1:
        return view, positions(view._shape[: axes[0]], rank) + indices
    others = [axis for axis in range(view.ndim) if axis not in axes]
    return transpose(view, axes=(*axes, *others)), indices


def _get(self: Tensor, index: Any) -> Tensor:
    view, picks = _apply_basic(self, index)
    if not picks:
        return view
    axis, mask = picks[0]
    if len(picks) == 1 and mask.dtype is bool_ and mask.ndim > 1:
        count = math.prod(mask._shape)  # Flat positions are found faster.
        view = reshape(view, shape=(*view._shape[:axis], count, *view._shape[axis + mask.ndim :]))
        picks = [(axis, reshape(mask, shape=(count,)))]
    view, indices = _leading(view, picks)
    try:
        return gather(view, *indices)
    except OutOfRangeError as error:
        attribute(error, f"indexing shape {list(self._shape)}")
        raise


def _fitted(value: Tensor, shape: Shape) -> Tensor:
    """`value` without the leading axes of size 1 that `shape` lacks."""
    sizes = value._shape
    if not sizes or same_shape(sizes, shape):
        return value
    while len(sizes) > len(shape) and sizes[0] == 1:
        sizes = sizes[1:]
    if not broadcasts_to(sizes, shape):
        raise ShapeError(
            f"assignment: a value of shape {list(value._shape)} does not broadcast to the selected "
            f"shape {list(shape)}."
        )
    return value if len(sizes) == value.ndim else reshape(value, shape=sizes)


def selected_shape(x: Tensor, indices: Sequence[Tensor]) -> Shape:
    """The shape of what `indices` pick on the leading axes of `x`."""
    return broadcast_shapes(*(index._shape for index in indices)) + x._shape[len(indices) :]


def set_item(target: Tensor, index: Any, value: Any, add: bool = False) -> None:
    """`target[index] = value`, or with `add` a sum in which repeated indices count each time."""
    value = as_value("assignment", value, target)
    if target._view is not None:
        part_from_leaf(target, value)
    view, picks = _apply_basic(target, index)
    if not picks:
        value = _fitted(value, view._shape)
        write(view, view + value if add else value)
    elif len(picks) == 1 and picks[0][1].dtype is bool_ and not value.ndim and not add:
        axis, mask = picks[0]  # No positions are needed, so no size depends on the data.
        mask = reshape(mask, shape=mask._shape + (1,) * (view.ndim - axis - mask.ndim))
        write(view, where(mask, value, view))
    else:
        view, indices = _leading(view, picks)
        shape = selected_shape(view, indices)
        try:
            modify(scatter, view, _fitted(value, shape), *indices, add=add)
        except OutOfRangeError as error:
            attribute(error, "assignment")
            raise


def _iterate(self: Tensor) -> Iterator[Tensor]:
    return (select(self, region=(position,)) for position in range(len(self)))


for _name, _member in {"__getitem__": _get, "__setitem__": set_item, "__iter__": _iterate}.items():
    setattr(Tensor, _name, _member)
