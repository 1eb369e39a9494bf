"""Passes that make a graph smaller. Constants were folded while it was recorded."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

from .._core.dims import same_shape, surely
from .._core.dtypes import widened
from .._core.shapes import Spec
from .._core.views import copy, reshape
from .._ir.graph import Call, Graph
from .._primitives.assignment import put, store
from .._primitives.elementwise import cast, divide, multiply
from .._primitives.movement import broadcast, transpose
from .._primitives.reduction import reduce_sum

# Given the new graph and a call on its values: the values that replace its results, if any do.
Rule: TypeAlias = Callable[[Graph, Call], Sequence[int] | None]


def rewritten(graph: Graph, rule: Rule) -> Graph:
    new = dataclasses.replace(
        graph, specs=list(graph.specs), constants=dict(graph.constants), calls=[]
    )
    new.layers = dict(graph.layers)
    renamed: dict[int, int] = {}
    for call in graph.calls:
        call = call._replace(operands=tuple(renamed.get(value, value) for value in call.operands))
        first = len(new.specs)
        replacements = rule(new, call)
        new.layers |= dict.fromkeys(range(first, len(new.specs)), new.layers.get(call.results[0]))
        if replacements is None:
            new.calls.append(call)
        else:
            renamed.update(zip(call.results, replacements, strict=True))
    new.outputs = [out._replace(value=renamed.get(out.value, out.value)) for out in graph.outputs]
    finals = ((target, renamed.get(value, value)) for target, value in graph.writes.items())
    new.writes = {target: value for target, value in finals if target != value}
    return new


def without_dead_code(graph: Graph) -> Graph:
    needed, calls = set(graph.kept), []
    for call in reversed(graph.calls):
        if call.primitive.fallible or not needed.isdisjoint(call.results):
            needed.update(call.operands)
            calls.append(call)
    constants = {value: array for value, array in graph.constants.items() if value in needed}
    return dataclasses.replace(graph, calls=calls[::-1], constants=constants)


def without_repeats(graph: Graph) -> Graph:
    """Common subexpressions are computed once. Equal small constants count as the same."""
    seen: dict[Hashable, tuple[int, ...]] = {}

    def identity(value: int) -> Hashable:
        array = graph.constants.get(value)
        return value if array is None or array.size > 16 else (graph.specs[value], array.tobytes())

    def rule(new: Graph, call: Call) -> Sequence[int] | None:
        if call.primitive.fallible and not call.primitive.screen:
            return None
        key = (call.primitive, call.settings, *map(identity, call.operands))
        first = seen.setdefault(key, call.results)
        return None if first is call.results else first

    return rewritten(graph, rule)


def without_detours(graph: Graph) -> Graph:
    """Drops copies, whose layout the consumers then choose, and calls that change nothing."""
    makers: dict[int, Call] = {}

    def rule(new: Graph, call: Call) -> Sequence[int] | None:
        count = len(new.calls)
        shorter = _shortcut(new, call, makers.get(call.operands[0]) if call.operands else None)
        for made in new.calls[count:] if shorter else [call]:
            makers[made.results[0]] = made
        return shorter

    return rewritten(graph, rule)


def _is_like(a: Spec, b: Spec) -> bool:
    return a.dtype is b.dtype and same_shape(a.shape, b.shape)


def _shortcut(graph: Graph, call: Call, before: Call | None) -> Sequence[int] | None:
    primitive, operands, result = call.primitive, call.operands, graph.specs[call.results[0]]
    unchanged = bool(operands) and _is_like(graph.specs[operands[0]], result)
    if primitive is copy or (unchanged and primitive in (reshape, broadcast, cast, reduce_sum)):
        return operands
    if primitive is store:
        fits = _is_like(graph.specs[operands[1]], result)
        return operands[1:] if fits else graph.add(broadcast, operands[1], shape=result.shape)
    if primitive is put and all(look[0] is reshape for look in call.params["looks"]):
        return graph.add(reshape, operands[1], shape=result.shape)
    if primitive in (multiply, divide) and unchanged and result.dtype._kind == "float":
        factor = graph.constants.get(operands[1])
        is_one = factor is not None and not factor.ndim and surely(factor.item() == 1)
        return operands[:1] if is_one else None
    if before is None or before.primitive is not primitive:
        return None
    source = before.operands[0]
    if primitive is reshape:
        same = _is_like(graph.specs[source], result)
        return [source] if same else graph.add(reshape, source, shape=result.shape)
    if primitive is transpose:
        axes = tuple(before.params["axes"][axis] for axis in call.params["axes"])
        return [source] if axes == tuple(sorted(axes)) else graph.add(transpose, source, axes=axes)
    if primitive is cast and _is_like(graph.specs[source], result):
        return [source] if graph.specs[operands[0]].dtype is widened(result.dtype) else None
    return None


def simplified(graph: Graph, exact: bool) -> Graph:
    """With `exact`, every call that remains has operands laid out as in eager mode."""
    graph = without_dead_code(graph)
    return without_dead_code(without_repeats(graph if exact else without_detours(graph)))
