"""Reductions, sorting and splitting with PyTorch's conventions."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._core import dtypes
from .._core.errors import ShapeError
from .._core.tensor import Tensor
from .._ops import arithmetic, joining, logic, quantiles, reductions, sampling, search
from .._ops.arguments import as_axis, as_int, as_ints, tensor_argument
from .._ops.families import Operation
from .._ops.operands import along_axis, matrices
from .._ops.results import Indexed, deliver, deliver_pair, reduced
from .._primitives.elementwise import astype, like, maximum
from .._primitives.indexing import take_along
from .._primitives.linalg.systems import log_determinant
from .._primitives.movement import copy, reshape

__all__ = [
    "equal",
    "max",
    "median",
    "min",
    "nanmedian",
    "seed",
    "slogdet",
    "sort",
    "split",
    "unique",
]


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def _extreme(label: str, overall: Operation, pairwise: Operation, find: Operation) -> Any:
    def function(
        input: Tensor,
        dim: int | Tensor | None = None,
        keepdim: bool = False,
        *,
        other: Tensor | None = None,
        out: Any = None,
    ) -> Any:
        if isinstance(dim, Tensor) and other is None:
            dim, other = None, dim
        if (keepdim and dim is None) or (other is not None and dim is not None):
            raise TypeError(f"{label}: give dim and keepdim, or another tensor, or neither.")
        if dim is None:
            return overall(input, out=out) if other is None else pairwise(input, other, out=out)
        rows, axis = along_axis(label, input, dim)
        position = find(rows, axis, True)
        pair = take_along(rows, position, axis), copy(position)
        values, indices = (reduced(each, input._shape, (axis,), keepdim) for each in pair)
        return deliver_pair(values, indices, out)

    function.__name__ = function.__qualname__ = label
    function.__doc__ = (
        f"The {label}imum of everything, or with another tensor, or along `dim` with its position."
    )
    return function


max = _extreme("max", reductions.max, arithmetic.maximum, search.argmax)
min = _extreme("min", reductions.min, arithmetic.minimum, search.argmin)


def median(input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None) -> Any:
    """The smaller middle value of everything, or that along `dim` with its position."""
    return quantiles.median(input, dim, keepdim, "min", out=out)


def nanmedian(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None
) -> Any:
    """`median` of all but the NaNs."""
    result = quantiles.nanmedian(input, dim, keepdim, "min")
    if dim is None:
        return deliver(result, out)
    return deliver_pair(result.values, maximum(result.indices, like(result.indices, 0)), out)


def sort(
    input: Tensor,
    dim: int = -1,
    descending: bool = False,
    stable: bool = False,
    out: Sequence[Tensor] | None = None,
) -> Indexed:
    """The values in order along `dim`, and the positions that they had."""
    rows, axis = along_axis("sort", input, dim)
    order = search.argsort(rows, axis, descending)
    pair = take_along(rows, order, axis), copy(order)
    values, indices = (each if input.ndim else reshape(each, shape=()) for each in pair)
    return deliver_pair(values, indices, out)


def split(tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Parts of the given sizes, or all of one size but perhaps the last."""
    if isinstance(split_size_or_sections, (list, tuple)):
        sizes = list(as_ints("split", split_size_or_sections))
    else:
        size, axis = as_int("split", split_size_or_sections), as_axis("split", dim, tensor.ndim)
        if size < 1 or not tensor.ndim:
            raise ShapeError(f"split: shape {list(tensor._shape)} has no parts of size {size}.")
        total = tensor._shape[axis]
        sizes = [builtins.min(size, total - start) for start in range(0, total or 1, size)]
    if builtins.min(sizes, default=0) < 0:
        raise ShapeError(f"split: the sizes in {sizes} must not be negative.")
    return tuple(joining.split(tensor, sizes, dim))


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, in ascending order."""
    return search.unique(input, False, return_inverse, return_counts, dim)


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors, of any dtypes, have the same shape and values."""
    given = tensor_argument("equal", input).dtype, tensor_argument("equal", other).dtype
    dtype = dtypes.promote(given[0], True, given[1], True) or given[0]
    return bool(logic.equal_all(astype(input, dtype), astype(other, dtype)))


def slogdet(x: Tensor, out: Sequence[Tensor] | None = None) -> SlogdetResult:
    """The signs of the determinants, and the logarithms of their magnitudes."""
    sign, size = log_determinant(matrices("slogdet", x, square=True))
    return SlogdetResult(*deliver_pair(sign, size, out))


def seed() -> int:
    """Restart the random numbers from a seed that the operating system chooses, and return it."""
    return sampling.Generator().seed()
