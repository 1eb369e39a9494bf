"""Running sums and products. They add up in float64 and in order, exactly as the references do."""

from __future__ import annotations

import functools

from ...._core.dims import larger
from ...._core.shapes import Spec
from ...._primitives.reduction import cumprod, cumsum
from ..buffers import Buffer, merged
from ..codegen.ir import Builder, Type, Value
from ..codegen.memory import COMPUTED, Pointer, sweep
from ..kernel import At, block_size
from ..lowering import REALS, expect, lowers
from ..plan import Plan
from .arithmetic import cast
from .loops import UNIT_ELEMENTS, common_order
from .reduction import PRODUCT, SUM, Monoid


def _emit_scan(
    b: Builder,
    monoid: Monoid,
    lanes: int,
    *,
    x: Pointer,
    out: Pointer,
    along: list[Value],
    across: list[Value],
    length: Value,
    lines: Value,
) -> None:
    """Each lane goes down a line of its own. With several lanes, the lines are neighbours."""
    wide = Type("double" if x.dtype._kind == "float" else COMPUTED[x.dtype], lanes)
    for span in sweep(b, lines, lanes):
        source, target = (each + span.start * (step - 1) for each, step in zip((x, out), across))
        total = b.variable(b.constant(monoid.neutral or -0.0, wide))  # 0.0 would lose a sign.
        for i in b.range(0, length, hint="line"):
            term = span.load(source + i * along[0]).to(wide.element)
            total.value = monoid.combine(total.value, term)
            span.store(target + i * along[1], cast(total.value, dtype=out.dtype))


def _scan(monoid: Monoid, plan: Plan, results: list[Spec], x: Buffer, *, axis: int) -> None:
    expect(x, REALS)
    out = plan.result(results[0], common_order([x], x.shape))
    starts = merged([x, out], [each for each in out.order if each != axis], 1)
    (*outer, lines), length = starts[0].shape, x.shape[axis]
    lanes = plan.lanes(x.dtype) if all(each.strides[-1] == 1 for each in starts) else 1
    block = larger(UNIT_ELEMENTS // (length * lanes), 1 if lanes == 1 else 4) * lanes
    source, target = (At(each, (*each.strides[:-1], each.strides[-1] * block)) for each in starts)
    plan.launch(
        _emit_scan,
        monoid,
        lanes,
        grid=(*outer, -(-lines // block)),
        cycles=x.size * (4 if lanes == 1 else 1),
        x=source,
        out=target,
        along=[x.strides[axis], out.strides[axis]],
        across=[each.strides[-1] for each in starts],
        length=length,
        lines=block_size(lines, block, -1, len(outer) + 1),
    )


lowers(cumsum)(functools.partial(_scan, SUM))
lowers(cumprod)(functools.partial(_scan, PRODUCT))
