"""Trading time for memory: forget what a function saved for the backward pass, and run it again.

The function's nodes stay on the tape, emptied. A gate behind its outputs is reached before any of
them, and refills them from a second run. So hooks, `paddle.grad`, higher orders and DataParallel
see an ordinary graph. It refills them earlier if something that the function read is about to be
changed.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import logging
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...._autograd.writes import only_if
from ...._compiler.trees import copied, leaves_of, mapped
from ...._core.claims import Notice
from ...._core.node import Node, next_order
from ...._core.primitive import Application
from ...._core.state import recording, state, using
from ...._core.tensor import Storage, Tensor
from ...._core.views import detach
from ...._ops.operators import delegating
from ...._ops.sampling import set_rng_state
from ...._primitives.random import generator
from ...._tracing.runtime import callee
from ....nn import Sequential
from .._streams import get_rng_state_tracker

logger = logging.getLogger("oarlock.fleet")

_HINTS = ("use_reentrant", "offload_indices")


class _Unrepeatable(RuntimeError):
    """The function cannot do again what it did in the forward pass."""


def _tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in leaves_of(value) if isinstance(leaf, Tensor)]


class _Reader:
    """A watcher that lists the memory which the function reads and leaves as it was."""

    start = 1

    def __init__(self) -> None:
        self.read: weakref.WeakSet[Storage] = weakref.WeakSet()
        self.written: weakref.WeakSet[Storage] = weakref.WeakSet()
        self._outer = state.watcher  # Another one of these, if any.

    def meet(self, tensor: Tensor) -> None:
        self.read.add(tensor._storage)
        if self._outer is not None:
            self._outer.meet(tensor)

    def overwrite(self, tensor: Tensor) -> None:
        self.written.add(tensor._storage)
        if self._outer is not None:
            self._outer.overwrite(tensor)

    def differentiate(self, targets: object) -> bool:
        return False

    def feed(self, supply: Callable[[], np.ndarray], example: np.ndarray) -> Any:
        return state.backend.literal(supply())

    def _ignore(self, *what: Any) -> None:
        """The function runs again in Python, so nothing else matters."""

    inspect = touch = depend = prepare = refuse = _ignore


def _record(call: Callable[[], Any], reader: Any) -> tuple[Any, list[Tensor], list[Application]]:
    """What `call` returns, the tensors in it that it put on the tape, and its nodes in order."""
    start = next_order()
    with recording(True), using(state.backend, reader):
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


@contextlib.contextmanager
def switch_rng_state_tracker(rng_state: Any, tracker: Mapping[str, Any]) -> Iterator[None]:
    """For a library's own `recompute`: inside, the generator and the named streams stand so."""
    current = _RandomState()
    try:
        set_rng_state(rng_state)
        get_rng_state_tracker().set_states_tracker(tracker)
        yield
    finally:
        current.restore()


def check_recompute_necessary(inputs: Sequence[Any]) -> None:
    """Log a warning if none of the tensors in `inputs` needs a gradient."""
    if all(x.stop_gradient for x in _tensors_in(inputs)):
        logger.warning("recompute: no input needs a gradient, so it may be of no use here.")


class _Refill:
    """Gives emptied nodes what they had saved."""

    def __init__(self, nodes: list[Application], rerun: Callable[[], Any]) -> None:
        self._emptied, self._rerun = nodes, rerun
        self.is_early, self._failure = False, ""
        for node in nodes:
            node.release()

    def early(self) -> None:
        if not self.is_early:
            self.is_early = True
            try:
                self()
            except _Unrepeatable as error:  # The backward pass will say so, if it comes.
                self._failure = str(error)
            self._emptied = []

    def __call__(self) -> None:
        if self._failure:
            raise _Unrepeatable(self._failure)
        if not self._emptied:
            return
        with only_if(None):
            twins = _record(self._rerun, _Reader())[2]
        if _outline(twins) != _outline(self._emptied):
            raise _Unrepeatable(
                "recompute: the function did something else when it ran again. It must depend "
                "only on its arguments and on state that is the same in the backward pass."
            )
        for node, twin in zip(self._emptied, twins):
            node.saved = node.saved or twin.saved


class _Gate(Node):
    __slots__ = ("claims", "refill")

    def __init__(self, outputs: Sequence[Tensor], refill: _Refill, reader: _Reader) -> None:
        super().__init__([x._edge for x in outputs], [x._shape for x in outputs])
        self.refill: _Refill | None = refill
        self.claims = [Notice(storage, refill.early) for storage in reader.read - reader.written]

    def backward(self, grads: dict[int, Tensor], needs: tuple[bool, ...]) -> Sequence[Any]:
        if self.refill is not None:
            self.refill()
        return [grads.get(index) for index in range(len(needs))]

    def release(self) -> None:
        self.refill, self.claims = None, []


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
            raise _Unrepeatable("recompute: an argument was changed in place. Pass a clone of it.")
        with _as_before(random_state, autocast):
            return function(*kept_args, **kept_kwargs)

    reader = _Reader()
    result, outputs, nodes = _record(functools.partial(function, *args, **kwargs), reader)
    gate, gated = _Gate(outputs, _Refill(nodes, rerun), reader), {}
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
