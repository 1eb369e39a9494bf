"""Calls that are written out as several, whose parts can then fuse with their neighbours."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...._compiler.simplify import rewritten
from ...._core.dims import is_open
from ...._core.dtypes import DType, widened
from ...._ir.graph import Call, Graph
from ...._primitives.activation import rsqrt
from ...._primitives.composite import Formula
from ...._primitives.elementwise import add, cast, divide
from ...._primitives.normalization import normalize
from ...._primitives.reduction import reduce_sum
from ..kernels.normalization import is_by_rows
from ..lowering import needs_widening

_squared_distance = Formula("squared_distance", lambda x, mean: (x - mean) * (x - mean))
_normalized = Formula(
    "normalized", lambda x, mean, inverse, weight, bias: (x - mean) * (inverse * weight) + bias
)


def _cast(graph: Graph, value: int, dtype: DType) -> int:
    return value if graph.specs[value].dtype is dtype else graph.add(cast, value, dtype=dtype)[0]


def _wide(graph: Graph, value: int) -> int:
    return _cast(graph, value, widened(graph.specs[value].dtype))


def _in_float32(graph: Graph, call: Call) -> list[int]:
    results = graph.add(call.primitive, *(_wide(graph, v) for v in call.operands), **call.params)
    return [_cast(graph, new, graph.specs[old].dtype) for new, old in zip(results, call.results)]


def _normalize(graph: Graph, call: Call) -> list[int]:
    x, weight, bias = call.operands
    wide, axes = _wide(graph, x), call.params["axes"]
    shape, dtype = graph.specs[wide]

    def number(value: float) -> int:
        return graph.constant(np.array(value, object if is_open(value) else dtype._numpy), dtype)

    def average(value: int) -> int:
        count = math.prod(shape[axis] for axis in axes)
        return graph.add(divide, *graph.add(reduce_sum, value, axes=axes), number(count))[0]

    mean = average(wide)
    variance = average(*graph.add(_squared_distance, wide, mean))
    inverse = graph.add(rsqrt, *graph.add(add, variance, number(call.params["epsilon"])))
    return [*graph.add(_normalized, x, mean, *inverse, weight, bias), mean, variance]


def expanded(graph: Graph, exact: bool) -> Graph:
    def rule(new: Graph, call: Call) -> Sequence[int] | None:
        if call.primitive is normalize and not exact:
            x, weight, bias = (new.specs[value] for value in call.operands)
            return (
                None if is_by_rows(x, weight, bias, call.params["axes"]) else _normalize(new, call)
            )
        if needs_widening(call.primitive, [new.specs[value].dtype for value in call.operands]):
            return _in_float32(new, call)
        return None

    return rewritten(graph, rule)
