"""The rules by which a call gives way to fewer or cheaper ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from .._core.dims import same_shape, surely
from .._core.dtypes import widened
from .._core.primitive import Primitive
from .._core.views import copy, reshape
from .._ir.graph import Call, Graph
from .._primitives.assignment import put, store
from .._primitives.elementwise import cast, divide, multiply
from .._primitives.movement import broadcast, concat, transpose
from .._primitives.reduction import reduce_sum

Values: TypeAlias = Sequence[int] | None
# Given a call, and the one that made its first operand: the values that replace its results.
Apply: TypeAlias = Callable[[Graph, Call, Call | None], Values]


class Shortcut(NamedTuple):
    primitives: tuple[Primitive, ...]
    apply: Apply


SHORTCUTS: dict[str, Shortcut] = {}


def _shortcut(*primitives: Primitive) -> Callable[[Apply], Apply]:
    def register(apply: Apply) -> Apply:
        SHORTCUTS[apply.__name__.lstrip("_")] = Shortcut(primitives, apply)
        return apply

    return register


def _has_type_of_result(graph: Graph, value: int, call: Call) -> bool:
    ours, result = graph.specs[value], graph.specs[call.results[0]]
    return ours.dtype is result.dtype and same_shape(ours.shape, result.shape)


def _shaped_as_result(graph: Graph, primitive: Primitive, value: int, call: Call) -> Values:
    if _has_type_of_result(graph, value, call):
        return [value]
    return graph.add(primitive, value, shape=graph.specs[call.results[0]].shape)


@_shortcut(copy)
def _copy(graph: Graph, call: Call, before: Call | None) -> Values:
    """Its consumers choose the layout instead."""
    return call.operands


@_shortcut(reshape, broadcast, cast, reduce_sum)
def _no_change(graph: Graph, call: Call, before: Call | None) -> Values:
    return call.operands if _has_type_of_result(graph, call.operands[0], call) else None


@_shortcut(store)
def _whole_store(graph: Graph, call: Call, before: Call | None) -> Values:
    return _shaped_as_result(graph, broadcast, call.operands[1], call)


@_shortcut(put)
def _whole_put(graph: Graph, call: Call, before: Call | None) -> Values:
    is_whole = all(look[0] is reshape for look in call.params["looks"])
    return _shaped_as_result(graph, reshape, call.operands[1], call) if is_whole else None


@_shortcut(multiply, divide)
def _factor_of_one(graph: Graph, call: Call, before: Call | None) -> Values:
    x, factor = call.operands[0], graph.constants.get(call.operands[1])
    is_one = factor is not None and not factor.ndim and surely(factor.item() == 1)
    return [x] if is_one and graph.specs[x].dtype._kind == "float" else None


@_shortcut(concat)
def _empty_parts(graph: Graph, call: Call, before: Call | None) -> Values:
    axis = call.params["axis"]
    parts = [value for value in call.operands if not surely(graph.specs[value].shape[axis] == 0)]
    return graph.add(concat, *parts, axis=axis) if 0 < len(parts) < len(call.operands) else None


@_shortcut(reshape)
def _two_reshapes(graph: Graph, call: Call, before: Call | None) -> Values:
    if before is None or before.primitive is not reshape:
        return None
    return _shaped_as_result(graph, reshape, before.operands[0], call)


@_shortcut(transpose)
def _two_transposes(graph: Graph, call: Call, before: Call | None) -> Values:
    if before is None or before.primitive is not transpose:
        return None
    axes = tuple(before.params["axes"][axis] for axis in call.params["axes"])
    is_unmoved = axes == tuple(sorted(axes))
    return before.operands if is_unmoved else graph.add(transpose, *before.operands, axes=axes)


@_shortcut(cast)
def _widened_and_back(graph: Graph, call: Call, before: Call | None) -> Values:
    if before is None or before.primitive is not cast:
        return None
    is_exact = graph.specs[call.operands[0]].dtype is widened(call.params["dtype"])
    is_back = _has_type_of_result(graph, before.operands[0], call)
    return before.operands if is_exact and is_back else None
