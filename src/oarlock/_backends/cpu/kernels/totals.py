"""The lowering of `total`: each operand is read once, and nothing as large is written."""

from __future__ import annotations

from ...._core.primitive import Primitive
from ...._core.shapes import Spec
from ...._primitives.totals import total
from ..buffers import Buffer
from ..lowering import lowers
from ..plan import Plan
from .formulas import trace_for
from .loops import identity
from .reduction import reduce


@lowers(total)
def _total(plan: Plan, results: list[Spec], *operands: Buffer, term: Primitive) -> None:
    out = plan.result(results[0])
    sums = plan.temporary([len(operands)], out.dtype)
    for position, x in enumerate(operands):
        reduce(plan, trace_for(term, [x.dtype], [out.dtype], {}), [x], [sums.item(position)])
    reduce(plan, identity, [sums], [out])
