"""Elementwise loops and reductions along rows, of which each unit takes a few rows through all."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...._core.dims import larger, smaller
from ...._core.dtypes import DType
from ...._core.shapes import Shape, Spec
from ..buffers import Buffer, merged
from ..kernel import Argument, At, block_size
from ..plan import Plan
from .loops import Expression, emit_elementwise
from .reduction import Monoid, emit_reduce_rows

# Elements of a unit, for the L2 cache. Units that fit the L1 measured slower than no fusion.
_FEWEST, _MOST = 1 << 13, 1 << 15


class Stage(NamedTuple):
    """`outputs = expression(*inputs)` on rows of `width`. A `monoid` then reduces each."""

    expression: Expression
    cost: float
    width: int
    monoid: Monoid | None
    inputs: Sequence[int]
    outputs: Sequence[int]


class _Rows(NamedTuple):
    """A value, as a unit finds it."""

    at: At
    step: int
    is_run: bool

    @property
    def dtype(self) -> DType:
        return self.at.buffer.dtype


def _block(count: int, width: int, sharers: int) -> int:
    """How many of `count` rows a unit takes, so that each sharer gets as many units."""
    units = -(-count // (max(_MOST // width, 1) * sharers)) * sharers
    return larger(-(-count // units), smaller(_FEWEST // width, count))


def by_rows(
    plan: Plan,
    stages: Sequence[Stage],
    order: Shape,
    buffers: Mapping[int, Buffer],
    passed: Mapping[int, Spec],
) -> None:
    """Rows lie along `order[-1]`. `buffers` have one shape, and each is a run or constant along a
    row. Of the `passed` values, each thread holds only its present rows.
    """
    axis, values = order[-1], {}
    firsts = merged(list(buffers.values()), order[:-1], 1)
    *outer, count = firsts[0].shape
    block = _block(
        count, max(stage.width for stage in stages), -(-plan.threads // math.prod(outer))
    )
    for (value, buffer), first in zip(buffers.items(), firsts):
        at = At(first, (*first.strides[:-1], first.strides[-1] * block))
        values[value] = _Rows(at, first.strides[-1], buffer.strides[axis] == 1)
    for value, spec in passed.items():
        width = spec.shape[axis]
        values[value] = _Rows(At(plan.scratch(block * width, spec.dtype)), width, width > 1)
    with plan.interleaved():
        for stage in stages:
            _launch(plan, stage, values, (*outer, count), block)


def _launch(
    plan: Plan, stage: Stage, values: Mapping[int, _Rows], lines: Shape, block: int
) -> None:
    inputs, outputs = ([values[value] for value in each] for each in (stage.inputs, stage.outputs))
    rows, runs = block_size(lines[-1], block, -1, len(lines)), [x.is_run for x in inputs]
    extents: dict[str, Argument] = {"rows": rows, "columns": stage.width}
    are_neighbours = all(x.step in (0, 1) for x in inputs) and all(x.step == 1 for x in outputs)
    if stage.width == 1 and are_neighbours:  # One number of each row: a vector takes several.
        extents, runs = {"rows": 1, "columns": rows}, [x.step == 1 for x in inputs]
    typed = outputs if stage.monoid else [*inputs, *outputs]
    plan.launch(
        emit_reduce_rows if stage.monoid else emit_elementwise,
        stage.expression,
        tuple(map(bool, runs)),
        *([stage.monoid] if stage.monoid else []),
        min(plan.lanes(x.dtype) for x in typed),
        grid=(*lines[:-1], -(-lines[-1] // block)),
        cycles=math.prod(lines) * stage.width * stage.cost / 2,
        inputs=[x.at for x in inputs],
        outputs=[x.at for x in outputs],
        steps=[x.step for x in (*inputs, *outputs)],
        **extents,
    )
