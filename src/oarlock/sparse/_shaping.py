"""Moving, cutting and summing the axes of sparse tensors."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.dtypes import DTypeLike
from .._core.errors import ShapeError
from .._core.tensor import Tensor
from .._ops import public as ops
from .._ops.arguments import aliases, as_axes, as_axis, as_ints
from .._primitives.indexing import gather
from ._pattern import index
from ._tensor import SparseTensor, arranged, coalesced, sparse_argument

__all__ = ["reshape", "slice", "sum", "transpose"]


def transpose(x: Tensor, perm: Sequence[int], name: str | None = None) -> Tensor:
    """`x` with its axes in the order `perm`, in which the sparse ones still come first."""
    x = sparse_argument("transpose", x)
    axes, old = [as_axis("transpose", axis, x.ndim) for axis in perm], x._pattern
    rank = len(old.sizes)
    if sorted(axes) != list(range(x.ndim)) or max(axes[:rank]) >= rank:
        raise ShapeError(
            f"transpose: perm must list all {x.ndim} axes, and the {rank} sparse ones first, but "
            f"got {list(perm)}."
        )
    sizes = tuple(old.sizes[axis] for axis in axes[:rank])
    values = x._values.transpose([0, *(axis - rank + 1 for axis in axes[rank:])])
    return arranged(replace(old, indices=old.indices[axes[:rank]], sizes=sizes), values)


@aliases(input="x")
def reshape(x: Tensor, shape: Any, name: str | None = None) -> Tensor:
    """`x` in a shape that ends in its dense axes. A 0 keeps a size, and a -1 takes the rest."""
    x, given = sparse_argument("reshape", x), as_ints("reshape", shape)
    sizes = [x.shape[i] if n == 0 and i < x.ndim else n for i, n in enumerate(given)]
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes[sizes.index(-1)] = x.size // -math.prod(sizes)
    rank = len(sizes) - x.dense_dim()
    fits = rank > 0 and min(sizes) >= 0 and sizes[rank:] == x._values.shape[1:]
    if not fits or math.prod(sizes[:rank]) != math.prod(x._pattern.sizes):
        raise ShapeError(
            f"reshape: a tensor of shape {[*x.shape]} with {x.dense_dim()} dense axes cannot take "
            f"the shape {list(given)}."
        )
    return arranged(x._pattern.at(x._pattern.keys, tuple(sizes[:rank])), x._values.clone())


def slice(x: Tensor, axes: Any, starts: Any, ends: Any, name: str | None = None) -> Tensor:
    """The part of `x` from `starts` up to `ends` along `axes`."""
    x, bounds = sparse_argument("slice", x), [as_ints("slice", n) for n in (axes, starts, ends)]
    if len({*map(len, bounds)}) > 1:
        raise ValueError(f"slice: axes, starts and ends must have one length, but got {bounds}.")
    parts, rank = [range(size) for size in x.shape], len(x._pattern.sizes)
    for axis, start, end in zip(*bounds):
        axis = as_axis("slice", axis, x.ndim)
        parts[axis] = parts[axis][start:end]
    sizes = tuple(map(len, parts[:rank]))
    moved = x._pattern.indices - np.array([[part.start] for part in parts[:rank]])
    (kept,) = ((moved >= 0) & (moved < np.array(sizes)[:, None])).all(0).nonzero()
    inner = x._values[(..., *(builtins.slice(part.start, part.stop) for part in parts[rank:]))]
    pattern = replace(x._pattern, indices=moved[:, kept], sizes=sizes)
    return SparseTensor(pattern, gather(inner, index(kept)))


def sum(
    x: Tensor,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The sparse sum along `axis`. Axes of size 1 are added if it has too few for its format."""
    x = sparse_argument("sum", x)
    axes, old = as_axes("sum", axis, x.ndim), x._pattern
    rank = len(old.sizes)
    inner = [axis - rank + 1 for axis in axes if axis >= rank]
    values = ops.sum(x._values[..., None], [*inner, -1], dtype, keepdim)
    zeros = np.zeros_like(old.indices[0])
    kept = [
        (zeros, 1) if axis in axes else (old.indices[axis], old.sizes[axis])
        for axis in range(rank)
        if keepdim or axis not in axes
    ]
    rows, sizes = zip(*kept, *[(zeros, 1)] * (1 + old.is_csr - len(kept)))
    pattern = replace(old, indices=np.array(rows), sizes=sizes)
    return coalesced(SparseTensor(pattern, values[..., 0] if keepdim else values))
