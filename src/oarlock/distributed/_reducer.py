"""Averaging gradients over the ranks as the backward pass delivers them.

Each exchange makes the same MPI calls on every rank, whatever its graph was and whether it runs
eagerly or compiled: the buckets in a fixed order, then which parameters each rank has used, then
the sparse gradients. An exchange is never replayed, so a compiled step is divided there.
"""

from __future__ import annotations

import copy
import functools
import math
import warnings
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._autograd.backward import accumulate, clear_gradient, gradient_of
from .._autograd.sparse_rows import merged
from .._core.devices import HOST, beside, device_of
from .._core.dtypes import DType, widened
from .._core.node import Leaf
from .._core.repeating import unrepeatable
from .._core.state import state
from .._core.tensor import Tensor, literal, wrap
from .._primitives.composite import zeros_like
from .._primitives.differentiation import dense
from .._primitives.elementwise import astype
from .._primitives.indexing import SelectedRows
from ._collectives import flattened, unflattened
from ._communicator import Communicator, Work
from ._primitives import sum_over_ranks

_GRADIENTS = "DataParallel's exchange of gradients"
_ADVICE = "If the graph differs by step or by rank, pass find_unused_parameters=True."


class Settings(NamedTuple):
    first_bucket_bytes: float
    bucket_bytes: float
    find_unused: bool


def plan_buckets(parameters: dict[int, Tensor], settings: Settings) -> list[list[int]]:
    """Runs of parameters that are summed in one dtype, in the order in which they are sent.

    The first parameters' gradients come last, when nothing is left to overlap with, so their bucket
    has a limit of its own.
    """
    buckets: list[list[int]] = []
    filling: dict[DType, tuple[list[int], float]] = {}  # A bucket, and the room left in it.
    for index, parameter in parameters.items():
        dtype = widened(parameter.dtype)
        bucket, room = filling.get(dtype, ([], settings.first_bucket_bytes))
        if not bucket:
            buckets.append(bucket)
        bucket.append(index)
        room -= math.prod(parameter._shape) * dtype.itemsize
        filling[dtype] = (bucket, room) if room > 0 else ([], settings.bucket_bytes)
    return buckets[::-1]


def _local_gradient(parameter: Tensor) -> Tensor:
    grad = gradient_of(parameter)
    grad = beside(zeros_like(parameter), parameter) if grad is None else dense(grad)
    return astype(grad, widened(parameter.dtype))


def _replace_gradient(parameter: Tensor, total: Tensor, count: int, rows: Any = None) -> None:
    leaf, earlier = parameter._leaf(), gradient_of(parameter)
    assert leaf is not None
    mean = astype(total / count, (parameter if earlier is None else earlier).dtype)
    clear_gradient(parameter, set_to_zero=rows is None)  # A `.grad` that the user holds follows.
    accumulate(leaf, mean if rows is None else SelectedRows._of(mean, rows, parameter._shape[0]))


def average(parameter: Tensor, group: Communicator, sparse: bool) -> None:
    """Replace the gradient of one parameter by its mean over the ranks."""
    if not sparse:
        total = sum_over_ranks(_local_gradient(parameter), group=group, what=_GRADIENTS)
        _replace_gradient(parameter, total, group.size)
        return
    unrepeatable("it exchanges a sparse gradient")
    grad, own, height = gradient_of(parameter), None, parameter._shape[0]
    if isinstance(grad, SelectedRows):
        distinct = merged(
            SelectedRows._of(astype(grad, widened(parameter.dtype)), grad._rows, height)
        )
        own = distinct._array(), distinct._rows._array().astype(np.int64)
    parts = filter(None, group.exchange_objects(_GRADIENTS, dict.fromkeys(range(group.size), own)))
    if not (columns := [*map(np.concatenate, zip(*parts))]):  # They were cleared on every rank.
        return
    values, rows = (beside(literal(each), parameter) for each in columns)
    sums = merged(SelectedRows._of(values, rows, height))
    _replace_gradient(parameter, sums, group.size, sums._rows)


def _forward_arrival(reducer: weakref.ref[Reducer], index: int) -> Callable[[], None] | None:
    alive = reducer()
    return None if alive is None else alive._arrive(index)


class Reducer:
    """Keeps the gradients of `parameters` equal on all ranks. `sparse` names embedding tables."""

    def __init__(
        self,
        parameters: dict[str, Tensor],
        sparse: Collection[str],
        group: Communicator,
        settings: Settings,
    ) -> None:
        self._names, self._parameters = tuple(parameters), list(parameters.values())
        self._sparse, self._group, self._settings = sparse, group, settings
        self._leaves: list[Leaf | None] = [None] * len(parameters)
        self._buckets: list[list[int]] = []
        self._tables: list[int] = []
        self._owed = False  # A forward pass outside `no_sync` has had no exchange yet.
        self._wanted = False  # The latest forward pass was outside `no_sync`.
        self._used: set[int] = set()  # Since the last exchange, so it lasts across `no_sync`.
        self._arrived: set[int] = set()  # In this backward pass.
        self._sent: list[tuple[Tensor, Work | None]] = []  # A device needs no waiting for.
        self._in_step: set[int] = set()  # Exchanged since the last forward pass,
        self._expected: set[int] | None = None  # and in the step before.
        self._trainable: set[int] = set()  # At the last exchange.

    def __deepcopy__(self, memo: dict[int, Any]) -> Reducer:
        parameters = copy.deepcopy(dict(zip(self._names, self._parameters)), memo)
        return Reducer(parameters, self._sparse, self._group, self._settings)

    def before_forward(self, sync: bool) -> None:
        self._watch()
        self._owed, self._wanted = self._owed or sync, sync
        step, self._in_step = self._in_step, set()
        if step and not self._settings.find_unused:
            self._check_step(step)

    def _check_step(self, step: set[int]) -> None:
        """As in Paddle, a parameter may be idle from the start, but may not drop out."""
        expected, self._expected = self._expected, step
        if idle := sorted((self._trainable - step) & (expected or self._trainable)):
            names = ", ".join(self._names[index] for index in idle)
            message = f"DataParallel: the last step gave no gradient to {names}. {_ADVICE}"
            if expected is not None:
                raise RuntimeError(message)
            warnings.warn(message, stacklevel=2)

    def _watch(self) -> None:
        """Listen to every parameter that is trainable, or has been."""
        leaves = [parameter._leaf() for parameter in self._parameters]
        if leaves == self._leaves:
            return
        for index, (leaf, known) in enumerate(zip(leaves, self._leaves)):
            if leaf is not None and leaf is not known:
                leaf.listeners += (functools.partial(_forward_arrival, weakref.ref(self), index),)
        self._leaves = leaves
        watched = [index for index, leaf in enumerate(leaves) if leaf is not None]
        self._tables = [index for index in watched if self._names[index] in self._sparse]
        rest = {index: self._parameters[index] for index in watched if index not in self._tables}
        self._buckets = plan_buckets(rest, self._settings)

    def _arrive(self, index: int) -> Callable[[], None] | None:
        unrepeatable("its backward pass feeds DataParallel")
        self._used.add(index)
        if not (self._owed or self._wanted):
            return None
        if index in self._arrived:  # An exception ended the last backward pass.
            self._collect()
        self._arrived.add(index)
        if not state.backend.defers:
            for bucket in self._buckets[len(self._sent) :]:
                if not self._arrived.issuperset(bucket):
                    break
                self._send([bucket])
            all(work.done() for _, work in self._sent if work)  # MPI moves data only when asked.
        return self._finish

    def _send(self, buckets: Sequence[Sequence[int]]) -> None:
        gradients = ([_local_gradient(self._parameters[i]) for i in bucket] for bucket in buckets)
        for flat in [*map(flattened, gradients)]:  # In compiled code, one segment fills them all.
            if device_of(flat) == HOST:
                values = np.require(flat._array(), requirements=["C", "W"])
                work = self._group.all_reduce(values, op="sum", what=_GRADIENTS)
                self._sent.append((wrap(values), work))
            else:
                self._sent.append((sum_over_ranks(flat, group=self._group, what=_GRADIENTS), None))

    def _collect(self) -> list[Tensor]:
        """Wait for the buckets that were sent, and be ready for another backward pass."""
        sent, self._sent, self._arrived = self._sent, [], set()
        for _, work in sent:
            if work is not None:
                work.wait()
        return [flat for flat, _ in sent]

    def _finish(self) -> None:
        if not self._arrived:  # A backward pass inside this one has done it.
            return
        self._send(self._buckets[len(self._sent) :])
        totals = self._collect()
        used, is_dense = self._agree_on_use()
        for bucket, total in zip(self._buckets, totals):
            shapes = [self._parameters[index]._shape for index in bucket]
            for index, part in zip(bucket, unflattened(total, shapes)):
                if used[index]:
                    _replace_gradient(self._parameters[index], part, self._group.size)
        for index in self._tables:
            if used[index]:
                average(self._parameters[index], self._group, sparse=not is_dense[index])

    def _agree_on_use(self) -> np.ndarray:
        """For each parameter, whether any rank has used it, and whether any has a dense table."""
        used, self._used, self._owed = self._used, set(), False
        self._in_step |= used
        self._trainable = {i for i, x in enumerate(self._parameters) if not x.stop_gradient}
        counts = np.zeros((2, len(self._names)), np.int32)
        counts[0, list(used)] = 1
        for index in self._tables:
            leaf = self._leaves[index]
            assert leaf is not None
            counts[1, index] = leaf.grad is not None and not isinstance(leaf.grad, SelectedRows)
        self._group.all_reduce(counts, op="sum", what=_GRADIENTS).wait()
        uneven = np.flatnonzero(counts[0] % self._group.size)
        if uneven.size and not self._settings.find_unused:
            raise RuntimeError(
                f"DataParallel: the parameter {self._names[uneven[0]]} got a gradient on only "
                f"{counts[0, uneven[0]]} of {self._group.size} ranks. {_ADVICE}"
            )
        return counts
