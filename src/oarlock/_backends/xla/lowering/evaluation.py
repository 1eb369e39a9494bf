"""Walking a graph on jax's tracers, by a table of rules and the primitives' decompositions."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from ...._compiler.capturing import Capturing
from ...._compiler.simplify import without_dead_code
from ...._core.devices import Numerics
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


class Target(NamedTuple):
    """What the rules know of the device, and of what the user has asked for."""

    platform: str
    numerics: Numerics
    has_cudnn_attention: bool


target: contextvars.ContextVar[Target] = contextvars.ContextVar("target")


@contextlib.contextmanager
def lowering_for(chosen: Target) -> Iterator[None]:
    token = target.set(chosen)
    try:
        yield
    finally:
        target.reset(token)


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


def _expanded(function: Function, arrays: Sequence[Any], settings: Settings) -> Graph:
    return _expansion(function, settings, *(Spec(x.shape, BY_NUMPY[x.dtype]) for x in arrays))


def expand(function: Function, arrays: Sequence[Any], **params: Any) -> list[Any]:
    """A function of tensors, on jax's arrays. Whatever it indexes is known to be in range."""
    return evaluate(_expanded(function, arrays, tuple(params.items())), arrays, Checks())


def _update_in_turn(call: Call, operands: list[Any], checks: Checks) -> list[Any] | None:
    """An optimizer's rule, each of whose results is final before the next one uses it.

    XLA's CPU compiler would compute the moments again for the weight, from copies of the old ones.
    """
    function, olds = call.primitive.decomposition, [operands[i] for i in call.primitive.overwrites]
    if function is None or len(olds) < 2 or target.get().platform != "cpu":
        return None
    graph = _expanded(function, operands, call.settings)
    copied = {each.results[0]: each.operands[0] for each in graph.calls if each.primitive is copy}
    finishes = {
        copied[value]: lambda new, old=old: apart(checks.unless_failed(new, old))
        for (value, _), old in zip(graph.outputs, olds)
        if graph.specs[value] == Spec(old.shape, BY_NUMPY[old.dtype]) and value in copied
    }
    is_whole = len(finishes.keys() - graph.inputs) == len(olds)
    return evaluate(graph, operands, Checks(), finishes) if is_whole else None


def _apply(call: Call, operands: list[Any], checks: Checks) -> Any:
    primitive, rule = call.primitive, _RULES.get(call.primitive.name)
    if rule is None:
        assert primitive.decomposition is not None
        return expand(primitive.decomposition, operands, **call.params)
    if not (rule.takes_narrow or primitive.moves_only):
        operands = list(map(wide, operands))
    return rule.function(*[checks] * rule.takes_checks, *operands, **call.params)


def evaluate(
    graph: Graph, inputs: Sequence[Any], checks: Checks, finishes: Mapping[int, Function] = {}
) -> list[Any]:
    """The final values of the written inputs, then the outputs. `finishes` change some values."""
    arrays = dict(zip(graph.inputs, inputs))
    arrays |= {value: jnp.asarray(np.array(array)) for value, array in graph.constants.items()}
    spared = set(graph.inputs)  # What a failed check leaves as it was, at no further cost.
    last_check = max((i for i, call in enumerate(graph.calls) if call.primitive.screen), default=-1)
    for position, call in enumerate(graph.calls):
        specs = [graph.specs[value] for value in call.results]
        operands, results = [arrays[value] for value in call.operands], None
        is_in_place = all(call.operands[i] in spared for i in call.primitive.overwrites)
        if all(0 in spec.shape for spec in specs):
            results = [jnp.zeros(spec.shape, spec.dtype._numpy) for spec in specs]
        elif is_in_place and position > last_check:
            results = _update_in_turn(call, operands, checks)
        if is_in_place and (results or call.primitive.name == "scatter"):
            spared.update(call.results)
        if results is None:
            found = _apply(call, operands, checks)
            results = list(found) if isinstance(found, (list, tuple)) else [found]
        for value, spec, result in zip(call.results, specs, results, strict=True):
            assert result.shape == spec.shape, f"{graph.show(call)} gave {result.shape}"
            result = result.astype(spec.dtype._numpy)
            arrays[value] = finishes[value](result) if value in finishes else result
    finals = [
        arrays[value] if value in spared else checks.unless_failed(arrays[value], arrays[written])
        for written, value in graph.writes.items()
    ]
    return finals + [arrays[output.value] for output in graph.outputs]
