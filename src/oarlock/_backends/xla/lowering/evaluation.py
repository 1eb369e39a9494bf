"""Walking a graph on jax's tracers, by a table of rules and the primitives' decompositions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from ...._compiler.capturing import Capturing
from ...._compiler.simplify import without_dead_code
from ...._core.dtypes import BY_NUMPY, widened
from ...._core.pending import Settings
from ...._core.primitive import Primitive
from ...._core.shapes import Spec
from ...._core.state import plainly, using
from ...._core.tensor import Tensor, wrap
from ...._core.views import copy
from ...._ir.graph import Call, Graph
from ...._ir.recorder import Results
from ...._ir.reference import REFERENCE
from .checks import Checks

Function = Callable[..., Any]


class _Rule(NamedTuple):
    function: Function
    takes_narrow: bool
    takes_checks: bool
    applies: Function


_RULES: dict[str, _Rule] = {}  # By name, since some primitives belong to the layers above.


def lowers(
    *names: str, narrow: bool = False, checks: bool = False, when: Function = lambda **_: True
) -> Callable[[Function], Function]:
    """Marks a function of arrays and settings as the rule for some primitives.

    16-bit operands are widened first, unless `narrow` or the primitive only moves them. With
    `checks`, the first argument is the program's `Checks`. `when` tests the settings.
    """

    def register(function: Function) -> Function:
        _RULES.update(dict.fromkeys(names, _Rule(function, narrow, checks, when)))
        return function

    return register


def is_lowered(primitive: Primitive, params: dict[str, Any]) -> bool:
    rule = _RULES.get(primitive.name)
    return primitive.decomposition is not None if rule is None else rule.applies(**params)


def wide(x: Any) -> Any:
    return x.astype(widened(BY_NUMPY[x.dtype])._numpy)


def apart(update: Any) -> Any:
    """Values to be written into an array, computed before any of them is.

    Left alone, XLA's CPU compiler can fuse them into a write in place, and read what it overwrote.
    """
    return lax.optimization_barrier(update)


class _Expansion(Capturing):
    def _folds(self, primitive: Primitive, results: Results) -> bool:
        return False  # A device makes a mask faster than it reads one.


@functools.lru_cache(maxsize=1024)
def _expansion(function: Function, settings: Settings, *specs: Spec) -> Graph:
    capture = _Expansion(REFERENCE)
    with using(capture, capture), plainly():
        results = function(*(wrap(capture.new_input(spec)) for spec in specs), **dict(settings))
        outputs = [copy(x) for x in ([results] if isinstance(results, Tensor) else results)]
    graph = capture.close([x._data for x in outputs], [])
    capture.release()
    return without_dead_code(graph)


def expand(function: Function, arrays: Sequence[Any], **params: Any) -> list[Any]:
    """A function of tensors, on jax's arrays. Whatever it indexes is known to be in range."""
    specs = (Spec(x.shape, BY_NUMPY[x.dtype]) for x in arrays)
    return evaluate(_expansion(function, tuple(params.items()), *specs), arrays, Checks(False))


def _apply(call: Call, operands: list[Any], checks: Checks) -> Any:
    primitive, rule = call.primitive, _RULES.get(call.primitive.name)
    if rule is None:
        assert primitive.decomposition is not None
        return expand(primitive.decomposition, operands, **call.params)
    if not (rule.takes_narrow or primitive.moves_only):
        operands = list(map(wide, operands))
    return rule.function(*[checks] * rule.takes_checks, *operands, **call.params)


def evaluate(graph: Graph, inputs: Sequence[Any], checks: Checks) -> list[Any]:
    """The final values of the written inputs, then the outputs."""
    arrays = dict(zip(graph.inputs, inputs))
    arrays |= {value: jnp.asarray(np.array(array)) for value, array in graph.constants.items()}
    scattered = set(graph.inputs)  # What a failed check leaves as it was, at no cost.
    for call in graph.calls:
        specs = [graph.specs[value] for value in call.results]
        if all(0 in spec.shape for spec in specs):
            results = [jnp.zeros(spec.shape, spec.dtype._numpy) for spec in specs]
        else:
            results = _apply(call, [arrays[value] for value in call.operands], checks)
            results = results if isinstance(results, (list, tuple)) else [results]
        for value, spec, result in zip(call.results, specs, results, strict=True):
            assert result.shape == spec.shape, f"{graph.show(call)} gave {result.shape}"
            arrays[value] = result.astype(spec.dtype._numpy)
        if call.primitive.name == "scatter" and call.operands[0] in scattered:
            scattered.update(call.results)
    finals = [
        arrays[value]
        if checks.all_passed is None or value in scattered
        else jnp.where(checks.all_passed, arrays[value], arrays[target])
        for target, value in graph.writes.items()
    ]
    return finals + [arrays[output.value] for output in graph.outputs]
