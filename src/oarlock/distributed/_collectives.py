"""Collectives on tensors. They change tensors in place, and no gradient flows through them.

`src`, `dst` and `peer` are ranks of the job, whatever the group. A rank outside the group does
nothing and gets None; the others get a task, to `wait` for if `sync_op` is False.
"""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .._autograd.writes import update
from .._core.dtypes import uint8
from .._core.errors import DTypeError, ShapeError
from .._core.shapes import Spec, describe
from .._core.tensor import Tensor
from .._ops.arguments import as_ints, tensor_argument
from .._primitives.assignment import store
from .._primitives.movement import concat, filled, narrow, reshape
from ._communicator import Communicator
from ._converted import needs_python, traceable
from ._tasks import Task, finish_tasks_for
from .collective import Group, communicator_of, position_in

__all__ = [
    "P2POp",
    "ReduceOp",
    "all_gather",
    "all_reduce",
    "alltoall",
    "alltoall_single",
    "barrier",
    "batch_isend_irecv",
    "broadcast",
    "gather",
    "irecv",
    "isend",
    "recv",
    "reduce",
    "reduce_scatter",
    "scatter",
    "send",
    "wait",
]

# One tensor for each rank: a list of them, or one tensor that holds them end to end.
Shares: TypeAlias = "list[Tensor] | Tensor"


class ReduceOp:
    """How a reduction combines the ranks' values."""

    SUM, MAX, MIN, PROD, AVG = range(5)


_OPERATIONS = dict(enumerate(["sum", "max", "min", "prod", "avg"]))
_UNDEFINED = {("max", "complex"), ("min", "complex"), ("avg", "bool")}


def _operation(name: str, op: int, tensor: Tensor) -> str:
    if op not in _OPERATIONS:
        raise ValueError(f"{name}: op must be a member of ReduceOp, but got {op!r}.")
    if (_OPERATIONS[op], tensor_argument(name, tensor).dtype._kind) in _UNDEFINED:
        raise DTypeError(f"{name}: {tensor.dtype._label} values have no {_OPERATIONS[op]}.")
    return _OPERATIONS[op]


def _nothing() -> Tensor:
    """The target of a call without a result. An empty one would stop a graph from compiling."""
    return filled((1,), 0, uint8)


def _count(x: Tensor | Spec) -> int:
    return math.prod(x.shape)


def flattened(tensors: Sequence[Tensor]) -> Tensor:
    """A new vector of the values of all the tensors."""
    return concat(*(reshape(x, shape=(_count(x),)) for x in tensors), axis=0)


def unflattened(whole: Tensor, shapes: Sequence[Sequence[int]]) -> list[Tensor]:
    """Consecutive views of a vector."""
    bounds = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
    parts = (narrow(whole, 0, range(*ends)) for ends in bounds)
    return [reshape(part, shape=tuple(shape)) for part, shape in zip(parts, shapes)]


def _check_shares(name: str, shares: Any, like: Tensor, count: int) -> None:
    """`shares` must hold `count` times the values of `like`."""
    listed = isinstance(shares, (list, tuple))
    specs = [tensor_argument(name, x)._spec for x in (shares if listed else [shares])]
    sizes = [_count(like)] * count if listed else [_count(like) * count]
    if [*map(_count, specs)] != sizes or any(spec.dtype is not like.dtype for spec in specs):
        raise ShapeError(
            f"{name}: each of the {count} ranks needs a share of {describe(like._spec)}, but got "
            f"{describe(*specs) or 'none'}."
        )


def _outgoing(name: str, shares: Any, like: Tensor, count: int) -> Tensor:
    _check_shares(name, shares, like, count)
    return shares if isinstance(shares, Tensor) else flattened(shares)


def _into_list(name: str, out: Any, specs: Sequence[Spec]) -> tuple[Tensor, Callable[[], None]]:
    """A vector to receive tensors of `specs`, and a function that hands them on to the list `out`.

    Its tensors are kept if they are distinct and fit. Otherwise new ones take their place.
    """
    if not isinstance(out, list):
        raise TypeError(f"{name}: the results need a list, but got {type(out).__name__}.")
    if [x._spec for x in {id(x): x for x in out if isinstance(x, Tensor)}.values()] != specs:
        out[:] = [filled(spec.shape, 0, spec.dtype) for spec in specs]
    targets, whole = out.copy(), filled((sum(map(_count, specs)),), 0, specs[0].dtype)

    def deliver() -> None:
        for target, part in zip(targets, unflattened(whole, [spec.shape for spec in specs])):
            update(store, target, part)

    return whole, deliver


def _incoming(name: str, out: Any, like: Tensor, count: int) -> tuple[Tensor, Callable[[], None]]:
    if not isinstance(out, Tensor):
        return _into_list(name, out, [tensor_argument(name, like)._spec] * count)
    _check_shares(name, out, tensor_argument(name, like), count)
    return out, lambda: None


@traceable()
def all_reduce(
    tensor: Tensor, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task | None:
    """Replace `tensor`, on every rank, by its reduction over the ranks."""
    how = _operation("all_reduce", op, tensor)
    if (ranks := communicator_of("all_reduce", group)) is None:
        return None
    return Task(Communicator.all_reduce, ranks, tensor, sync_op=sync_op, op=how)


@traceable()
def reduce(
    tensor: Tensor,
    dst: int,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """Replace `tensor`, on rank `dst` only, by its reduction over the ranks."""
    how = _operation("reduce", op, tensor)
    if (ranks := communicator_of("reduce", group)) is None:
        return None
    root = position_in("reduce", ranks, dst)
    return Task(Communicator.reduce, ranks, tensor, sync_op=sync_op, op=how, root=root)


@traceable()
def reduce_scatter(
    tensor: Tensor,
    tensor_list: Shares,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """Put in `tensor`, on rank `i`, the reduction of every rank's `tensor_list[i]`."""
    how = _operation("reduce_scatter", op, tensor)
    if (ranks := communicator_of("reduce_scatter", group)) is None:
        return None
    whole = _outgoing("reduce_scatter", tensor_list, tensor, ranks.size)
    return Task(Communicator.reduce_scatter, ranks, tensor, whole, sync_op=sync_op, op=how)


@traceable()
def broadcast(
    tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True
) -> Task | None:
    """Replace `tensor` by that of rank `src`."""
    if (ranks := communicator_of("broadcast", group)) is None:
        return None
    tensor, root = tensor_argument("broadcast", tensor), position_in("broadcast", ranks, src)
    return Task(Communicator.broadcast, ranks, tensor, sync_op=sync_op, root=root)


@traceable(fills="tensor_list")
def all_gather(
    tensor_list: Shares, tensor: Tensor, group: Group | None = None, sync_op: bool = True
) -> Task | None:
    """Fill `tensor_list` with every rank's `tensor`."""
    if (ranks := communicator_of("all_gather", group)) is None:
        return None
    whole, deliver = _incoming("all_gather", tensor_list, tensor, ranks.size)
    return Task(Communicator.all_gather, ranks, whole, tensor, sync_op=sync_op, deliver=deliver)


@traceable(fills="gather_list")
def gather(
    tensor: Tensor,
    gather_list: Shares | None = None,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """Fill `gather_list`, on rank `dst` only, with every rank's `tensor`."""
    if (ranks := communicator_of("gather", group)) is None:
        return None
    tensor, root = tensor_argument("gather", tensor), position_in("gather", ranks, dst)
    if ranks.rank != root:
        return Task(Communicator.gather, ranks, _nothing(), tensor, sync_op=sync_op, root=root)
    whole, deliver = _incoming("gather", gather_list, tensor, ranks.size)
    return Task(
        Communicator.gather, ranks, whole, tensor, sync_op=sync_op, deliver=deliver, root=root
    )


@traceable()
def scatter(
    tensor: Tensor,
    tensor_list: Shares | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """Put in `tensor`, on rank `i`, the `tensor_list[i]` of rank `src`."""
    if (ranks := communicator_of("scatter", group)) is None:
        return None
    tensor, root = tensor_argument("scatter", tensor), position_in("scatter", ranks, src)
    is_root = ranks.rank == root
    whole = _outgoing("scatter", tensor_list, tensor, ranks.size) if is_root else _nothing()
    return Task(Communicator.scatter, ranks, tensor, whole, sync_op=sync_op, root=root)


def _alltoall(
    ranks: Communicator,
    out: Tensor,
    whole: Tensor,
    received: Sequence[int],
    sent: Sequence[int],
    **task: Any,
) -> Task:
    if out.dtype is not whole.dtype or sent[ranks.rank] != received[ranks.rank]:
        raise ShapeError(
            f"alltoall: this rank sends itself {sent[ranks.rank]} {whole.dtype._label} values, but "
            f"expects {received[ranks.rank]} {out.dtype._label} values."
        )
    task |= {"sent": tuple(sent), "received": tuple(received)}
    return Task(Communicator.alltoall, ranks, out, whole, **task)


@traceable(fills="out_tensor_list")
def alltoall(
    out_tensor_list: Shares,
    in_tensor_list: Shares,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """Send `in_tensor_list[j]` of rank `i` to `out_tensor_list[i]` of rank `j`.

    An empty `out_tensor_list` gets tensors of the inputs' shapes.
    """
    if isinstance(in_tensor_list, Tensor):
        out = tensor_argument("alltoall", out_tensor_list)
        return alltoall_single(out, in_tensor_list, group=group, sync_op=sync_op)
    if (ranks := communicator_of("alltoall", group)) is None:
        return None
    inputs = [tensor_argument("alltoall", x) for x in in_tensor_list]
    outputs = [tensor_argument("alltoall", x)._spec for x in out_tensor_list or inputs]
    dtypes = {x.dtype for x in inputs} | {spec.dtype for spec in outputs}
    if len(inputs) != ranks.size or len(outputs) != ranks.size or len(dtypes) != 1:
        raise ValueError(f"alltoall: each list needs {ranks.size} tensors, all of one dtype.")
    out, deliver = _into_list("alltoall", out_tensor_list, outputs)
    sizes = [*map(_count, outputs)], [*map(_count, inputs)]
    return _alltoall(ranks, out, flattened(inputs), *sizes, sync_op=sync_op, deliver=deliver)


def _split_sizes(x: Tensor, rows: Sequence[int] | None, count: int) -> list[int]:
    """How many values go with each rank, when `rows` of them divide the first axis."""
    total = tensor_argument("alltoall_single", x)._shape[0] if x.ndim else 1
    rows = as_ints("alltoall_single", rows or [total // count] * count)
    if len(rows) != count or sum(rows) != total or min(rows) < 0:
        raise ShapeError(
            f"alltoall_single: {list(rows)} does not divide {total} rows among {count} ranks."
        )
    return [each * math.prod(x._shape[1:]) for each in rows]


@traceable()
def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    in_split_sizes: Sequence[int] | None = None,
    out_split_sizes: Sequence[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """`alltoall` between runs of rows, which by default are of equal length."""
    if (ranks := communicator_of("alltoall_single", group)) is None:
        return None
    received = _split_sizes(out_tensor, out_split_sizes, ranks.size)
    sent = _split_sizes(in_tensor, in_split_sizes, ranks.size)
    return _alltoall(ranks, out_tensor, in_tensor, received, sent, sync_op=sync_op)


def other_rank(name: str, ranks: Communicator, rank: int | None) -> int:
    peer = position_in(name, ranks, rank)
    if peer == ranks.rank:
        raise ValueError(f"{name}: rank {rank} cannot exchange a message with itself.")
    return peer


@traceable()
def send(
    tensor: Tensor, dst: int = 0, group: Group | None = None, sync_op: bool = True
) -> Task | None:
    """Send `tensor` to rank `dst`. Messages between two ranks arrive in order."""
    if (ranks := communicator_of("send", group)) is None:
        return None
    tensor, peer = tensor_argument("send", tensor), other_rank("send", ranks, dst)
    return Task(Communicator.send, ranks, _nothing(), tensor, sync_op=sync_op, peer=peer)


@traceable()
def recv(
    tensor: Tensor, src: int | None = 0, group: Group | None = None, sync_op: bool = True
) -> Task | None:
    """Replace `tensor` by the next one that rank `src` sends."""
    if (ranks := communicator_of("recv", group)) is None:
        return None
    tensor, peer = tensor_argument("recv", tensor), other_rank("recv", ranks, src)
    return Task(Communicator.recv, ranks, tensor, sync_op=sync_op, peer=peer)


@needs_python
def isend(tensor: Tensor, dst: int, group: Group | None = None) -> Task | None:
    return send(tensor, dst, group, sync_op=False)


@needs_python
def irecv(tensor: Tensor, src: int | None = None, group: Group | None = None) -> Task | None:
    return recv(tensor, src, group, sync_op=False)


class P2POp:
    """A call of `isend` or `irecv`, for `batch_isend_irecv` to make."""

    def __init__(
        self, op: Callable[..., Task | None], tensor: Tensor, peer: int, group: Group | None = None
    ) -> None:
        if not callable(op) or inspect.unwrap(op) not in map(inspect.unwrap, (isend, irecv)):
            raise RuntimeError(f"P2POp: op must be isend or irecv, but got {op!r}.")
        self.op, self.tensor, self.peer, self.group = op, tensor, peer, group


@needs_python
def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Task]:
    """Begin all the messages, and return their tasks."""
    tasks = (each.op(each.tensor, each.peer, each.group) for each in p2p_op_list)
    return [task for task in tasks if task is not None]


def barrier(group: Group | None = None) -> None:
    """Wait until every rank has come this far."""
    if (ranks := communicator_of("barrier", group)) is not None:
        Task(Communicator.barrier, ranks, _nothing(), sync_op=True)


def wait(tensor: Tensor, group: Group | None = None, use_calc_stream: bool = True) -> None:
    """Wait for the asynchronous calls that may change `tensor`."""
    if (ranks := communicator_of("wait", group)) is not None:
        finish_tasks_for(tensor_argument("wait", tensor), ranks)
