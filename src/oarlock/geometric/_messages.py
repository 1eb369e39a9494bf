"""Reductions over segments, and messages along the edges of a graph."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from .._core.dims import surely
from .._core.errors import ShapeError
from .._core.tensor import Tensor
from .._core.views import detach
from .._ops.arguments import as_int, named_in_errors, tensor_argument
from .._ops.operands import widen
from .._primitives.edges import edge_best, edge_sum
from .._primitives.elementwise import astype, keep, like
from .._primitives.indexing import gather, spread, take_along
from .._primitives.movement import broadcast, filled, iota, reshape
from ..nn.functional._operands import check_choice, in_range, integers

__all__ = [
    "segment_max", "segment_mean", "segment_min", "segment_sum", "send_u_recv", "send_ue_recv",
    "send_uv",
]  # fmt: skip

_POOLS = ("sum", "mean", "max", "min")
_MESSAGES = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}


def _padded(x: Tensor, rank: int) -> Tensor:
    return reshape(x, shape=x._shape + (1,) * (rank - x.ndim))


def _averaged(sums: Tensor, ids: Tensor) -> Tensor:
    """`sums` have at least 32 bits, since neither they nor the counts need fit in 16."""
    counts = spread(filled(ids._shape, 1, sums.dtype), sums._shape[:1], ids).clip(1)
    divide = operator.floordiv if sums.dtype._kind == "int" else operator.truediv
    return divide(sums, _padded(counts, sums.ndim))


def _extremes(x: Tensor, sources: Tensor, targets: Tensor, count: int, pool: str) -> Tensor:
    """Of several edges that tie, the first gets the gradient."""
    rows = reshape(x, shape=(x._shape[0], math.prod(x._shape[1:])))
    nodes = edge_best(detach(rows), sources, targets, count=count, largest=pool == "max")
    if surely(x._shape[0] == 0):
        return filled((count, *x._shape[1:]), 0, x.dtype)
    return reshape(keep(nodes >= 0, take_along(rows, nodes, 0)), shape=(count, *x._shape[1:]))


def pooled(rows: Tensor, ids: Tensor, count: int, pool: str) -> Tensor:
    """Row `i` of the result pools the rows whose id is `i`, or is zeros if there is none."""
    shape = (count, *rows._shape[1:])
    if pool == "sum":
        return spread(rows, shape, ids)
    if pool == "mean":
        return astype(_averaged(spread(widen(rows), shape, ids), ids), rows.dtype)
    return _extremes(rows, iota(size=ids._shape[0]), ids, count, pool)


def _pooled(name: str, rows: Tensor, ids: Tensor, count: int, pool: str) -> Tensor:
    if ids.ndim != 1 or ids._shape != rows._shape[:1]:
        raise ShapeError(f"{name}: {[*rows._shape]} needs an id per row, but got {[*ids._shape]}.")
    return pooled(rows, in_range(name, "id", ids, count), count, pool)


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


def _nodes(name: str, index: Tensor) -> Tensor:
    """A vector, which may be given as a column."""
    index = integers(name, "node", index)
    if not index.ndim or index._shape[1:] not in ((), (1,)):
        raise ShapeError(f"{name}: expected a node for each edge, but got shape {[*index._shape]}.")
    return reshape(index, shape=index._shape[:1])


def _along_edges(name: str, x: Tensor, index: Tensor) -> Tensor:
    nodes = tensor_argument(name, x)._shape[0]
    return gather(x, in_range(name, "node", _nodes(name, index), nodes))


def _aligned(x: Tensor, y: Tensor) -> list[Tensor]:
    """With axes added after the first, so that their rows are arrays that broadcast."""
    rank = max(x.ndim, y.ndim, 2)
    return [reshape(z, shape=(z._shape[0], *[1] * (rank - z.ndim), *z._shape[1:])) for z in (x, y)]


def _check_edges(name: str, x: Tensor, y: Tensor, message_op: str) -> None:
    check_choice(name, "message_op", message_op, *_MESSAGES)
    if x._shape[:1] != tensor_argument(name, y)._shape[:1]:
        raise ShapeError(f"{name}: {[*x._shape]} and {[*y._shape]} must have a row for each edge.")


def _receivers(name: str, x: Tensor, pool: str, size: int | Tensor | None) -> int:
    check_choice(name, "the reduction", pool, *_POOLS)
    if not tensor_argument(name, x).ndim:
        raise ShapeError(f"{name}: x needs a row for each node, but has no axes.")
    count = 0 if size is None else as_int(name, size)
    return count if count > 0 else x._shape[0]


def _is_linear(x: Tensor, pool: str) -> bool:
    return pool in ("sum", "mean") and x.dtype._kind == "float"


def _scales_runs(x: Tensor, weights: Tensor) -> bool:
    """Whether each weight of an edge scales one run of a row of `x`, such as a head."""
    x_row, row = x._shape[1:], weights._shape[1:]
    return any(row == x_row[:i] + (1,) * (len(row) - i) for i in range(len(row) + 1))


def _weighted(
    name: str, x: Tensor, weights: Tensor, sources: Tensor, targets: Tensor, count: int, pool: str
) -> Tensor:
    """The sum or mean of the weighted rows, in one pass. Each head is a graph of its own."""
    heads, width = math.prod(weights._shape[1:]), math.prod(x._shape[1:])
    edges = [sources, targets]
    if heads != 1:
        edges = [in_range(name, "node", *each) for each in zip(edges, (x._shape[0], count))]
        edges = [(_padded(nodes, 2) * heads + iota(size=heads)).flatten() for nodes in edges]
    rows = reshape(widen(x), shape=(x._shape[0] * heads, width // max(heads, 1)))
    weights = reshape(widen(weights), shape=edges[0]._shape[:1])
    sums = edge_sum(rows, weights, *edges, count=count * heads)
    sums = reshape(sums, shape=(count, *x._shape[1:]))
    return astype(_averaged(sums, targets) if pool == "mean" else sums, x.dtype)


@named_in_errors
def send_u_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    reduce_op: str = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """For each node, pool the rows of `x` that its incoming edges start from."""
    name = "send_u_recv"
    count = _receivers(name, x, reduce_op, out_size)
    sources, targets = _nodes(name, src_index), _nodes(name, dst_index)
    if reduce_op in ("max", "min"):
        return _extremes(x, sources, targets, count, reduce_op)
    ones = broadcast(like(x, 1), shape=sources._shape[:1])
    return _weighted(name, x, ones, sources, targets, count, reduce_op)


@named_in_errors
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
    name = "send_ue_recv"
    count = _receivers(name, x, reduce_op, out_size)
    sources, targets = _nodes(name, src_index), _nodes(name, dst_index)
    _check_edges(name, sources, y, message_op)
    x, y = _aligned(x, y)
    if _is_linear(x, reduce_op) and x.dtype is y.dtype:
        if message_op in ("add", "sub"):
            received = send_u_recv(x, sources, targets, reduce_op, count)
            return _MESSAGES[message_op](received, _pooled(name, y, targets, count, reduce_op))
        if message_op == "mul" and _scales_runs(x, y):
            return _weighted(name, x, y, sources, targets, count, reduce_op)
    sent = _MESSAGES[message_op](_along_edges(name, x, sources), y)
    return _pooled(name, sent, targets, count, reduce_op)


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
    _check_edges("send_uv", sources, targets, message_op)
    return _MESSAGES[message_op](*_aligned(sources, targets))
