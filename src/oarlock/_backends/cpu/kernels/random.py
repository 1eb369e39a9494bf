"""Uniform random numbers, bit for bit those of the reference."""

from __future__ import annotations

from ...._core.dtypes import DType, float32
from ...._core.shapes import Shape, Spec
from ...._primitives.random import threefry, uniform
from ..buffers import Buffer
from ..codegen.ir import Builder, Value
from ..codegen.memory import Pointer, sweep
from ..kernel import At, Varying, block_size
from ..lowering import lowers
from ..plan import Plan
from .loops import UNIT_ELEMENTS, with_runs


def _words(x: Value) -> tuple[Value, Value]:
    return x.to("u32"), (x >> 32).to("u32")


def _emit_uniform(b: Builder, *, draw: Pointer, out: Pointer, first: Value, count: Value) -> None:
    key = threefry(_words(draw[0]), _words(draw[1]))
    lanes = 4 * b.target.lanes(4)  # Each round waits for the last, so run several vectors abreast.
    for span in sweep(b, count, lanes):
        start, upper = _words(first + span.start)  # A span never straddles a multiple of 2**32.
        high, low = threefry(key, (b.lane_numbers(lanes).to("u32") + start, upper))
        if out.dtype is float32:
            span.store(out, (high >> 8).to("i32").to("float") * 2.0**-24)
        else:
            span.store(out, high.to("double") * 2.0**-32 + (low >> 11).to("double") * 2.0**-53)


@lowers(uniform)
def _uniform(plan: Plan, results: list[Spec], draw: Buffer, *, shape: Shape, dtype: DType) -> None:
    out = plan.result(results[0])
    plan.launch(
        _emit_uniform,
        grid=[-(-out.size // UNIT_ELEMENTS)],
        cycles=out.size * 3,
        draw=with_runs(plan, draw),
        out=At(out, [UNIT_ELEMENTS]),
        first=Varying(0, [UNIT_ELEMENTS]),
        count=block_size(out.size, UNIT_ELEMENTS, 0, 1),
    )
