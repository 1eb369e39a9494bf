"""A compiled graph, called on the arrays of tensors."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._core import devices
from ..._core.signals import held
from ..._ir.graph import Graph
from ..._primitives.assignment import store
from ..resident import Resident, on_host
from .program import Program
from .segment import SMALL

if TYPE_CHECKING:
    from .accelerator import XlaAccelerator


def _is_small_on_host(array: Any) -> bool:
    """As numbers, learning rates and random counters are. Each call brings new ones."""
    if type(array) is Resident and (array.whole.device is not None or array.whole.host is None):
        return array.whole.keeper is None
    return array.size <= SMALL


class XlaExecutable:
    def __init__(self, graph: Graph, examples: Sequence[Any], accelerator: XlaAccelerator) -> None:
        self._accelerator = accelerator
        # In the program's text, a large constant would be slow to compile and be held twice.
        large = {value: array for value, array in graph.constants.items() if array.size > SMALL}
        self._constants = list(map(accelerator.constant, large.values()))
        self._small = {
            position
            for position, (value, example) in enumerate(zip(graph.inputs, examples))
            if value not in graph.writes and _is_small_on_host(example)
        }
        graph = dataclasses.replace(
            graph,
            inputs=[*graph.inputs, *large],
            constants={v: array for v, array in graph.constants.items() if v not in large},
        )
        target = accelerator.target(devices.numerics)
        with accelerator.launcher.allocating():
            self._program = Program(graph, self._small, accelerator.handle, target, may_check=True)
        graph = self._program.graph
        self._specs = [graph.specs[output.value] for output in graph.outputs]
        self.describe = self._program.describe

    def __call__(self, inputs: list[Any]) -> list[Any]:
        accelerator, program, small = self._accelerator, self._program, self._small
        with held, accelerator.lock:
            inputs = inputs + self._constants
            wholes = [
                x
                if (type(x) is Resident and x.keeper is accelerator) or i in small
                else self._whole(x)
                for i, x in enumerate(inputs)
            ]
            accelerator.flush("compiled code is called")
            if program.donated and not program.is_checked:  # It would not heed a verdict.
                accelerator.launcher.raise_error()
            operands = [
                on_host(x)
                if i in small
                else accelerator.buffer_of(x)
                if x.buffer is None
                else x.buffer
                for i, x in enumerate(wholes)
            ]
            donors = [wholes[position] for position in program.donated]
            buffers = accelerator.launcher.launch(program, operands, donors)
            for position, whole, buffer in zip(program.donated, donors, buffers):
                whole.buffer, whole.host = buffer, None
                if whole is not inputs[position]:
                    accelerator.update(store, [inputs[position], whole], {})
            device = accelerator.device
            return [
                accelerator.fill(Resident(spec, device, accelerator), buffer)
                for spec, buffer in zip(self._specs, buffers[len(donors) :])
            ]

    def _whole(self, array: Any) -> Resident:
        """For a view, or for an array that is new to the device."""
        array = self._accelerator.own(array)
        return self._accelerator.receive(array) if array.looks else array
