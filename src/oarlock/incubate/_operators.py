"""Masked softmax, and reductions over segments and along the edges of a graph."""

from __future__ import annotations

import math
from collections.abc import Callable

from .._core.errors import ShapeError
from .._core.tensor import Tensor
from .._ops.arguments import as_int, tensor_argument
from .._ops.scattering import put_along_axis
from .._primitives.elementwise import like, where
from .._primitives.indexing import gather
from .._primitives.movement import filled, reshape
from ..nn.functional import softmax
from ..nn.functional._loss import reduced
from ..nn.functional._operands import check_choice, floating, in_range, integers
from ..nn.functional.flash_attention import lags

__all__ = [
    "graph_send_recv", "identity_loss", "segment_max", "segment_mean", "segment_min",
    "segment_sum", "softmax_mask_fuse", "softmax_mask_fuse_upper_triangle",
]  # fmt: skip

_POOLS = {"sum": "add", "mean": "mean", "max": "amax", "min": "amin"}


def softmax_mask_fuse(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """`softmax(x + mask)`."""
    return softmax(floating("softmax_mask_fuse", x) + mask)


def softmax_mask_fuse_upper_triangle(x: Tensor) -> Tensor:
    """The softmax of each row of square matrices, up to the diagonal."""
    name = "softmax_mask_fuse_upper_triangle"
    if floating(name, x).ndim < 2 or x._shape[-1] != x._shape[-2]:
        raise ShapeError(f"{name}: the last two axes must be square, but got {list(x._shape)}.")
    return softmax(where(lags(*x._shape[-2:]) >= 0, x, like(x, -math.inf)))


def identity_loss(x: Tensor, reduction: str | int = "none") -> Tensor:
    """`x`, reduced. The numbers 0, 1 and 2 mean 'sum', 'mean' and 'none'."""
    kind = (
        {0: "sum", 1: "mean", 2: "none"}.get(reduction) if isinstance(reduction, int) else reduction
    )
    return reduced("identity_loss", tensor_argument("identity_loss", x), str(kind).lower())


def _pooled(name: str, rows: Tensor, ids: Tensor, count: int, pool: str) -> Tensor:
    """Row `i` of the result pools the rows whose id is `i`, or is zeros if there is none."""
    if ids.ndim != 1 or ids._shape != rows._shape[:1]:
        raise ShapeError(f"{name}: {[*rows._shape]} needs an id per row, but got {[*ids._shape]}.")
    ids = reshape(in_range(name, "id", ids, count), shape=ids._shape + (1,) * (rows.ndim - 1))
    zeros = filled((count, *rows._shape[1:]), 0, rows.dtype)
    return put_along_axis(zeros, ids, rows, 0, _POOLS[pool], include_self=False)


def _segment_function(pool: str) -> Callable[..., Tensor]:
    label = f"segment_{pool}"

    def segment(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
        """The rows of `data` pooled by their ids, with zeros for an id that does not occur."""
        ids = integers(label, "id", segment_ids)
        count = int(ids.max()) + 1 if all(ids._shape) else 0
        return _pooled(label, tensor_argument(label, data), ids, max(count, 0), pool)

    segment.__name__ = segment.__qualname__ = label
    return segment


segment_sum, segment_mean, segment_max, segment_min = map(_segment_function, _POOLS)


def graph_send_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    pool_type: str = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """For each node, pool the rows of `x` that its incoming edges start from."""
    name, nodes = "graph_send_recv", len(tensor_argument("graph_send_recv", x))
    check_choice(name, "pool_type", pool_type, *_POOLS)
    count = 0 if out_size is None else as_int(name, out_size)
    sent = gather(x, in_range(name, "source", integers(name, "source", src_index), nodes))
    targets = integers(name, "target", dst_index)
    return _pooled(name, sent, targets, count if count > 0 else nodes, pool_type)
