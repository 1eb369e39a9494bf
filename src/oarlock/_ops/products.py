"""Products other than the matrix product, and the trace."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core.dims import surely
from .._core.errors import ShapeError
from .._core.shapes import Shape, broadcast_shapes, describe
from .._core.tensor import Tensor
from .._primitives.elementwise import astype, promoted
from .._primitives.linalg.notation import conjugate
from .._primitives.movement import broadcast, reshape, transpose
from .arguments import aliases, as_axis, as_int, as_ints, method, named_in_errors, tensor_argument
from .broadcasting import common_shape
from .linalg import matmul, outer
from .operands import widen
from .permuting import diagonal, roll
from .reductions import sum

__all__ = ["cross", "ger", "kron", "tensordot", "trace", "vecdot"]

ger = outer

_FIRST_OF_THREE = 9  # Paddle's default for the axis of `cross`, and beyond its highest rank.


@method
@aliases(input="x", other="y", dim="axis")
def cross(x: Tensor, y: Tensor, axis: int = _FIRST_OF_THREE, name: str | None = None) -> Tensor:
    """The vector product along `axis`, or along the first axis of size 3."""
    x, y = promoted("cross", x, y)
    shape = common_shape("cross", x._shape, y._shape)
    if axis in (None, _FIRST_OF_THREE):
        axis = shape.index(3) if 3 in shape else 0
    back = as_axis("cross", axis, len(shape)) - len(shape)
    if not shape or any(each.ndim < -back or each._shape[back] != 3 for each in (x, y)):
        found = describe(x._spec, y._spec)
        raise ShapeError(f"cross: axis {axis} must have size 3, but got {found}.")
    a, b = widen(x), widen(y)
    return astype(roll(a * roll(b, -1, back) - roll(a, -1, back) * b, -1, back), x.dtype)


@named_in_errors
@aliases(dim="axis")
def vecdot(x: Tensor, y: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The sum along `axis` of the conjugate of `x` times `y`."""
    return sum(conjugate(tensor_argument("vecdot", x)) * y, axis)


@method
@aliases(input="x", other="y")
def kron(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The Kronecker product: a block of `y` times each element of `x`."""
    x, y = promoted("kron", x, y)
    rank = max(x.ndim, y.ndim)
    blocks, inside = ((1,) * (rank - each.ndim) + each._shape for each in (x, y))
    x = reshape(x, shape=tuple(n for size in blocks for n in (size, 1)))
    y = reshape(y, shape=tuple(n for size in inside for n in (1, size)))
    return reshape(x * y, shape=tuple(a * b for a, b in zip(blocks, inside)))


def _contracted_axes(axes: Any, x: Tensor, y: Tensor) -> list[Shape]:
    axes = axes.tolist() if isinstance(axes, Tensor) else axes
    if not isinstance(axes, (list, tuple)):
        count = as_int("tensordot", axes)
        if not 0 <= count <= min(x.ndim, y.ndim):
            found = describe(x._spec, y._spec)
            raise ShapeError(f"tensordot: cannot sum over {count} axes of {found}.")
        return [tuple(range(x.ndim - count, x.ndim)), tuple(range(count))]
    nested = axes and (isinstance(axes[0], (list, tuple)) or np.ndim(axes[0]) > 0)
    left, right = (
        as_ints("tensordot", each) for each in ([*axes, ()][:2] if nested else [axes] * 2)
    )
    # The longer list supplies what the shorter one lacks.
    left, right = left + right[len(left) :], right + left[len(right) :]
    return [
        tuple(as_axis("tensordot", a, z.ndim) for a in own) for own, z in ((left, x), (right, y))
    ]


@method
@aliases(a="x", b="y", dims="axes")
def tensordot(x: Tensor, y: Tensor, axes: Any = 2, name: str | None = None) -> Tensor:
    """The products summed over pairs of axes.

    `axes` is a count (the last of `x` with the first of `y`), one list for both, or one for each.
    """
    x, y = promoted("tensordot", x, y)
    left, right = _contracted_axes(axes, x, y)
    if len(set(left)) + len(set(right)) != 2 * len(left):
        raise ShapeError(f"tensordot: the axes {list(left)} and {list(right)} repeat.")
    for a, b in zip(left, right):
        if surely(y._shape[b] == 1):
            x = sum(x, a, x.dtype, True)
        elif surely(x._shape[a] == 1):
            y = sum(y, b, y.dtype, True)
        elif not surely((m := x._shape[a]) == (n := y._shape[b])):
            if not (m == n) | (m == 1) | (n == 1):
                found = describe(x._spec, y._spec)
                raise ShapeError(f"tensordot: axes {a} and {b} of {found} differ.")
            size = broadcast_shapes((m,), (n,))
            x, y = (
                broadcast(z, shape=z._shape[:axis] + size + z._shape[axis + 1 :])
                for z, axis in ((x, a), (y, b))
            )

    def as_matrix(z: Tensor, summed: Shape) -> tuple[Tensor, Shape]:
        kept = [axis for axis in range(z.ndim) if axis not in summed]
        shape = tuple(math.prod(z._shape[axis] for axis in part) for part in (kept, summed))
        matrix = reshape(transpose(z, axes=(*kept, *summed)), shape=shape)
        return matrix, tuple(z._shape[axis] for axis in kept)

    (x, front), (y, back) = as_matrix(x, left), as_matrix(y, right)
    return reshape(matmul(x, y, transpose_y=True), shape=front + back)


@method
@named_in_errors
@aliases(input="x")
def trace(
    x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Tensor:
    """The sum of the diagonal `offset` over two axes."""
    return sum(diagonal(x, offset, axis1, axis2), -1, x.dtype)
