"""Making sparse tensors from their parts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core.dtypes import DType, DTypeLike, int64
from .._core.errors import DTypeError, ShapeError
from .._core.shapes import Shape
from .._core.tensor import Tensor
from .._ops.arguments import as_ints
from .._ops.conversion import to_tensor
from .._ops.hints import DeviceLike
from .._primitives.indexing import check_range
from ._pattern import Pattern, unflat
from ._tensor import SparseTensor

__all__ = ["sparse_coo_tensor", "sparse_csr_tensor"]


def _integers(name: str, what: str, given: Any, rank: int) -> tuple[np.ndarray, DType]:
    """A copy in int64, and the dtype that they came in."""
    x = given if isinstance(given, Tensor) else to_tensor(given)
    if x.ndim != rank:
        raise ShapeError(f"{name}: {what} must be {rank}-D, but got the shape {[*x.shape]}.")
    if x.dtype._kind != "int" and x.size:
        raise DTypeError(f"{name}: {what} must be integers, but got {x.dtype._label}.")
    return x.numpy().astype(np.int64, order="C"), x.dtype if x.dtype._kind == "int" else int64


def _values(
    given: Any, dtype: DTypeLike | None, place: DeviceLike | None, stop_gradient: bool
) -> Tensor:
    if not isinstance(given, Tensor):
        return to_tensor(given, dtype, place, stop_gradient)
    values = given.detach() if stop_gradient else given.requires_grad_()
    values = values if dtype is None else values.astype(dtype)
    return values if place is None else values.to(place)


def _checked(name: str, pattern: Pattern, values: Tensor, shape: Shape) -> SparseTensor:
    rank, count = pattern.indices.shape
    if not 0 < rank <= len(shape) or min(shape) < 0 or values.shape != (count, *shape[rank:]):
        raise ShapeError(
            f"{name}: {count} positions on {rank} axes, with values of shape {[*values.shape]}, do "
            f"not make a tensor of shape {list(shape)}."
        )
    for row, size in zip(pattern.indices, shape):
        check_range(name, row, 0, size)
    return SparseTensor(pattern, values)


def sparse_coo_tensor(
    indices: Any,
    values: Any,
    shape: Any = None,
    dtype: DTypeLike | None = None,
    place: DeviceLike | None = None,
    stop_gradient: bool = True,
) -> Tensor:
    """`values[i]` stands at `indices[:, i]`. Without a `shape`, it has the smallest that fits.

    With `stop_gradient=False`, a tensor of `values` gets gradients.
    """
    name = "sparse_coo_tensor"
    indices, kind = _integers(name, "indices", indices, 2)
    values = _values(values, dtype, place, stop_gradient)
    if shape is None:
        shape = [*indices.max(1, initial=-1) + 1, *values.shape[1:]]
    shape = as_ints(name, shape)
    return _checked(name, Pattern(indices, shape[: len(indices)], dtype=kind), values, shape)


def sparse_csr_tensor(
    crows: Any,
    cols: Any,
    values: Any,
    shape: Any = None,
    dtype: DTypeLike | None = None,
    place: DeviceLike | None = None,
    stop_gradient: bool = True,
) -> Tensor:
    """Row `r` has the values from `crows[r]` up to `crows[r + 1]`, in the columns `cols`.

    For a stack of matrices, each of the three is that of one matrix after another's.
    """
    name = "sparse_csr_tensor"
    (crows, kind), (cols, _) = _integers(name, "crows", crows, 1), _integers(name, "cols", cols, 1)
    if shape is None:
        batch = int(np.count_nonzero(crows[1:] < crows[:-1])) + 1
        shape = [batch, len(crows) // batch - 1, cols.max(initial=-1) + 1][int(batch == 1) :]
    shape = as_ints(name, shape)
    if len(shape) not in (2, 3) or min(shape) < 0:
        raise ShapeError(f"{name}: the shape must be 2 or 3 sizes, but got {list(shape)}.")
    batch, ends = math.prod(shape[:-2]), shape[-2] + 1
    if len(crows) != batch * ends:
        raise ShapeError(f"{name}: {list(shape)} needs {batch * ends} crows, but got {len(crows)}.")
    counts = np.diff(crows.reshape(batch, ends)).ravel()
    if crows[::ends].any() or (counts < 0).any() or counts.sum() != len(cols):
        raise ValueError(f"{name}: each matrix's crows must rise from 0 to its number of values.")
    rows = unflat(np.repeat(np.arange(len(counts)), counts), shape[:-1])
    pattern = Pattern(np.vstack([rows, cols]), shape, True, kind)
    return _checked(name, pattern, _values(values, dtype, place, stop_gradient), shape)
