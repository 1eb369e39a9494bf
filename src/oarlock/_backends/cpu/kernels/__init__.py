"""Kernels, by family. Each module has emitters, the planners that launch them, and lowerings."""

from __future__ import annotations

from typing import Any

from ...._core.primitive import Primitive
from ...._core.shapes import Spec
from ...._primitives.elementwise import Elementwise
from ..buffers import Buffer
from ..codegen.targets import Target
from ..lowering import LOWERINGS
from ..plan import Plan, Unsupported
from . import (  # noqa: F401  They fill LOWERINGS.
    attention,
    checks,
    convolution,
    edges,
    formulas,
    indexing,
    matmul,
    movement,
    normalization,
    ordering,
    packed,
    random,
    recurrent,
    reduction,
    regions,
    scans,
    softmax,
    totals,
    trellis,
    warp,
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
    plan = Plan(target, threads)
    lower(primitive, plan, None if in_place else results, [*map(plan.operand, arrays)], params)
    return plan


def lower(
    primitive: Primitive,
    plan: Plan,
    results: list[Spec] | None,
    operands: list[Buffer],
    params: dict[str, Any],
) -> None:
    """Add the steps of one call to `plan`. Without `results`, it works in place."""
    if primitive in LOWERINGS:
        LOWERINGS[primitive](plan, results, *operands, **params)
    elif isinstance(primitive, Elementwise):
        formulas.lower(primitive, plan, results, *operands, **params)
    else:
        raise Unsupported("it has no kernel")
