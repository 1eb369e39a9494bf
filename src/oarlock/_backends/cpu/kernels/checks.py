"""Steps that stop a program at a wrong value. The primitive's reference then says why."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ...._core.dtypes import bool_, int32, int64
from ...._core.primitive import Primitive
from ...._core.shapes import Spec
from ...._primitives import checks
from ...._primitives.elementwise import floor_divide, remainder
from ..buffers import Buffer
from ..codegen.ir import I32, Builder, Value
from ..codegen.memory import Pointer, sweep
from ..kernel import At, block_size
from ..lowering import REALS, expect, lowers
from ..plan import Plan
from . import formulas
from .loops import UNIT_ELEMENTS, copy, reshaped, with_runs


def _emit_check(
    b: Builder, is_wrong: Callable[..., Value], *, x: Pointer, count: Value, numbers: list[Value]
) -> None:
    for span in sweep(b, count, b.target.lanes(x.dtype.itemsize)):
        with b.when(span.within(is_wrong(span.load(x), *numbers), False).any()):
            b.finish(b.constant(1, I32))


def _check(plan: Plan, is_wrong: Callable[..., Value], x: Buffer, *numbers: int) -> None:
    x, block = x.unbroadcast, 4 * UNIT_ELEMENTS
    plan.launch(
        _emit_check,
        is_wrong,
        grid=[-(-x.size // block)],
        cycles=x.size * x.dtype.itemsize / 16,
        x=At(with_runs(plan, reshaped(plan, x, x.size)), [block]),
        count=block_size(x.size, block, 0, 1),
        numbers=list(numbers),
    )


def _is_outside(index: Value, low: Value, size: Value, ignore: Value) -> Value:
    index = index.to("i64")
    return ((index < low) | (index >= size)) & index.differs(ignore)


def _is_zero(x: Value) -> Value:
    return x.equals(0)


def check_range(plan: Plan, index: Buffer, low: int, size: int, ignore: int = 0) -> None:
    """Stop the program unless each index is `ignore`, or at least `low` and below `size`."""
    _check(plan, _is_outside, index, low, size, ignore)


@lowers(checks.bounded, checks.expect_zero)
def _bounded(plan: Plan, results: list[Spec], x: Buffer, *, size: int = 1, **_: object) -> None:
    expect(x, [int32, int64] if size else [])
    check_range(plan, x, 0, size)
    copy(plan, x, plan.result(results[0]))


@lowers(checks.all_hold)
def _all_hold(plan: Plan, results: list[Spec], holds: Buffer, **_: object) -> None:
    expect(holds, REALS)
    _check(plan, _is_zero, holds)
    copy(plan, plan.constant(True, bool_), plan.result(results[0]))


def _division(primitive: Primitive, plan: Plan, results: list[Spec], x: Buffer, y: Buffer) -> None:
    expect(y, REALS)
    if y.dtype._kind == "int":
        _check(plan, _is_zero, y)
    formulas.lower(primitive, plan, results, x, y)


lowers(floor_divide)(functools.partial(_division, floor_divide))
lowers(remainder)(functools.partial(_division, remainder))
