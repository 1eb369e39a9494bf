"""Running a model for inference, compiled, from any number of threads."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._compiler.capturing import Refusal
from .._core.devices import HOST, Device, manager, placed
from .._core.state import Host, default_backend, exactly, using
from .._core.tensor import Tensor, wrap
from .._ir.program import ABSENT, walk
from .._operators import Effect
from .folding import folded
from .interpreter import Body, Runner, Step
from .models import Model
from .pieces import NeedsPython, Piece

_FEWEST_COMPILED = 2  # Operators. One alone has nothing to fuse with.


class _Stretch:
    """Straight steps. `needed` are the values that anything after them reads."""

    def __init__(self, server: Server, steps: Sequence[Step], needed: set[int]) -> None:
        self.server, self.steps, self.needed = server, steps, needed
        made = [value for step in steps for value in step.operation.results]
        reads = (value for step in steps for value in step.operation.operands)
        outer = dict.fromkeys(reads).keys() - {ABSENT, *made, *server.constants}
        self.inputs, self.outputs = sorted(outer), [value for value in made if value in needed]
        self.dying = [value for step in steps for value in step.dying]
        self.piece: Piece | None = None
        self.parts: list[_Stretch] | None = None  # Once it has been cut.
        self._latest = 0  # The step that is being captured.
        self._lengths: dict[str, list[int | None]] = {}  # Of the inputs and outputs that are lists.

    def _flat(self, side: str, values: dict[int, Any], wanted: list[int]) -> list[Tensor]:
        found = [self.server.operand(values, value) for value in wanted]
        lengths = [len(each) if type(each) is list else None for each in found]
        tensors = [x for each in found for x in (each if type(each) is list else [each])]
        is_plain = all(isinstance(x, Tensor) for x in tensors)
        if not is_plain or self._lengths.setdefault(side, lengths) != lengths:
            raise NeedsPython
        return tensors

    def _nested(self, side: str, tensors: Sequence[Tensor]) -> list[Any]:
        supply = iter(tensors)
        lengths = self._lengths[side]
        return [next(supply) if n is None else list(itertools.islice(supply, n)) for n in lengths]

    def _capture(self, tensors: list[Tensor]) -> list[Tensor]:
        values = self.server.constants | dict(zip(self.inputs, self._nested("inputs", tensors)))
        for position, step in enumerate(self.steps):
            self._latest = position
            self.server.apply(step, values)
        return self._flat("outputs", values, self.outputs)

    def _cut(self, position: int) -> None:
        """Around the step that cannot be compiled."""
        bounds, parts, needed = (0, position, position + 1, len(self.steps)), [], set(self.needed)
        for start, stop in reversed(list(itertools.pairwise(bounds))):
            parts.append(_Stretch(self.server, self.steps[start:stop], set(needed)))
            needed.update(parts[-1].inputs)
        self.parts = [part for part in reversed(parts) if part.steps]

    def run(self, values: dict[int, Any]) -> None:
        waiting = [self]  # Cuts may be nested more deeply than Python recurses.
        while waiting:
            stretch = waiting.pop()
            waiting += reversed(parts := stretch._run_whole(values))
            for value in () if parts else stretch.dying:
                values.pop(value, None)

    def _run_whole(self, values: dict[int, Any]) -> Sequence[_Stretch]:
        """Returns the parts to run instead, if it has been cut."""
        server = self.server
        if self.parts is None and len(self.steps) >= _FEWEST_COMPILED:
            self.piece = self.piece or server.piece(self._capture, self.inputs)
            try:
                tensors = self._flat("inputs", values, self.inputs)
                results = list(map(wrap, self.piece([x._fresh()._data for x in tensors])))
            except Refusal:
                self._cut(self._latest)
            except NeedsPython:
                self._cut(len(self.steps) // 2)
            else:
                values.update(zip(self.outputs, self._nested("outputs", results)))
                return ()
        if self.parts is None:
            for step in self.steps:
                server.apply(step, values)
        return self.parts or ()


class Server(Runner):
    """Runs each straight stretch of a program as a `Piece`, on weights that are packed once.

    A request's results never depend on the requests before it.
    `host` is a back end for the CPU alone. It prepares the model for any other `device` too.
    With `bfloat16`, products take their operands in that type wherever it is faster.
    """

    def __init__(
        self, model: Model, host: Host, device: Device = HOST, bfloat16: bool = False
    ) -> None:
        with using(host):
            program, constants = folded(
                model.program,
                model.arrays,
                bfloat16 and (device != HOST or host.multiplies_bfloat16),
            )
        super().__init__(program, model.source)
        self.constants: dict[int, Any] = constants
        self.inputs, self.outputs = model.inputs, model.outputs
        self._host, self._device = host, device
        self._backend = host if device == HOST else default_backend()
        self._pieces: list[Piece] = []
        self._plans: dict[int, list[tuple[_Stretch | Step, list[int]]]] = {}  # By body.

    def piece(self, function: Any, inputs: Sequence[int]) -> Piece:
        """Where `inputs` are the model's own, its file says which of their axes are open."""
        shapes = {value: each.spec.shape for value, each in zip(self._inputs, self.inputs)}
        open_axes = None
        if shapes.keys() >= {*inputs}:
            axes = ((i, enumerate(shapes[value])) for i, value in enumerate(inputs))
            open_axes = {(i, axis) for i, sizes in axes for axis, size in sizes if size < 0}
        self._pieces.append(Piece(function, self._host, self._backend, self._device, open_axes))
        return self._pieces[-1]

    def _planned(self, body: Body) -> list[tuple[_Stretch | Step, list[int]]]:
        """Its stretches and other steps, each with the values that die there."""
        needed, plan = set(body.results), collections.deque[tuple[_Stretch | Step, list[int]]]()
        for is_straight, group in itertools.groupby(reversed(body.steps), _is_straight):
            steps = list(group)[::-1]
            if is_straight:
                plan.appendleft((_Stretch(self, steps, set(needed)), []))
            else:
                plan.extendleft((step, step.dying) for step in reversed(steps))
            inner = walk([step.operation for step in steps])
            needed.update(value for each in inner for value in each.operands)
        return list(plan)

    def run(self, body: Body, values: dict[int, Any], training: bool = False) -> list[Any]:
        if id(body) not in self._plans:
            self._plans.setdefault(id(body), self._planned(body))
        for part, dying in self._plans[id(body)]:
            part.run(values) if isinstance(part, _Stretch) else self.apply(part, values)
            for value in dying:
                values.pop(value, None)
        return [self.operand(values, value) for value in body.results]

    def serve(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """New arrays, for inputs in row-major order."""
        with using(self._backend), exactly(False), manager().choosing(self._device):
            tensors = [placed(wrap(array), self._device) for array in arrays]
            for expected, x in zip(self.inputs, tensors, strict=True):
                expected.check(x._spec)
            outputs = self(tensors, self.constants)
            # Only what one piece has made is sure to share memory with nothing else.
            results = [y._array() for y in outputs]
        return results if self._is_one_piece else [y.copy() for y in results]

    @property
    def _is_one_piece(self) -> bool:
        parts = [part for part, _ in self._plans[id(self._body)]]
        if len(parts) != 1 or not isinstance(first := parts[0], _Stretch) or first.parts:
            return False
        return first.piece is not None and sorted(first.outputs) == sorted(self._body.results)

    def forget_sizes(self) -> None:
        for piece in self._pieces:
            piece.forget_sizes()
        self._host.release_memory()


def _is_straight(step: Step) -> bool:
    if step.operator is None or Effect.LISTS in step.operator.effect:
        return False
    return Effect.DRAWS not in step.operator.effect or bool(step.keywords.get("is_test"))
