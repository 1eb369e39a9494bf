"""Collectives with gradients, for ranks that split a model's tensors and compute one loss.

Each is built on a sum over the ranks, so it compiles, has derivatives of every order, and stays on
a device that has an all-reduce. `group` is by default all ranks.
"""

from __future__ import annotations

from collections.abc import Callable

from ....._core.dtypes import widened
from ....._core.errors import ShapeError
from ....._core.tensor import Tensor
from ....._ops.arguments import tensor_argument
from ....._ops.operators import composite, operator
from ....._primitives.checks import ensure_all
from ....._primitives.elementwise import astype
from ....._primitives.movement import concat, copy, filled, narrow
from .....nn.functional import embedding
from ...._collectives import ReduceOp, all_reduce
from ...._primitives import fan_in, fan_out
from ....collective import Group, communicator_of, get_rank, get_world_size

__all__ = [
    "_c_concat",
    "_c_identity",
    "_c_lookup_table",
    "_c_softmax_with_cross_entropy",
    "_c_split",
    "_mp_allreduce",
]


def over(collective: Callable[..., Tensor], name: str, x: Tensor, group: Group | None) -> Tensor:
    """`collective` of `x`. A rank that is alone, or outside `group`, gets `x`."""
    x, ranks = tensor_argument(name, x), communicator_of(name, group)
    return x if ranks is None or ranks.size == 1 else collective(x, group=ranks, what=name)


def own_part(name: str, x: Tensor, axis: int, group: Group | None) -> Tensor:
    """A copy of this rank's part of `x`."""
    rank, count = max(get_rank(group), 0), max(get_world_size(group), 1)
    if not x.ndim or x._shape[axis] % count:
        raise ShapeError(f"{name}: {count} ranks cannot divide axis {axis} of {list(x._shape)}.")
    size = x._shape[axis] // count
    part: Tensor = copy(narrow(x, axis % x.ndim, range(rank * size, (rank + 1) * size)))
    return part


def among_zeros(name: str, x: Tensor, axis: int, group: Group | None) -> Tensor:
    """`x` at this rank's place along `axis`, and zeros at the others' places."""
    if not tensor_argument(name, x).ndim:
        raise ShapeError(f"{name}: a 0-d tensor has no axis along which to join the parts.")
    parts = [filled(x._shape, 0, x.dtype)] * max(get_world_size(group), 1)
    parts[max(get_rank(group), 0)] = x
    whole: Tensor = concat(*parts, axis=axis % x.ndim)
    return whole


@composite
def _c_identity(
    tensor: Tensor, group: Group | None = None, skip_c_identity_dynamic: bool = False
) -> Tensor:
    """`tensor`, whose gradient is summed over the ranks."""
    return over(fan_out, "_c_identity", tensor, group)


@composite
def _mp_allreduce(
    tensor: Tensor,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    use_calc_stream: bool = True,
    use_model_parallel: bool = True,
    skip_c_identity_dynamic: bool = False,
) -> Tensor:
    """The sum of the ranks' tensors. Its gradient passes through unchanged."""
    if op != ReduceOp.SUM:
        raise ValueError(f"_mp_allreduce: op must be ReduceOp.SUM, but got {op!r}.")
    return over(fan_in, "_mp_allreduce", tensor, group)


@composite
def _c_concat(tensor: Tensor, group: Group | None = None) -> Tensor:
    """The ranks' tensors, joined along the last axis."""
    return over(fan_in, "_c_concat", among_zeros("_c_concat", tensor, -1, group), group)


@composite
def _c_split(tensor: Tensor, group: Group | None = None) -> Tensor:
    """This rank's part of the last axis of `tensor`, which is the same on all ranks."""
    return own_part("_c_split", over(fan_out, "_c_split", tensor, group), -1, group)


def _local(index: Tensor, start: int, count: int) -> tuple[Tensor, Tensor]:
    """Whether each index is among the `count` from `start`, and its position there or else 0."""
    inside = (index >= start) & (index < start + count)
    return inside, inside.where(index - start, 0)


@composite
def _c_lookup_table(
    table: Tensor,
    index: Tensor,
    start_index: int = 0,
    vocab_size: int = -1,
    name: str | None = None,
) -> Tensor:
    """`embedding` in the rows from `start_index` of a larger table. Other rows count as zeros."""
    if vocab_size > 0:
        _require_below("_c_lookup_table: each index", index, vocab_size)
    inside, rows = _local(index, start_index, table._shape[0])
    return inside.unsqueeze(-1).where(embedding(rows, table), 0)


def _require_below(what: str, index: Tensor, limit: int) -> None:
    ensure_all((index >= 0) & (index < limit), f"{what} must lie between 0 and {limit - 1}.")


@operator("c_softmax_with_cross_entropy")
def _c_softmax_with_cross_entropy(
    logits: Tensor,
    label: Tensor,
    group: Group | None = None,
    return_softmax: bool = False,
    ignore_index: int = -100,
) -> Tensor | tuple[Tensor, Tensor]:
    """The loss of each row, with a last axis of 1, where each rank has a run of the classes."""
    name, classes = "ParallelCrossEntropy", logits._shape[-1]
    label = label.unsqueeze(-1) if label.ndim < logits.ndim else label
    if label._shape != (*logits._shape[:-1], 1):
        raise ShapeError(f"{name}: labels of {label.shape} do not fit logits of {logits.shape}.")
    counted = label != ignore_index
    _require_below(f"{name}: each label", counted.where(label, 0), classes * get_world_size(group))
    wide = astype(logits, widened(logits.dtype))
    peak = wide.detach().max(-1, keepdim=True)
    all_reduce(peak, ReduceOp.MAX, group)
    shifted = wide - peak
    powers = shifted.exp()
    inside, column = _local(label, get_rank(group) * classes, classes)
    total = over(fan_in, name, powers.sum(-1, keepdim=True), group)
    target = over(fan_in, name, inside.where(shifted.take_along_axis(column, -1), 0), group)
    loss = astype(counted.where(total.log() - target, 0), logits.dtype)
    if not return_softmax:
        return loss
    return loss, astype(powers / over(fan_out, name, total, group), logits.dtype)
