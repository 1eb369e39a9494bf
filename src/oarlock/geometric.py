"""Reductions over segments, and messages along the edges of a graph."""

from __future__ import annotations

import operator
from collections.abc import Callable

from ._core.errors import ShapeError
from ._core.tensor import Tensor
from ._ops.arguments import as_int, tensor_argument
from ._ops.scattering import put_along_axis
from ._primitives.indexing import gather
from ._primitives.movement import filled, reshape
from .nn.functional._operands import check_choice, in_range, integers

__all__ = [
    "segment_max", "segment_mean", "segment_min", "segment_sum", "send_u_recv", "send_ue_recv",
    "send_uv",
]  # fmt: skip

_POOLS = {"sum": "add", "mean": "mean", "max": "amax", "min": "amin"}
_MESSAGES = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}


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


def _along_edges(name: str, x: Tensor, index: Tensor) -> Tensor:
    nodes = tensor_argument(name, x)._shape[0]
    return gather(x, in_range(name, "node", integers(name, "node", index), nodes))


def _messages(name: str, x: Tensor, y: Tensor, message_op: str) -> Tensor:
    """Of two tensors with a row for each edge. The rows broadcast against each other."""
    check_choice(name, "message_op", message_op, *_MESSAGES)
    if x._shape[:1] != tensor_argument(name, y)._shape[:1]:
        raise ShapeError(f"{name}: {[*x._shape]} and {[*y._shape]} must have a row for each edge.")
    rank = max(x.ndim, y.ndim)
    x, y = (reshape(z, shape=(z._shape[0], *[1] * (rank - z.ndim), *z._shape[1:])) for z in (x, y))
    return _MESSAGES[message_op](x, y)


def _received(
    name: str, sent: Tensor, targets: Tensor, pool: str, size: int | Tensor | None, nodes: int
) -> Tensor:
    check_choice(name, "the reduction", pool, *_POOLS)
    count = 0 if size is None else as_int(name, size)
    return _pooled(name, sent, integers(name, "node", targets), count if count > 0 else nodes, pool)


def send_u_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    reduce_op: str = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """For each node, pool the rows of `x` that its incoming edges start from."""
    sent = _along_edges("send_u_recv", x, src_index)
    return _received("send_u_recv", sent, dst_index, reduce_op, out_size, x._shape[0])


def send_ue_recv(
    x: Tensor,
    y: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    message_op: str = "add",
    reduce_op: str = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """As `send_u_recv`, with each row first combined with its edge's row of `y`."""
    sent = _messages("send_ue_recv", _along_edges("send_ue_recv", x, src_index), y, message_op)
    return _received("send_ue_recv", sent, dst_index, reduce_op, out_size, x._shape[0])


def send_uv(
    x: Tensor,
    y: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    message_op: str = "add",
    name: str | None = None,
) -> Tensor:
    """For each edge, its source's row of `x` combined with its target's row of `y`."""
    sources, targets = _along_edges("send_uv", x, src_index), _along_edges("send_uv", y, dst_index)
    return _messages("send_uv", sources, targets, message_op)
