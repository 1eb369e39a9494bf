"""The same elements, in the same order, under another shape."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._autograd.writes import check_writable
from .._core import views
from .._core.dims import chosen, is_open, surely
from .._core.dtypes import DType, DTypeLike, as_dtype, int32, int64
from .._core.errors import ShapeError
from .._core.shapes import Shape, describe
from .._core.state import state
from .._core.tensor import Tensor, constant, from_numbers
from .._primitives.strided import are_pairs, reinterpret
from .arguments import Function, aliases, as_axis, as_ints, method, tensor_argument
from .attributes import is_tensor, rebind
from .conversion import loose_tensor
from .hints import Axes, IntLike, ShapeLike

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "flatten",
    "flatten_",
    "rank",
    "ravel",
    "reshape",
    "reshape_",
    "shape",
    "squeeze",
    "squeeze_",
    "unflatten",
    "unsqueeze",
    "unsqueeze_",
    "view",
    "view_as",
]
__uncast__ = __all__


def spread_ints(name: str, first: Any, rest: tuple[Any, ...]) -> Shape:
    """Integers that came as one sequence, which a name may follow, or as separate arguments."""
    spread = rest and not (rest[0] is None or isinstance(rest[0], str))
    return as_ints(name, (first, *rest) if spread else first)


def rebinding(function: Function) -> Function:
    """The in-place form of `function`, which returns a view of its first argument."""

    @functools.wraps(function)
    def mutate(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if tensor_argument(mutate.__name__, x).stop_gradient or not state.recording:
            rebind(x, function(x, *args, **kwargs))
            return x
        if x.is_leaf:
            check_writable(x)
        x._become(function(x, *args, **kwargs))
        return x

    mutate.__name__ = mutate.__qualname__ = f"{function.__name__}_"
    mutate.__doc__ = f"`{function.__name__}`, applied to its first argument itself."
    return mutate  # type: ignore[return-value]


def shape(input: Tensor) -> Tensor:
    """The sizes of the axes, as an int64 tensor."""
    return from_numbers(tensor_argument("shape", input)._shape, int64)


@method
def rank(input: Tensor) -> Tensor:
    """The number of axes, as a 0-d int32 tensor."""
    return constant(tensor_argument("rank", input).ndim, int32)


def _resolved_open(old: Shape, wanted: Shape) -> Shape:
    """`_resolved`, with as few decisions as can be. The primitive checks the result."""
    count, new = math.prod(old), list(wanted)
    for axis, size in enumerate(wanted[: len(old)]):
        if type(size) is int:
            new[axis] = size or (0 if surely(count == 0) else old[axis])
        elif not surely(count % size == 0):
            new[axis] = chosen((size == 0) & (count != 0), old[axis], size)
    for axis, size in enumerate(new):
        if size == -1:
            new[axis] = count // math.prod(new[:axis] + new[axis + 1 :])
            break
    return tuple(new)


def _resolved(name: str, old: Shape, wanted: Shape) -> Shape:
    """`wanted`, with 0 replaced by the old size of that axis and -1 by what is left."""
    if state.sizes is not None and is_open((old, wanted)):
        return _resolved_open(old, wanted)
    count, new = math.prod(old), wanted
    if count and 0 in new:
        new = tuple([size or (old[i] if i < len(old) else 0) for i, size in enumerate(new)])
    if -1 in new:
        if count or 0 not in new:
            missing = count // max(-math.prod(new), 1)
        else:  # With no elements any size fits, so the other axes decide.
            missing = math.prod(filter(None, old)) // max(-math.prod(filter(None, new)), 1)
        axis = new.index(-1)
        new = (*new[:axis], missing, *new[axis + 1 :])
    if math.prod(new) != count or (new and min(new) < 0):
        raise ShapeError(f"{name}: shape {list(old)} cannot become shape {list(wanted)}.")
    return new


@method
@aliases(input="x")
def reshape(x: Tensor, shape: ShapeLike, *more: IntLike, name: str | None = None) -> Tensor:
    """`x` with a new shape, in which 0 keeps that axis's size and one -1 takes what is left.

    The result is a view, unless the strides of `x` rule that out.
    """
    wanted = spread_ints("reshape", shape, more)
    return views.reshape(
        x, shape=_resolved("reshape", tensor_argument("reshape", x)._shape, wanted)
    )


def strictly(name: str, primitive: views.LayoutView, x: Tensor, **params: Any) -> Tensor:
    """The view that `primitive` takes of `x`, and never a copy."""
    if not primitive.shares(x._fresh(), **params):
        raise ValueError(
            f"{name}: the memory of {describe(x._spec)}, with strides "
            f"{list(views.logical_strides(x))}, cannot be viewed so. Call contiguous() first."
        )
    return primitive(x, **params)


@method
@aliases(size="shape_or_dtype", dtype="shape_or_dtype")
def view(
    x: Tensor, shape_or_dtype: ShapeLike | DTypeLike, *more: IntLike, name: str | None = None
) -> Tensor:
    """The memory of `x` under another shape, or its bits read as another dtype. It never copies."""
    old = tensor_argument("view", x)._shape
    if not isinstance(shape_or_dtype, (DType, str, np.dtype, type)):
        shape = _resolved("view", old, spread_ints("view", shape_or_dtype, more))
        return strictly("view", views.reshape, x, shape=shape)
    dtype = as_dtype(shape_or_dtype)
    if dtype is x.dtype:
        return views.reshape(x, shape=old)
    if dtype.itemsize != x.dtype.itemsize and (
        not old or old[-1] * x.dtype.itemsize % dtype.itemsize
    ):
        raise ShapeError(
            f"view: the last axis of {describe(x._spec)} does not hold a whole number of "
            f"{dtype._label} elements."
        )
    source = x if are_pairs(x.dtype, dtype) else views.detach(x)
    return strictly("view", reinterpret, source, dtype=dtype)


@method
def view_as(x: Tensor, other: Tensor, name: str | None = None) -> Tensor:
    return view(x, tensor_argument("view_as", other)._shape)


@method
@aliases(input="x", start_dim="start_axis", end_dim="stop_axis")
def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1, name: str | None = None) -> Tensor:
    """`x` with the axes from `start_axis` to `stop_axis`, inclusive, merged into one."""
    old = tensor_argument("flatten", x)._shape
    start, stop = as_axis("flatten", start_axis, len(old)), as_axis("flatten", stop_axis, len(old))
    if start > stop:
        raise ValueError(f"flatten: start_axis {start_axis} comes after stop_axis {stop_axis}.")
    return views.reshape(
        x, shape=(*old[:start], math.prod(old[start : stop + 1]), *old[stop + 1 :])
    )


@method
def ravel(input: Tensor) -> Tensor:
    return flatten(input)


@method
@aliases(input="x", dim="axis", sizes="shape")
def unflatten(x: Tensor, axis: int, shape: ShapeLike, name: str | None = None) -> Tensor:
    """`x` with one axis divided into several."""
    old = tensor_argument("unflatten", x)._shape
    axis = as_axis("unflatten", axis, len(old))
    parts = _resolved("unflatten", old[axis : axis + 1], as_ints("unflatten", shape))
    return views.reshape(x, shape=old[:axis] + parts + old[axis + 1 :])


@method
@aliases(input="x", dim="axis")
def squeeze(x: Tensor, axis: Axes | None = None, name: str | None = None) -> Tensor:
    """`x` without its axes of size 1, or without those of them that `axis` lists."""
    old = tensor_argument("squeeze", x)._shape
    given = () if axis is None else as_ints("squeeze", axis)
    axes = [as_axis("squeeze", each, len(old)) for each in given] or range(len(old))
    kept = [size for i, size in enumerate(old) if i not in axes or size != 1]
    return views.reshape(x, shape=tuple(kept))


@method
@aliases(input="x", dim="axis")
def unsqueeze(x: Tensor, axis: Axes, name: str | None = None) -> Tensor:
    """`x` with axes of size 1 inserted, one after the other."""
    sizes = list(tensor_argument("unsqueeze", x)._shape)
    for each in (axis,) if type(axis) is int else as_ints("unsqueeze", axis):
        sizes.insert(as_axis("unsqueeze", each, len(sizes) + 1), 1)
    return views.reshape(x, shape=tuple(sizes))


def _at_least(count: int, new_axes: dict[int, Shape]) -> Callable[..., Any]:
    def atleast(*inputs: Any, name: str | None = None) -> Any:
        """Each input, with axes of size 1 added until it has enough. One input gives no list."""
        if (
            len(inputs) == 1
            and isinstance(inputs[0], (list, tuple))
            and any(map(is_tensor, inputs[0]))
        ):
            inputs = tuple(inputs[0])
        tensors = [x if isinstance(x, Tensor) else loose_tensor(x) for x in inputs]
        results = [unsqueeze(x, new_axes[x.ndim]) if x.ndim < count else x for x in tensors]
        return results[0] if len(results) == 1 else results

    atleast.__name__ = atleast.__qualname__ = f"atleast_{count}d"
    return method(atleast)


atleast_1d = _at_least(1, {0: (0,)})
atleast_2d = _at_least(2, {0: (0, 0), 1: (0,)})
atleast_3d = _at_least(3, {0: (0, 0, 0), 1: (0, 2), 2: (2,)})
reshape_ = method(rebinding(reshape))
flatten_ = method(rebinding(flatten))
squeeze_ = method(rebinding(squeeze))
unsqueeze_ = method(rebinding(unsqueeze))
