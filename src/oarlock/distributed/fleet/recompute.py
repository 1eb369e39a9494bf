"""Trading time for memory: forget what a function saved for the backward pass, and run it again.

The function's nodes stay on the tape, emptied. A gate behind its outputs is reached before any of
them, and refills them from a second run. So hooks, `paddle.grad`, higher orders and DataParallel
see an ordinary graph.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..._compiler.trees import copied, leaves_of, mapped
from ..._core.node import Node, next_order
from ..._core.primitive import Application
from ..._core.primitives.random import generator
from ..._core.state import recording, state
from ..._core.tensor import Tensor
from ..._core.views import detach
from ..._tracing.runtime import callee
from ...nn import Sequential
from .._converted import delegating
from ._streams import get_rng_state_tracker

_HINTS = ("use_reentrant", "offload_indices")


def _tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in leaves_of(value) if isinstance(leaf, Tensor)]


def _record(call: Callable[[], Any]) -> tuple[Any, list[Tensor], list[Application]]:
    """What `call` returns, the tensors in it that it put on the tape, and its nodes in order."""
    start = next_order()
    with recording(True):
        result = call()
    edges = [(x, x._fresh()._edge) for x in _tensors_in(result)]
    outputs = {id(x): x for x, edge in edges if edge is not None and edge[0].order < start}
    stack, nodes = [edge for _, edge in edges], set()
    while stack:
        edge = stack.pop()
        if edge is not None and edge[0].order < start and edge[0] not in nodes:
            nodes.add(edge[0])
            stack += edge[0].edges
    applications = [node for node in nodes if type(node) is Application]
    return result, list(outputs.values()), sorted(applications, key=lambda node: node.order)


class _RandomState:
    """Where the generator and the named streams stand when this is made."""

    def __init__(self) -> None:
        self._main, self._named = generator.get_state(), dict(get_rng_state_tracker().states_)

    def restore(self) -> None:
        generator.set_state(*self._main)
        get_rng_state_tracker().states_ = dict(self._named)


@contextlib.contextmanager
def _as_before(random_state: _RandomState | None, autocast: Any) -> Iterator[None]:
    current, outer = _RandomState(), state.autocast
    (random_state or current).restore()
    state.autocast = autocast
    try:
        yield
    finally:
        state.autocast = outer
        if random_state is not None:
            current.restore()


class _Gate(Node):
    __slots__ = ("emptied", "rerun")

    def __init__(
        self, outputs: Sequence[Tensor], nodes: list[Application], rerun: Callable[[], Any]
    ) -> None:
        super().__init__([x._edge for x in outputs], [x._shape for x in outputs])
        self.emptied = nodes
        self.rerun: Callable[[], Any] | None = rerun
        for node in nodes:
            node.release()

    def backward(self, grads: dict[int, Tensor], needs: tuple[bool, ...]) -> Sequence[Any]:
        if self.rerun is not None:
            twins = _record(self.rerun)[2]
            if _outline(twins) != _outline(self.emptied):
                raise RuntimeError(
                    "recompute: the function did something else when it ran again. It must depend "
                    "only on its arguments and on state that is the same in the backward pass."
                )
            for node, twin in zip(self.emptied, twins):
                node.saved = node.saved or twin.saved
        return [grads.get(index) for index in range(len(needs))]

    def release(self) -> None:
        self.emptied, self.rerun = [], None


def _outline(nodes: Sequence[Application]) -> list[Any]:
    return [(node.primitive, node.shapes, [*map(bool, node.edges)]) for node in nodes]


@delegating
def recompute(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, whose intermediate values are computed again in `backward`.

    It draws the same random numbers then, unless `preserve_rng_state=False`. `use_reentrant` and
    `offload_indices` are hints. In compiled code this is a plain call.
    """
    preserves = kwargs.pop("preserve_rng_state", True)
    for hint in _HINTS:
        kwargs.pop(hint, None)
    if state.backend.defers or not state.recording:
        return callee(function)(*args, **kwargs)
    random_state, autocast = _RandomState() if preserves else None, state.autocast
    inputs = _tensors_in((args, kwargs))
    versions = [x._storage.version for x in inputs]
    kept_args, kept_kwargs = copied((args, kwargs))  # The caller's lists may change.

    def rerun() -> Any:
        if versions != [x._storage.version for x in inputs]:
            raise RuntimeError("recompute: an argument was changed in place. Pass a clone of it.")
        with _as_before(random_state, autocast):
            return function(*kept_args, **kept_kwargs)

    result, outputs, nodes = _record(functools.partial(function, *args, **kwargs))
    gate, gated = _Gate(outputs, nodes, rerun), {}
    for index, output in enumerate(outputs):
        gated[id(output)] = x = detach(output)
        x._parked = (gate, index)
        x.stop_gradient = False
    return mapped(lambda x: gated.get(id(x), x), result)


@delegating
def recompute_sequential(
    ctx: Mapping[str, Any], functions: Sequence[Callable[..., Any]], *args: Any, **kwargs: Any
) -> Any:
    """Chain `functions` in `ctx["segments"]` runs, and recompute every run but the last."""
    steps = list(functions.children() if isinstance(functions, Sequential) else functions)
    segments, preserve = ctx.get("segments", 1), ctx.get("preserve_rng_state", True)
    if unknown := kwargs.keys() - set(_HINTS):
        raise TypeError(f"recompute_sequential: the functions cannot be given {min(unknown)}.")
    if not 1 <= segments <= len(steps):
        raise ValueError(f"recompute_sequential: {len(steps)} functions make no {segments} runs.")

    @delegating
    def run(start: int, stop: int | None, value: Any) -> Any:
        return functools.reduce(lambda value, step: callee(step)(value), steps[start:stop], value)

    (value,), length = args, len(steps) // segments
    starts = range(0, length * segments, length)
    for start, stop in itertools.pairwise(starts):
        value = recompute(run, start, stop, value, preserve_rng_state=preserve, **kwargs)
    return run(starts[-1], None, value)
