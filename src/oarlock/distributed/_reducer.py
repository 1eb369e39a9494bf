"""Averaging gradients over the ranks as the backward pass delivers them.

Each exchange makes the same MPI calls on every rank, whatever its graph was and whether it runs
eagerly or compiled: the buckets in a fixed order, then which parameters each rank has used, then
the sparse gradients.

A capture works on a draft of the reducer's progress, and each replay changes the real one.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
import warnings
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._autograd.backward import accumulate, clear_gradient, gradient_of
from .._compiler.capturing import Capturing
from .._compiler.sandbox import Sandbox
from .._core.devices import HOST, beside, device_of
from .._core.dtypes import DType, widened
from .._core.guessing import before_retry
from .._core.node import Leaf
from .._core.repeating import supplied, unrepeatable
from .._core.shapes import Spec
from .._core.state import state, using
from .._core.tensor import Tensor
from .._primitives.composite import zeros_like
from .._primitives.differentiation import dense
from .._primitives.elementwise import astype
from .._primitives.indexing import SelectedRows
from ._collectives import flattened, unflattened
from ._communicator import Communicator
from ._primitives import sum_over_ranks
from ._traffic import (
    ADVICE,
    GRADIENTS,
    Traffic,
    advance_all_reduces,
    confirm_use,
    start_all_reduce,
    sum_rows_over_ranks,
    wait_all_reduce,
)

_NOTHING = np.zeros(())
_WORTH_A_PAUSE = 1 << 14  # Elements. After such a gradient, compiled code lets MPI move data.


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


def _average_whole(parameter: Tensor, group: Communicator) -> None:
    total = sum_over_ranks(_local_gradient(parameter), group=group, what=GRADIENTS)
    _replace_gradient(parameter, total, group.size)


def _average_rows(parameter: Tensor, traffic: Traffic, table: int) -> None:
    grad, size = gradient_of(parameter), traffic.group.size
    spec, guess = Spec(parameter._shape, widened(parameter.dtype)), None
    own = [astype(grad, spec.dtype), grad._rows] if isinstance(grad, SelectedRows) else []
    if isinstance(state.watcher, Capturing):  # Ranks usually read as many rows as each other.
        likely = size * own[0]._shape[0] if own else 0
        guess = min(max(likely, traffic.room.get(table, 1)), spec.shape[0])
    found = sum_rows_over_ranks(*own, traffic=traffic, table=table, spec=spec, guess=guess)
    values, rows = (beside(each, parameter) for each in found)
    if rows._shape[0]:  # Or they were cleared on every rank.
        _replace_gradient(parameter, values, size, rows)


def average(parameter: Tensor, group: Communicator, sparse: bool) -> None:
    """Replace the gradient of one parameter by its mean over the ranks."""
    if sparse:
        unrepeatable("it exchanges a sparse gradient by hand")
        _average_rows(parameter, Traffic(group, (parameter.name,), False), 0)
    else:
        _average_whole(parameter, group)


def _forward_arrival(reducer: weakref.ref[Reducer], index: int) -> Callable[[], None] | None:
    alive = reducer()
    return None if alive is None else alive._arrive(index)


@dataclasses.dataclass
class _Progress:
    owed: bool = False  # A forward pass outside `no_sync` has had no exchange yet.
    wanted: bool = False  # The latest forward pass was outside `no_sync`.
    used: set[int] = dataclasses.field(default_factory=set)  # Since the last exchange.
    arrived: set[int] = dataclasses.field(default_factory=set)  # In this backward pass.
    sent: tuple[Callable[[], Tensor], ...] = ()  # Each waits for the sum of a bucket.
    in_step: frozenset[int] = frozenset()  # Exchanged since the last forward pass,
    expected: frozenset[int] | None = None  # and in the step before.
    trainable: frozenset[int] = frozenset()  # At the last exchange.
    # In a draft: whether each of its forward passes was outside `no_sync`.
    answers: tuple[tuple[Callable[[], bool], bool], ...] = ()

    def between_passes(self) -> _Progress:
        return dataclasses.replace(self, used=set(self.used), arrived=set(), sent=())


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
        self._traffic = Traffic(group, self._names, settings.find_unused)
        self._leaves: list[Leaf | None] = [None] * len(parameters)
        self._buckets: list[list[int]] = []
        self._tables: list[int] = []
        self._real = _Progress()
        self._drafts: weakref.WeakKeyDictionary[Capturing, _Progress] = weakref.WeakKeyDictionary()

    def __deepcopy__(self, memo: dict[int, Any]) -> Reducer:
        parameters = copy.deepcopy(dict(zip(self._names, self._parameters)), memo)
        return Reducer(parameters, self._sparse, self._group, self._settings)

    @property
    def _progress(self) -> _Progress:
        capture = state.watcher
        if not isinstance(capture, Capturing):
            return self._real
        if capture not in self._drafts:
            self._drafts[capture] = self._real.between_passes()
        return self._drafts[capture]

    def _each_time(self, change: Callable[[_Progress], None]) -> None:
        """Change the real progress, now or else before each replay."""

        def supply() -> np.ndarray:
            before_retry(functools.partial(setattr, self, "_real", self._real.between_passes()))
            change(self._real)
            return _NOTHING

        supplied(supply, _NOTHING)

    def before_forward(self, syncs: Callable[[], bool]) -> None:
        """`syncs` says whether the forward pass is outside `no_sync`."""
        is_recorded = state.recording

        def announce(progress: _Progress) -> None:
            if is_recorded:
                self._watch()
                progress.wanted = syncs()
                progress.owed |= progress.wanted
                step, progress.in_step = progress.in_step, frozenset()
                if step and not self._settings.find_unused:
                    self._check_step(progress, step)

        self._each_time(announce)  # Even under `no_grad`, since one trace serves both modes.
        if is_recorded and (draft := self._progress) is not self._real:
            self._watch()
            draft.wanted = syncs()
            draft.owed |= draft.wanted
            draft.answers += ((syncs, draft.wanted),)

    def _check_step(self, progress: _Progress, step: frozenset[int]) -> None:
        """As in Paddle, a parameter may be idle from the start, but may not drop out."""
        expected, progress.expected = progress.expected, step
        if idle := sorted((progress.trainable - step) & (expected or progress.trainable)):
            names = ", ".join(self._names[index] for index in idle)
            message = f"DataParallel: the last step gave no gradient to {names}. {ADVICE}"
            if expected is not None:
                raise RuntimeError(message)
            warnings.warn(message, stacklevel=2)

    def _present_leaves(self) -> list[Leaf | None]:
        with using(state.backend):  # No watcher need hear of it, since no gradient is read.
            return [parameter._leaf() for parameter in self._parameters]

    def _watch(self) -> None:
        """Listen to every parameter that is trainable, or has been."""
        leaves = self._present_leaves()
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

    def _situation(self) -> tuple[Any, ...]:
        """What a replayed backward pass takes for granted."""
        real, traffic = self._real, self._traffic
        guesses = traffic.dense_elsewhere, dict(traffic.room)
        return real.owed, real.wanted, set(real.used), self._present_leaves(), guesses

    def _allow_replay(self, index: int) -> None:
        """Tell the watcher when a replay of this backward pass is right, if it ever is."""
        capture = state.watcher
        if self._settings.find_unused:
            unrepeatable("its backward pass feeds DataParallel with find_unused_parameters=True")
        elif device_of(self._parameters[index]) != HOST:
            unrepeatable("its backward pass feeds DataParallel on a device")
        elif isinstance(capture, Sandbox) and not capture.has_listened_arguments:
            capture.depend(self._situation)
            for syncs, answer in self._progress.answers:
                capture.conditions.setdefault(syncs, answer)
        elif isinstance(capture, Capturing):
            unrepeatable("its backward pass feeds DataParallel")

    def _arrive(self, index: int) -> Callable[[], None]:
        if state.watcher is not None:
            self._allow_replay(index)
        progress = self._progress
        progress.used.add(index)
        if not (progress.owed or progress.wanted):
            return self._hold
        if index in progress.arrived:  # An exception ended the last backward pass.
            progress.arrived, progress.sent = set(), ()
        progress.arrived.add(index)
        if progress is not self._real:
            if progress.sent and self._parameters[index]._data.size >= _WORTH_A_PAUSE:
                advance_all_reduces(traffic=self._traffic)
        elif state.backend.defers:  # Each message would end a segment.
            return self._finish
        else:
            self._traffic.advance()
        for bucket in self._buckets[len(progress.sent) :]:
            if not progress.arrived.issuperset(bucket):
                break
            self._send([bucket])
        return self._finish

    def _send(self, buckets: Sequence[Sequence[int]]) -> None:
        progress = self._progress
        gradients = [[_local_gradient(self._parameters[i]) for i in bucket] for bucket in buckets]
        for bucket, parts in zip(buckets, gradients):  # One segment has computed them all.
            if all(device_of(self._parameters[index]) == HOST for index in bucket):
                how = {"traffic": self._traffic, "bucket": len(progress.sent)}
                token, shapes = start_all_reduce(*parts, **how), tuple(x._shape for x in parts)
                how |= {"shapes": shapes, "dtype": parts[0].dtype}
                progress.sent += (functools.partial(wait_all_reduce, token, **how),)
            else:  # A device needs no waiting for.
                total = sum_over_ranks(flattened(parts), group=self._group, what=GRADIENTS)
                progress.sent += (total._fresh,)

    def _hold(self) -> None:
        """End a backward pass whose gradients stay local."""
        if (draft := self._progress) is not self._real:
            used = frozenset(draft.used)
            self._each_time(lambda progress: progress.used.update(used))

    def _finish(self) -> None:
        progress = self._progress
        if not progress.arrived:  # A backward pass inside this one has done it.
            return
        self._send(self._buckets[len(progress.sent) :])
        sent, own = progress.sent, frozenset(progress.used)
        self._close(progress, own)
        if progress is not self._real:
            self._each_time(lambda real: self._close(real, own))
        used, whole = self._agree_on_use(own)
        for index in self._tables:  # The buckets travel meanwhile.
            if index in used and index in whole:
                _average_whole(self._parameters[index], self._group)
            elif index in used:
                _average_rows(self._parameters[index], self._traffic, index)
        for bucket, total in zip(self._buckets, [wait() for wait in sent]):
            shapes = [self._parameters[index]._shape for index in bucket]
            for index, part in zip(bucket, unflattened(total, shapes)):
                if index in used:
                    _replace_gradient(self._parameters[index], part, self._group.size)

    def _close(self, progress: _Progress, used: frozenset[int]) -> None:
        """Be ready for another backward pass."""
        progress.owed, progress.used, progress.arrived, progress.sent = False, set(), set(), ()
        progress.in_step |= used
        trainable = (i for i, x in enumerate(self._parameters) if not x.stop_gradient)
        progress.trainable = frozenset(trainable)

    def _agree_on_use(self, used: frozenset[int]) -> list[frozenset[int]]:
        """The parameters that any rank has used, and the tables that are dense on any."""
        leaves = ((index, self._parameters[index]._leaf()) for index in self._tables)
        grads = ((index, leaf.grad) for index, leaf in leaves if leaf is not None)
        own = frozenset(i for i, x in grads if x is not None and not isinstance(x, SelectedRows))
        if self._progress is self._real:
            return self._traffic.agree(used, own)
        whole = own | self._traffic.dense_elsewhere
        guess = whole if self._tables else None
        confirm_use(traffic=self._traffic, used=used, dense=own, guess=guess)
        return [used, whole]
