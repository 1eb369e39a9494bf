"""Passes that make a graph smaller. Constants were folded while it was recorded."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

from .._ir.graph import Call, Graph
from .._primitives.elementwise import floor_divide, remainder
from .shortcuts import SHORTCUTS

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


def can_fail(graph: Graph, call: Call) -> bool:
    if call.primitive in (floor_divide, remainder):
        return graph.specs[call.results[0]].dtype._kind == "int"
    return call.primitive.fallible


def without_dead_code(graph: Graph) -> Graph:
    needed, calls = set(graph.kept), []
    for call in reversed(graph.calls):
        if can_fail(graph, call) or not needed.isdisjoint(call.results):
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
    """Applies the first of `SHORTCUTS` that fits each call."""
    makers: dict[int, Call] = {}

    def rule(new: Graph, call: Call) -> Sequence[int] | None:
        count, before = len(new.calls), makers.get(call.operands[0]) if call.operands else None
        rules = (each for each in SHORTCUTS.values() if call.primitive in each.primitives)
        shorter = next(filter(None, (each.apply(new, call, before) for each in rules)), None)
        for made in new.calls[count:] if shorter else [call]:
            makers[made.results[0]] = made
        return shorter

    return rewritten(graph, rule)


def simplified(graph: Graph, exact: bool) -> Graph:
    """With `exact`, every call that remains has operands laid out as in eager mode."""
    graph = without_dead_code(graph)
    return without_dead_code(without_repeats(graph if exact else without_detours(graph)))
