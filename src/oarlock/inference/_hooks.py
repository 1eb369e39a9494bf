"""Showing a predictor's hooks the tensors inside its model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.devices import manager, placed
from .._core.state import exactly, using
from .._core.tensor import Tensor, wrap
from .._exchange.interpreter import Runner, Step
from .._exchange.models import Model
from .._exchange.serving import Server
from .._ir.program import STRUCTURAL, walk

Hook = Callable[[str, str, Tensor], object]  # Of an operator's name, a tensor's, and a copy of it.


class Watcher(Runner):
    """Runs the operators of the model's file one by one, on the back end that `server` uses."""

    def __init__(self, model: Model, server: Server) -> None:
        super().__init__(model.program, model.source)
        self.input_hooks: list[Hook] = []
        self.output_hooks: list[Hook] = []
        self._server, program = server, model.program
        self._weights = {value: model.arrays[each.name] for value, each in program.weights.items()}
        self._names = {
            **dict(zip(self._body.results, model.outputs)),
            **{value: each.name for value, each in program.weights.items()},
            **{value: each.name for value, each in zip(self._inputs, model.inputs)},
        }
        operations = (each for each in walk(program.operations) if each.name not in STRUCTURAL)
        self._titles = {id(each): f"pd_op.{each.name}:{i}" for i, each in enumerate(operations)}

    def apply(self, step: Step, values: dict[int, Any], training: bool = False) -> None:
        title = self._titles.get(id(step.operation))
        if title is not None:
            self._show(self.input_hooks, title, step.operation.operands, values)
        super().apply(step, values, training)
        if title is not None:
            self._show(self.output_hooks, title, step.operation.results, values)

    def _show(
        self, hooks: list[Hook], title: str, wanted: Sequence[int], values: dict[int, Any]
    ) -> None:
        for hook in hooks:
            for value in filter(values.__contains__, wanted):
                found, name = self.operand(values, value), self._names.get(value, f"var_{value}")
                is_list = isinstance(found, list)
                for position, x in enumerate(found if is_list else [found]):
                    if isinstance(x, Tensor):
                        hook(title, f"{name}_{position}" if is_list else name, x.clone())

    def serve(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """As `Server.serve`."""
        server = self._server
        with using(server._backend), exactly(False), manager().choosing(server._device):
            tensors = [placed(wrap(array), server._device) for array in arrays]
            for expected, x in zip(server.inputs, tensors, strict=True):
                expected.check(x._spec)
            return [y._array().copy() for y in self(tensors, self._weights)]
