"""Kernels, by family. Each module has emitters, the planners that launch them, and lowerings."""

from __future__ import annotations

import functools
from typing import Any

from ...._core.primitive import Primitive
from ...._core.primitives.elementwise import Elementwise
from ..codegen.targets import Target
from ..lowering import LOWERINGS
from ..plan import Plan, Unsupported
from . import (  # noqa: F401  They fill LOWERINGS.
    attention,
    convolution,
    formulas,
    indexing,
    matmul,
    movement,
    normalization,
    random,
    recurrent,
    reduction,
    softmax,
    windows,
)


def plan_for(
    primitive: Primitive,
    arrays: list[Any],
    params: dict[str, Any],
    specs: Any,
    in_place: bool,
    target: Target,
    threads: int,
) -> Plan:
    """The plan for operands that the shape rule accepted, giving `specs`."""
    results = specs if isinstance(specs, list) else [specs]
    if any(0 in each.shape for each in (*arrays, *results)):
        raise Unsupported("a tensor is empty")
    if any(stride % array.itemsize for array in arrays for stride in array.strides):
        raise Unsupported("a stride is not a whole number of elements")
    lower = LOWERINGS.get(primitive)
    if lower is None and isinstance(primitive, Elementwise):
        lower = functools.partial(formulas.lower, primitive)
    if lower is None:
        raise Unsupported("it has no kernel")
    plan = Plan(target, threads)
    operands = [plan.operand(array) for array in arrays]
    lower(plan, None if in_place else results, *operands, **params)
    return plan
