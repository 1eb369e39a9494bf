"""Joining tensors along an axis, and cutting them apart."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from .._core.errors import ShapeError
from .._core.shapes import are_sizes, describe
from .._core.spans import sliced, span
from .._core.tensor import Tensor
from .._primitives import movement
from .._primitives.movement import copy, narrow, reshape
from .arguments import aliases, as_axis, as_int, as_ints, method, tensor_argument
from .hints import IntLike, ShapeLike
from .reshaping import atleast_1d, atleast_2d, atleast_3d
from .results import deliver

__all__ = [
    "cat",
    "chunk",
    "column_stack",
    "concat",
    "concatenate",
    "dsplit",
    "dstack",
    "hsplit",
    "hstack",
    "row_stack",
    "split",
    "stack",
    "tensor_split",
    "unbind",
    "unstack",
    "vsplit",
    "vstack",
]
__uncast__ = ["chunk", "dsplit", "hsplit", "split", "tensor_split", "unbind", "unstack", "vsplit"]


def _tensors(name: str, x: Sequence[Tensor]) -> list[Tensor]:
    if not isinstance(x, (list, tuple)):
        raise TypeError(f"{name}: expected a list or tuple of tensors, but got {type(x).__name__}.")
    if not x:
        raise ValueError(f"{name}: expected at least one tensor.")
    return [tensor_argument(name, each) for each in x]


def _pieces(name: str, x: Sequence[Tensor] | Tensor) -> list[Tensor]:
    """As in NumPy, one tensor stands for its rows."""
    return _tensors(name, list(x) if isinstance(x, Tensor) else x)


@aliases(tensors="x", dim="axis")
def concat(
    x: Sequence[Tensor], axis: IntLike = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The tensors of `x`, end to end along an axis that they have."""
    parts = _tensors("concat", x)
    return deliver(movement.concat(*parts, axis=as_axis("concat", axis, parts[0].ndim)), out)


@aliases(tensors="x", dim="axis")
def stack(
    x: Sequence[Tensor], axis: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The tensors of `x`, side by side along a new axis."""
    first, *others = parts = _tensors("stack", x)
    old, dtype = first._shape, first.dtype
    for other in others:
        if other._shape != old or other.dtype is not dtype:
            raise ShapeError(
                "stack: the tensors must have the same shape and dtype, but got "
                f"{describe(first._spec, other._spec)}."
            )
    axis = as_axis("stack", axis, len(old) + 1)
    if axis < len(old):  # One reshape of the result does for one of each part.
        joined = movement.concat(*parts, axis=axis)
        return deliver(reshape(joined, shape=(*old[:axis], len(parts), *old[axis:])), out)
    return deliver(movement.concat(*[reshape(p, shape=(*old, 1)) for p in parts], axis=axis), out)


def hstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Join along axis 1, or vectors end to end."""
    parts = [atleast_1d(each) for each in _pieces("hstack", x)]
    return concat(parts, 0 if parts[0].ndim == 1 else 1)


def vstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Join along axis 0, with vectors as rows."""
    return concat([atleast_2d(each) for each in _pieces("vstack", x)], 0)


def dstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Join along axis 2."""
    return concat([atleast_3d(each) for each in _pieces("dstack", x)], 2)


def column_stack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Join along axis 1, with vectors as columns."""
    parts = _pieces("column_stack", x)
    return concat([atleast_2d(each).T if each.ndim < 2 else each for each in parts], 1)


def _axis_and_size(name: str, x: Tensor, axis: Any) -> tuple[int, int]:
    if not tensor_argument(name, x).ndim:
        raise ShapeError(f"{name}: a 0-d tensor has no axis to cut along.")
    axis = as_axis(name, axis, x.ndim)
    return axis, x._shape[axis]


def _ranges(sizes: Iterable[int]) -> list[range]:
    return [span(*ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def _split(name: str, x: Tensor, parts: Any, axis: Any) -> list[Tensor]:
    axis, total = _axis_and_size(name, x, axis)
    if isinstance(parts, (list, tuple)):
        sizes = list(as_ints(name, parts))
        if -1 in sizes:
            sizes[sizes.index(-1)] = total - sum(sizes) - 1
    else:
        count = as_int(name, parts)
        sizes = [total // count] * count if count > 0 else []
    if not sizes or not are_sizes(sizes) or sum(sizes) != total:
        wanted = (
            f"sizes {list(parts)}" if isinstance(parts, (list, tuple)) else f"{count} equal parts"
        )
        raise ShapeError(
            f"{name}: axis {axis} of shape {list(x._shape)} cannot be cut into {wanted}."
        )
    return [copy(narrow(x, axis, part)) for part in _ranges(sizes)]


@method
def split(
    x: Tensor, num_or_sections: ShapeLike, axis: IntLike = 0, name: str | None = None
) -> list[Tensor]:
    """Copies of that many equal parts, or of parts of those sizes, where one may be -1."""
    return _split("split", x, num_or_sections, axis)


@method
def split_with_sizes(self: Tensor, split_sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    """Copies of parts of those sizes."""
    return _split("split_with_sizes", self, list(split_sizes), dim)


@method
@aliases(input="x", dim="axis")
def chunk(x: Tensor, chunks: int, axis: IntLike = 0, name: str | None = None) -> list[Tensor]:
    """Copies of `chunks` equal parts."""
    return _split("chunk", x, chunks, axis)


@method
@aliases(
    input="x",
    dim="axis",
    indices_or_sections="num_or_indices",
    indices="num_or_indices",
    sections="num_or_indices",
)
def tensor_split(
    x: Tensor, num_or_indices: ShapeLike, axis: IntLike = 0, name: str | None = None
) -> list[Tensor]:
    """Copies of that many nearly equal parts, or of the parts between those positions."""
    axis, total = _axis_and_size("tensor_split", x, axis)
    if isinstance(num_or_indices, (list, tuple)):
        ends = (0, *as_ints("tensor_split", num_or_indices), total)
        parts = [sliced(total, slice(start, stop)) for start, stop in itertools.pairwise(ends)]
    else:
        count = as_int("tensor_split", num_or_indices)
        if count <= 0:
            raise ValueError(f"tensor_split: the number of parts must be positive, but is {count}.")
        parts = _ranges(total // count + (i < total % count) for i in range(count))
    return [copy(narrow(x, axis, part)) for part in parts]


@method
def hsplit(x: Tensor, num_or_indices: ShapeLike, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along axis 1, or along a vector."""
    return tensor_split(x, num_or_indices, 1 if tensor_argument("hsplit", x).ndim > 1 else 0)


@method
def vsplit(x: Tensor, num_or_indices: ShapeLike, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along axis 0."""
    return tensor_split(x, num_or_indices, 0)


@method
def dsplit(x: Tensor, num_or_indices: ShapeLike, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along axis 2."""
    return tensor_split(x, num_or_indices, 2)


@method
@aliases(dim="axis")
def unbind(input: Tensor, axis: int = 0) -> list[Tensor]:
    """The view at each position along `axis`."""
    axis, size = _axis_and_size("unbind", input, axis)
    return [narrow(input, axis, position) for position in range(size)]


@method
def unstack(x: Tensor, axis: int = 0, num: int | None = None) -> list[Tensor]:
    """A copy of the slice at each position along `axis`."""
    axis, size = _axis_and_size("unstack", x, axis)
    if num not in (None, size):
        raise ShapeError(
            f"unstack: axis {axis} of shape {list(x._shape)} does not give {num} parts."
        )
    return [copy(narrow(x, axis, position)) for position in range(size)]


cat = concatenate = concat
row_stack = vstack
