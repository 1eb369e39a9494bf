"""Elementwise loops and copies between any two layouts: what most other kernels are built from."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ...._core import dtypes
from ...._core.dims import larger, smaller
from ...._core.shapes import Shape
from ..buffers import Buffer, merged
from ..codegen.ir import Builder, Value
from ..codegen.memory import Pointer, Span, first_lanes, sweep
from ..kernel import At, Varying, block_size
from ..plan import Plan, Unsupported

# From one value per input to a value, or to a sequence with one per output. It must be hashable,
# and the same object every time, since it identifies the kernel.
Expression = Callable[..., Any]

UNIT_ELEMENTS = 4096
_FEWEST_ELEMENTS = 256  # In a unit of a costly expression.
_LOOK_AHEAD = 2048  # Bytes. Measured 10% to 20% faster than none, on arrays beyond the L2 cache.
_RAW = {1: dtypes.int8, 2: dtypes.int16, 4: dtypes.int32, 8: dtypes.int64}


class Tiling(NamedTuple):
    """Units that are blocks of the last two axes, the rows and the columns, of `shape`."""

    shape: Shape
    row_block: int
    column_block: int

    @classmethod
    def of(cls, shape: Shape, widest: int, elements: int) -> Tiling:
        return cls(shape, larger(elements // smaller(shape[-1], widest), 1), widest)

    @property
    def grid(self) -> Shape:
        *outer, rows, columns = self.shape
        return (*outer, -(-rows // self.row_block), -(-columns // self.column_block))

    @property
    def extents(self) -> dict[str, Varying]:
        rank = len(self.shape)
        return {
            "rows": block_size(self.shape[-2], self.row_block, -2, rank),
            "columns": block_size(self.shape[-1], self.column_block, -1, rank),
        }

    def at(self, buffer: Buffer) -> At:
        *outer, row, column = buffer.strides
        return At(buffer, (*outer, row * self.row_block, column * self.column_block))


def identity(*values: Value) -> Sequence[Value]:
    return values


def as_sequence(result: Any) -> Sequence[Value]:
    return [result] if isinstance(result, Value) else result


def row_reader(
    inputs: Sequence[Pointer], steps: Sequence[Value], runs: Sequence[bool], row: Value
) -> Callable[[Span], list[Value]]:
    """Reads a row of each input. One that is not a run holds a single value, read just once."""
    starts = [pointer + row * step for pointer, step in zip(inputs, steps)]
    fixed = [None if run else start.load() for start, run in zip(starts, runs)]

    def read(span: Span) -> list[Value]:
        _look_ahead(span, itertools.compress(starts, runs))
        return [span.load(start) if value is None else value for start, value in zip(starts, fixed)]

    return read


def _look_ahead(span: Span, runs: Iterable[Pointer]) -> None:
    """A CPU's own prefetching stops at each page. This is cheap if a vector is a cache line."""
    if span.mask is None and span.start.builder.target.vector_bytes >= 64:
        for run in runs:
            (run + span.start + _LOOK_AHEAD // run.dtype.itemsize).prefetch()


def emit_elementwise(
    b: Builder,
    expression: Expression,
    runs: tuple[bool, ...],
    lanes: int,
    *,
    inputs: list[Pointer],
    outputs: list[Pointer],
    steps: list[Value],
    rows: Value,
    columns: Value,
) -> None:
    for row in b.range(0, rows, hint="rows"):
        read = row_reader(inputs, steps, runs, row)
        targets = [pointer + row * step for pointer, step in zip(outputs, steps[len(inputs) :])]
        for span in sweep(b, columns, lanes):
            _look_ahead(span, targets)
            for target, value in zip(targets, as_sequence(expression(*read(span))), strict=True):
                span.store(target, value)


def along(plan: Plan, inputs: Sequence[Buffer], shape: Shape, order: Shape) -> list[Buffer]:
    """`inputs` broadcast to `shape`, each a run or constant along the last axis of `order`."""
    buffers = []
    for buffer in inputs:
        buffer = buffer.broadcast(shape)
        if order and buffer.strides[order[-1]] not in (0, 1):
            buffer = copied(plan, buffer.unbroadcast, order).broadcast(shape)
        buffers.append(buffer)
    return buffers


def elementwise(
    plan: Plan,
    expression: Expression,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
    cost: float = 1,
) -> None:
    """`outputs = expression(*inputs)`. An output may be an input, but must not overlap one.

    `cost` is how many times longer than an addition the expression takes.
    """
    shape, order = outputs[0].shape, outputs[0].order
    with plan.scope():
        targets = [
            out if not order or out.is_run(order[-1]) else plan.temporary(shape, out.dtype, order)
            for out in outputs
        ]
        buffers = [*along(plan, inputs, shape, order), *targets]
        if plan.is_passed(outputs[0]):  # Its slices stay apart, on the grid's first axes.
            buffers = [each.permute(*order) for each in buffers]
        else:
            buffers = merged(buffers, order, 2)
        streams = sum(buffer.unbroadcast.size == buffer.size for buffer in buffers)
        cycles = max(cost, streams / 2) / 2  # For each element.
        elements = max(UNIT_ELEMENTS >> int(cycles).bit_length(), _FEWEST_ELEMENTS)
        sources, tiling = buffers[: len(inputs)], Tiling.of(buffers[0].shape, elements, elements)
        plan.launch(
            emit_elementwise,
            expression,
            tuple(source.strides[-1] == 1 for source in sources),
            min(plan.lanes(buffer.dtype) for buffer in buffers),
            grid=tiling.grid,
            cycles=outputs[0].size * cycles,
            inputs=[tiling.at(source) for source in sources],
            outputs=[tiling.at(buffer) for buffer in buffers[len(inputs) :]],
            steps=[buffer.strides[-2] for buffer in buffers],
            **tiling.extents,
        )
        for target, out in zip(targets, outputs):
            if target is not out:
                copy(plan, target, out)


def _emit_strided_copy(
    b: Builder, *, source: Pointer, target: Pointer, steps: list[Value], rows: Value, columns: Value
) -> None:
    for row in b.range(0, rows, hint="rows"):
        for column in b.range(0, columns, hint="columns"):
            target[row * steps[2] + column * steps[3]] = source[row * steps[0] + column * steps[1]]


def _transposed(vectors: list[Value]) -> list[Value]:
    """Interleaving the two halves, once per bit of the size, transposes a square."""
    size = len(vectors)
    zipped = [lane // 2 + lane % 2 * size for lane in range(2 * size)]
    for _ in range(size.bit_length() - 1):
        pairs = zip(vectors[: size // 2], vectors[size // 2 :])
        vectors = [x.shuffle(y, half) for x, y in pairs for half in (zipped[:size], zipped[size:])]
    return vectors


def _emit_transpose(
    b: Builder,
    size: int,
    *,
    source: Pointer,
    target: Pointer,
    steps: list[Value],
    rows: Value,
    columns: Value,
) -> None:
    """The source's columns are runs, and the target's rows."""
    for row in b.range(0, rows, size, "rows"):
        for column in b.range(0, columns, size, "columns"):
            height, width = rows - row, columns - column
            start, goal = source + (column * steps[1] + row), target + (row * steps[2] + column)
            whole = (height >= size) & (width >= size)
            with b.when(whole):
                loaded = [(start + steps[1] * i).load(size) for i in range(size)]
                for i, vector in enumerate(_transposed(loaded)):
                    (goal + steps[2] * i).store(vector, size)
            with b.when(~whole):
                down, across = first_lanes(height, size), first_lanes(width, size)
                loaded = [
                    (start + steps[1] * (width - 1).at_most(i)).load(size, down)
                    for i in range(size)
                ]
                for i, vector in enumerate(_transposed(loaded)):
                    with b.when(height > i):
                        (goal + steps[2] * i).store(vector, size, across)


def raw(buffer: Buffer) -> Buffer:
    """The same memory as integers, so that one kernel moves all types of a size."""
    if buffer.dtype.itemsize not in _RAW:
        raise Unsupported(f"no kernel for {buffer.dtype._label}")
    return buffer._replace(dtype=_RAW[buffer.dtype.itemsize])


def copy(plan: Plan, source: Buffer, target: Buffer) -> None:
    """`target[...] = source`, for buffers that do not overlap: of one dtype, or both floating."""
    if source.dtype is target.dtype:
        source, target = raw(source), raw(target)
    pair = merged([source.broadcast(target.shape), target], target.order, 2)
    source, target = pair
    if target.is_run(-1) and source.strides[-1] in (0, 1):
        elementwise(plan, identity, [source], [target])
        return
    runs = [axis for axis in range(source.rank - 1) if abs(source.strides[axis]) == 1]
    if runs:
        source, target = (buffer.move(runs[-1], -2) for buffer in pair)
        if source.strides[-2] < 0:
            source, target = source.flip(-2), target.flip(-2)
    options: tuple[int, ...] = ()
    if runs and target.is_run(-1) and all(size > 4 for size in target.shape[-2:]):
        options = (plan.lanes(target.dtype),)
        tiling = Tiling(target.shape, 64, 64)
    else:
        if (
            target.shape[-1] < 8 and target.shape[-1] < target.shape[-2]
        ):  # Keep the inner loop long.
            source, target = source.transposed, target.transposed
        tiling = Tiling(target.shape, 8, UNIT_ELEMENTS // 8)
    plan.launch(
        _emit_transpose if options else _emit_strided_copy,
        *options,
        grid=tiling.grid,
        cycles=target.size * (0.7 if options else 1.5),
        source=tiling.at(source),
        target=tiling.at(target),
        steps=[*source.strides[-2:], *target.strides[-2:]],
        **tiling.extents,
    )


def copied(plan: Plan, source: Buffer, order: Sequence[int] | None = None) -> Buffer:
    """A dense temporary with the values of `source`."""
    target = plan.temporary(source.shape, source.dtype, order)
    copy(plan, source, target)
    return target


def with_runs(plan: Plan, buffer: Buffer) -> Buffer:
    """`buffer`, copied if its last axis is not a run."""
    return buffer if buffer.is_run(-1) else copied(plan, buffer)


def reshaped(plan: Plan, buffer: Buffer, *shape: int) -> Buffer:
    """`buffer` in another shape, copied if need be."""
    result = buffer.reshape(*shape) or copied(plan, buffer).reshape(*shape)
    assert result is not None
    return result


def as_matrix(plan: Plan, buffer: Buffer) -> Buffer:
    """`buffer` with all its axes but the last as one, copied if need be."""
    return reshaped(plan, buffer, math.prod(buffer.shape[:-1]), buffer.shape[-1])


def clear(plan: Plan, target: Buffer) -> None:
    copy(plan, plan.constant(0, raw(target).dtype), raw(target))


def common_order(buffers: Sequence[Buffer], shape: Shape) -> Shape:
    """The layout for an elementwise result: that of its operands, channels-last being sticky."""
    row_major = tuple(range(len(shape)))
    for buffer in buffers:
        if buffer.unbroadcast.shape == shape:
            order = tuple(axis for axis in buffer.order if shape[axis] > 1)
            if order != tuple(sorted(order)):
                return buffer.order
    return row_major
