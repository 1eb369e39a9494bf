"""Elementwise work on each part of a product, while that part is still in the cache.

It is a routine that the product's kernel calls, so a new expression compiles a few lines, and never
that kernel again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from ..buffers import Buffer
from ..codegen.ir import Builder, Value
from ..codegen.memory import Pointer, sweep
from ..kernel import Routine
from ..plan import Plan

# An input is laid out as the product is, or is one row, or is one number.
Kind = Literal["all", "row", "number"]
# Takes the address of a block of the product, its rows, their pitch, its first column and width.
Finish = Callable[[Pointer, Value | int, Value | int, Value | int, Value], None]


def _emit_epilogue(
    b: Builder,
    expression: Callable[..., Any],
    kinds: tuple[Kind, ...],
    lanes: int,
    numbers: Sequence[Value],
    pointers: Sequence[Pointer],
) -> None:
    """`pointers` are the product, the inputs, then the outputs."""
    (block, rows, pitch, column, width), (product, *extras) = numbers, pointers
    first = (block - product.word) // product.dtype.itemsize
    inputs = [
        each.load().spread(lanes) if kind == "number" else each + column if kind == "row" else each
        for each, kind in zip(extras, kinds)
    ]
    if "row" not in kinds:
        is_run = pitch.equals(width)
        rows, width = is_run.select(1, rows), is_run.select(rows * width, width)
    for row in b.range(0, rows, hint="rows"):
        start = first + row * pitch
        own = [each + start if kind == "all" else each for each, kind in zip(inputs, kinds)]
        targets = [each + start for each in extras[len(kinds) :]]
        for span in sweep(b, width, lanes):
            values = [span.load(each) if isinstance(each, Pointer) else each for each in own]
            for target, value in zip(targets, expression(*values), strict=True):
                span.store(target, value)


def take_epilogue(plan: Plan, c: Buffer) -> tuple[Routine, float]:
    """The plan's epilogue and its cost, if `c`, whose last axis is a run, is all of its product."""
    epilogue = plan.epilogue
    if epilogue is None:
        return Routine(), 0
    product = epilogue.product
    axes = [axis for axis, size in enumerate(product.shape) if size > 1]
    along_rows = [int(product.strides[a] == 1 and product.shape[a] == c.shape[-1]) for a in axes]
    layouts: list[tuple[list[int], Kind]] = [
        ([product.strides[axis] for axis in axes], "all"),
        ([0] * len(axes), "number"),
        (along_rows, "row"),
    ]
    kinds, buffers = [], [*epilogue.inputs, *epilogue.outputs]
    for buffer in buffers:
        strides = [buffer.broadcast(product.shape).strides[axis] for axis in axes]
        found = next((kind for steps, kind in layouts if steps == strides), None)
        if found is None or (c.allocation, c.size) != (product.allocation, product.size):
            return Routine(), 0
        if found == "all" and plan.is_passed(product) and buffer is not product:
            return Routine(), 0
        kinds.append(found)
    if any(kind != "all" for kind in kinds[len(epilogue.inputs) :]):
        return Routine(), 0
    plan.epilogue = None
    options = epilogue.expression, tuple(kinds[: len(epilogue.inputs)]), plan.lanes(c.dtype)
    return Routine(_emit_epilogue, options, [product, *buffers]), epilogue.cost
