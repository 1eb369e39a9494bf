"""Compiling a graph into tables of the same size-generic kernels that eager mode runs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...._compiler.fusion import scheduled
from ...._compiler.simplify import simplified, without_dead_code
from ...._ir.graph import Call, Graph
from ..codegen.targets import Target
from ..plan import Unsupported
from .executable import Blueprint, CompiledGraph
from .expansions import expanded
from .linker import Linker
from .relays import with_relays
from .roles import role_of
from .rows import with_rows

__all__ = ["CompiledGraph", "blueprint_of"]


def _gives_nothing(graph: Graph, call: Call) -> bool:
    return not call.primitive.fallible and all(0 in graph.specs[v].shape for v in call.results)


def blueprint_of(
    graph: Graph, inputs: Sequence[np.ndarray], exact: bool, target: Target, threads: int
) -> Blueprint:
    graph = simplified(expanded(without_dead_code(graph), exact, target), exact)
    graph.verify()
    graph.calls = [call for call in graph.calls if not _gives_nothing(graph, call)]
    steps = scheduled(graph, lambda call: role_of(graph, call, exact))
    if any(stride % array.itemsize for array in inputs for stride in array.strides):
        raise Unsupported("a stride is not a whole number of elements")
    used = {*graph.writes, *(v for call in graph.calls for v in (*call.operands, *call.results))}
    if any(0 in graph.specs[value].shape for value in used):
        raise Unsupported("a tensor is empty")
    linked = steps if exact else with_rows(graph, with_relays(graph, steps, threads))
    return Linker(graph, linked, inputs, exact, target, threads).blueprint()
