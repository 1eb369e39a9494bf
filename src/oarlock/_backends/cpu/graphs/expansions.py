"""Calls that are written out as several, whose parts can then fuse with their neighbours."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._compiler.simplify import rewritten
from ...._core.dims import is_open
from ...._core.dtypes import DType, int8, widened
from ...._ir.graph import Call, Graph
from ...._primitives.activation import clip, rsqrt
from ...._primitives.composite import Formula
from ...._primitives.convolution import conv
from ...._primitives.elementwise import add, cast, divide, rint
from ...._primitives.levels import HIGHEST, level_conv, level_matmul, to_levels
from ...._primitives.matmul import matmul
from ...._primitives.normalization import normalize
from ...._primitives.reduction import reduce_sum
from ..codegen.targets import Target
from ..kernels import winograd
from ..kernels.normalization import is_by_rows
from ..lowering import needs_widening

_FEWEST_TERMS = 8  # Input channels of a convolution on levels.
_MOST_TERMS = (2**31 - 1) // HIGHEST**2  # Of int8, which are all summed in one int32.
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


def _are_levels(array: np.ndarray | None) -> bool:
    if array is None or array.dtype != np.float32:
        return False
    return bool(abs(array).max(initial=0) <= HIGHEST and (np.rint(array) == array).all())


def _on_levels(
    graph: Graph, call: Call, makers: dict[int, Call], target: Target
) -> Sequence[int] | None:
    """On integers, if one operand is rounded and clipped, and the other holds levels."""
    x, weight, *bias = call.operands
    clipping, shape = makers.get(x), graph.specs[weight].shape
    if bias or clipping is None or clipping.primitive is not clip:
        return None
    rounding = makers.get(clipping.operands[0])
    if rounding is None or rounding.primitive is not rint:
        return None
    constants: list[Any] = [graph.constants.get(v) for v in (*clipping.operands[1:], weight)]
    if not all(map(_are_levels, constants)) or not constants[-1].flags.c_contiguous:
        return None
    if call.primitive is conv:
        product, run, terms = level_conv, shape[1], math.prod(shape[1:])
    elif len(shape) == 2:
        product, run = level_matmul, (terms := shape[call.params["transpose_y"]])
    else:
        return None
    fits_int8 = all(each.max(initial=0) < HIGHEST for each in constants) and terms <= _MOST_TERMS
    in_int8 = target.quad_dot and fits_int8 and run % 4 == 0
    if run % 2 or (product is level_conv and run < _FEWEST_TERMS):
        return None
    if product is level_conv and not in_int8 and winograd.suits_frozen(shape, **call.params):
        return None
    (levels,) = graph.add(to_levels, *graph.add(clip, *rounding.operands, *clipping.operands[1:]))
    return graph.add(
        product, _cast(graph, levels, int8) if in_int8 else levels, weight, **call.params
    )


def expanded(graph: Graph, exact: bool, target: Target) -> Graph:
    makers: dict[int, Call] = {}

    def rule(new: Graph, call: Call) -> Sequence[int] | None:
        makers[call.results[0]] = call
        is_product = call.primitive in (conv, matmul) and target.level_dot and not exact
        if is_product and (found := _on_levels(new, call, makers, target)):
            return found
        if call.primitive is normalize and not exact:
            x, weight, bias = (new.specs[value] for value in call.operands)
            return (
                None if is_by_rows(x, weight, bias, call.params["axes"]) else _normalize(new, call)
            )
        if needs_widening(call.primitive, [new.specs[value].dtype for value in call.operands]):
            return _in_float32(new, call)
        return None

    return rewritten(graph, rule)
