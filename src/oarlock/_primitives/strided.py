"""Views that step through memory in ways of their own: as windows, or as another dtype."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core.dtypes import BY_NUMPY, DType, real_part
from .._core.layouts import Layout
from .._core.shapes import Shape, Spec, are_sizes, reach, require
from .._core.state import state
from .._core.tensor import Tensor
from .._core.views import LayoutView, ViewPrimitive, reshape
from .elementwise import add, like, multiply
from .indexing import spread
from .movement import iota


def _infer_windows(x: Spec, *, start: int, shape: Shape, steps: Shape) -> Spec:
    require(x.shape and len(shape) == len(steps), "each new axis needs a step")
    require(are_sizes(shape), "no size can be negative")
    low, high = reach(shape, steps)
    inside = (start + low >= 0) & (start + high < x.shape[0])
    require((math.prod(shape) == 0) | inside, "windows must lie inside")
    return Spec(shape + x.shape[1:], x.dtype)


def _look_windows(x: np.ndarray, *, start: int, shape: Shape, steps: Shape) -> np.ndarray:
    sizes, _ = _infer_windows(
        Spec(x.shape, BY_NUMPY[x.dtype]), start=start, shape=shape, steps=steps
    )
    strides = [step * x.strides[0] if size > 1 else 0 for size, step in zip(shape, steps)]
    return np.lib.stride_tricks.as_strided(x[start:], sizes, (*strides, *x.strides[1:]))


def _windows_vjp(g: Tensor, shapes: Any, start: int, shape: Shape, steps: Shape) -> Tensor:
    positions = like(iota(size=0), start)
    for axis, (size, step) in enumerate(zip(shape, steps), 1):
        column = reshape(iota(size=size), shape=(size, *[1] * (len(shape) - axis)))
        positions = add(positions, multiply(column, like(column, step)))
    return spread(g, shapes[0], positions)


# The first axis becomes those of `shape`: x[start + i * steps[0] + j * steps[1] + ...].
windows = ViewPrimitive(
    "windows",
    infer=_infer_windows,
    look=_look_windows,
    restride=lambda x, *, start, shape, steps: (
        (*(step * x.strides[0] for step in steps), *x.strides[1:]),
        start * x.strides[0],
    ),
    vjp=[_windows_vjp],
    may_repeat=True,
)


def _infer_reinterpret(x: Spec, *, dtype: DType) -> Spec:
    if dtype.itemsize == x.dtype.itemsize:
        return Spec(x.shape, dtype)
    count, rest = divmod(math.prod(x.shape[-1:]) * x.dtype.itemsize, dtype.itemsize)
    require(x.shape and not rest, f"the last axis must hold whole {dtype._label} elements")
    return Spec((*x.shape[:-1], count), dtype)


def _restride_as(x: Layout, *, dtype: DType) -> tuple[Shape, int]:
    return x.strides if dtype.itemsize == x.itemsize else (*x.strides[:-1], dtype.itemsize), 0


def _shows_as(x: Any, *, dtype: DType) -> bool:
    if type(x) is Layout:
        with state.sizes.of_layouts():
            is_run = dtype.itemsize == x.itemsize or x.shape[-1] == 1 or x.strides[-1] == x.itemsize
            return bool(is_run) and not any(n % dtype.itemsize for n in (x.offset, *x.strides[:-1]))
    if x.size and x.shape[-1:] != (1,) and dtype.itemsize != x.itemsize != x.strides[-1]:
        return False
    view = x.view(dtype._numpy)
    strides = (stride for size, stride in zip(view.shape, view.strides) if size > 1)
    return not x.size or (view.flags.aligned and not any(s % view.itemsize for s in strides))


def are_pairs(a: DType, b: DType) -> bool:
    """Whether one is the type of the other's real and imaginary parts."""
    return a is not b and real_part(a) is real_part(b)


# The same bytes as elements of another type. Only between `are_pairs` is there a gradient.
reinterpret: LayoutView = LayoutView(
    "reinterpret",
    infer=_infer_reinterpret,
    look=lambda x, *, dtype: x.view(dtype._numpy),
    restride=_restride_as,
    shows=_shows_as,
    vjp=[lambda g, dtypes: reinterpret(g, dtype=dtypes[0])],
)


def parts_of(z: Tensor) -> Tensor:
    """A view of complex numbers, with their real and imaginary parts along a new last axis."""
    return reinterpret(reshape(z, shape=(*z._shape, 1)), dtype=real_part(z.dtype))
