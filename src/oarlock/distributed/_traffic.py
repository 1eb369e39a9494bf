"""The messages of an exchange of gradients, as primitives that a compiled step holds.

They are fallible, so a compiler keeps each in its place. MPI works on memory of its own, which
nothing else reuses between the start of an all-reduce and the wait for it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._autograd.sparse_rows import merged
from .._core.dtypes import bool_, int64
from .._core.guessing import WrongGuess, once
from .._core.primitive import Primitive
from .._core.shapes import Spec
from .._core.state import default_backend, recording, using
from .._core.tensor import wrap
from .._primitives.indexing import SelectedRows
from ._communicator import Communicator, Work

GRADIENTS = "DataParallel's exchange of gradients"
ADVICE = "If the graph differs by step or by rank, pass find_unused_parameters=True."
_TOKEN = Spec((1,), bool_)  # The result of a call that has only an effect.


class Traffic:
    """What is under way for the parameters `names`, and what the other ranks have been like."""

    def __init__(self, group: Communicator, names: tuple[str, ...], find_unused: bool) -> None:
        self.group, self._names, self._find_unused = group, names, find_unused
        self._sums: dict[int, tuple[np.ndarray, Work]] = {}  # By bucket.
        self.dense_elsewhere: frozenset[int] = frozenset()  # Tables, in the last exchange.
        self.room: dict[int, int] = {}  # The rows to allow for, where a guess had too few.

    def __repr__(self) -> str:
        return f"<ranks {list(self.group.members)}>"

    def advance(self) -> None:
        """MPI moves data only when asked."""
        all(work.done() for _, work in self._sums.values())

    def start(self, *parts: np.ndarray, bucket: int) -> None:
        def begin() -> tuple[np.ndarray, Work]:
            values, end = np.empty(sum(part.size for part in parts), parts[0].dtype), 0
            for part in parts:
                values[end : (end := end + part.size)].reshape(part.shape)[...] = part
            return values, self.group.all_reduce(values, op="sum", what=GRADIENTS)

        if bucket in self._sums:  # An exception ended the last exchange.
            self.wait(bucket)
        self._sums[bucket] = once(self.group, begin)
        self.advance()

    def wait(self, bucket: int) -> np.ndarray:
        values, work = self._sums.pop(bucket)
        work.wait()
        return values

    def agree(self, used: frozenset[int], dense: frozenset[int]) -> list[frozenset[int]]:
        """The parameters that any rank has used, and the tables that are dense on any."""

        def count() -> np.ndarray:
            counts = np.zeros((2, len(self._names)), np.int32)
            counts[0, list(used)] = counts[1, list(dense)] = 1
            self.group.all_reduce(counts, op="sum", what=GRADIENTS).wait()
            return counts

        counts = once(self.group, count)
        uneven = np.flatnonzero(counts[0] % self.group.size)
        if uneven.size and not self._find_unused:
            for bucket in list(self._sums):
                self.wait(bucket)
            raise RuntimeError(
                f"DataParallel: the parameter {self._names[uneven[0]]} got a gradient on only "
                f"{counts[0, uneven[0]]} of {self.group.size} ranks. {ADVICE}"
            )
        found = [frozenset(np.flatnonzero(row).tolist()) for row in counts]
        self.dense_elsewhere = found[1] - dense
        return found

    def confirm(self, used: frozenset[int], dense: frozenset[int], guess: object) -> None:
        """`agree`, for a graph in which the tables `guess` are dense. It is None without tables."""
        if self.agree(used, dense)[1] != (guess or frozenset()):
            raise WrongGuess("another rank has changed between a sparse and a dense gradient")

    def sum_rows(
        self, *own: np.ndarray, table: int, spec: Spec, guess: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values and rows of the sum of sparse gradients, filled up to `guess` rows if given.

        The filling is zeros for the first row, so no optimizer touches a row that nobody read.
        """

        def gather() -> list[Any]:
            message = _distinct(*own, height=spec.shape[0]) if own else None
            everyone = dict.fromkeys(range(self.group.size), message)
            return self.group.exchange_objects(GRADIENTS, everyone)

        nothing = np.empty((0, *spec.shape[1:]), spec.dtype._numpy), np.empty(0, np.int64)
        columns = zip(nothing, *filter(None, once(self.group, gather)))
        values, rows = _distinct(*map(np.concatenate, columns), height=spec.shape[0])
        if guess is None:
            return values, rows
        if not 0 < len(rows) <= guess:
            self.room[table] = max(self.room.get(table, 0), 1 << len(rows).bit_length())
            raise WrongGuess(f"the ranks have read more rows of {self._names[table]}, or none")
        filling = np.zeros((guess - len(rows), *spec.shape[1:]), values.dtype)
        return np.concatenate([values, filling]), np.append(rows, np.full(len(filling), rows[0]))


def _distinct(values: np.ndarray, rows: np.ndarray, *, height: int) -> tuple[np.ndarray, ...]:
    with using(default_backend().on_host()), recording(False):
        sums = merged(SelectedRows._of(wrap(values), wrap(rows), height))
        return sums._array(), sums._rows._array().astype(np.int64)


def _primitive(name: str, infer: Callable[..., Any], reference: Callable[..., Any]) -> Primitive:
    return Primitive(name, infer=infer, reference=reference, moves_only=True, fallible=True)


def _effect(name: str, method: Callable[..., None]) -> Primitive:
    def reference(*operands: np.ndarray, traffic: Traffic, **settings: Hashable) -> np.ndarray:
        method(traffic, *operands, **settings)
        return np.ones(_TOKEN.shape, np.bool_)

    return _primitive(name, lambda *_, **__: _TOKEN, reference)


def _infer_rows(*_: Spec, spec: Spec, guess: int | None, **__: Hashable) -> list[Spec]:
    count = -1 if guess is None else guess
    return [Spec((count, *spec.shape[1:]), spec.dtype), Spec((count,), int64)]


start_all_reduce = _effect("start_all_reduce", Traffic.start)
advance_all_reduces = _effect("advance_all_reduces", Traffic.advance)
confirm_use = _effect("confirm_use", Traffic.confirm)
wait_all_reduce = _primitive(  # Its operand is the result of the start.
    "wait_all_reduce",
    lambda _, *, shapes, dtype, **__: Spec((sum(map(math.prod, shapes)),), dtype),
    lambda _, *, traffic, bucket, **__: traffic.wait(bucket),
)
sum_rows_over_ranks = _primitive(
    "sum_rows_over_ranks", _infer_rows, lambda *own, traffic, **how: traffic.sum_rows(*own, **how)
)
