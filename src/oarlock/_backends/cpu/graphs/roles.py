"""Which calls can share a loop, and the code of such a loop."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ...._compiler.fusion import Role
from ...._compiler.simplify import can_fail
from ...._core.dtypes import DType, float32
from ...._ir.graph import Call, Graph
from ...._primitives.convolution import conv, conv_input
from ...._primitives.elementwise import Elementwise
from ...._primitives.levels import level_conv, level_matmul
from ...._primitives.matmul import matmul
from ...._primitives.windows import resample
from ..codegen.ir import Value
from ..codegen.memory import rounded
from ..kernels.formulas import Trace, trace_for
from ..kernels.reduction import MONOIDS
from ..lowering import FLOATS, REALS
from ..plan import Unsupported


def _trace(graph: Graph, call: Call) -> Trace:
    operands, results = ([graph.specs[v].dtype for v in part] for part in call[2:])
    return trace_for(call.primitive, operands, results, call.params)


def role_of(graph: Graph, call: Call, exact: bool) -> Role:
    """Fusing changes no bit, except where it gives a sum another order or an update a layout."""
    if exact and (call.primitive in MONOIDS or call.primitive.overwrites):
        return None
    dtype = graph.specs[call.results[0]].dtype
    if call.primitive in (matmul, conv, conv_input, resample, level_conv, level_matmul):
        return "product" if dtype in FLOATS else None
    if call.primitive in MONOIDS:
        return "reduction" if dtype in REALS else None
    if not isinstance(call.primitive, Elementwise) or can_fail(graph, call):
        return None
    try:
        _trace(graph, call)
    except Unsupported:
        return None
    return "elementwise"


class _Link(NamedTuple):
    trace: Trace
    operands: tuple[int, ...]
    dtypes: tuple[DType, ...]  # Each result is rounded to its own, as though it had been stored.


@dataclass(frozen=True)
class Chain:
    """Elementwise calls as one expression. Positions count its inputs, then each result."""

    links: tuple[_Link, ...]
    outputs: tuple[int, ...]

    @classmethod
    def of(cls, graph: Graph, calls: list[Call], inputs: list[int], outputs: list[int]) -> Chain:
        values = [*inputs, *(value for call in calls for value in call.results)]
        read = {value for call in calls for value in call.operands}
        links = [
            _Link(
                _trace(graph, call),
                tuple(map(values.index, call.operands)),
                tuple(graph.specs[v].dtype if v in read else float32 for v in call.results),
            )
            for call in calls
        ]
        return cls(tuple(links), tuple(map(values.index, outputs)))

    @property
    def cost(self) -> float:
        return 1 + sum(link.trace.cost - 1 for link in self.links)

    def __call__(self, *inputs: Value) -> list[Value]:
        values = list(inputs)
        for trace, operands, dtypes in self.links:
            values += map(rounded, trace(*(values[i] for i in operands)), dtypes)
        return [values[position] for position in self.outputs]
