"""One recurrent layer over a whole sequence.

The operands are `inputs [time, batch, gates * width]` (already projected, bias included),
`weight [gates * width, width]`, `bias [gates * width]`, `active [time, batch, 1]`, and each initial
state `[batch, width]`. The results are each state at every time, then the projected hidden states,
a residual. Where `active` is false, the states carry over unchanged.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._core.dtypes import FLOATING, bool_
from .._core.primitive import Primitive
from .._core.shapes import Spec, common_dtype, require
from .._core.tensor import Tensor
from .activation import relu, sigmoid, tanh
from .composite import fused
from .elementwise import where
from .matmul import matmul
from .movement import concat, narrow, reshape

Tensors = Sequence[Tensor]


class Cell(NamedTuple):
    gates: int
    states: int
    rule: Callable[[Tensors, Tensors, Tensors], Tensors]  # Input gates, hidden gates, states.
    adds_gates: bool = True  # The rule needs only their sums, so both have the same gradient.

    def step(self, active: Tensor, *values: Tensor) -> list[Tensor]:
        """The next states, elementwise from the input gates, the hidden gates and the states."""
        n = self.gates
        states = values[2 * n :]
        updated = self.rule(values[:n], values[n : 2 * n], states)
        return [where(active, new, old) for new, old in zip(updated, states)]


def _lstm(inputs: Tensors, hidden: Tensors, states: Tensors) -> Tensors:
    admit, forget, candidate, emit = (x + h for x, h in zip(inputs, hidden))
    memory = sigmoid(forget) * states[1] + sigmoid(admit) * tanh(candidate)
    return sigmoid(emit) * tanh(memory), memory


def _gru(inputs: Tensors, hidden: Tensors, states: Tensors) -> Tensors:
    reset, hold = sigmoid(inputs[0] + hidden[0]), sigmoid(inputs[1] + hidden[1])
    candidate = tanh(inputs[2] + reset * hidden[2])
    return [(states[0] - candidate) * hold + candidate]


CELLS = {
    "lstm": Cell(4, 2, _lstm),
    "gru": Cell(3, 1, _gru, adds_gates=False),
    "rnn_tanh": Cell(1, 1, lambda inputs, hidden, _: [tanh(inputs[0] + hidden[0])]),
    "rnn_relu": Cell(1, 1, lambda inputs, hidden, _: [relu(inputs[0] + hidden[0])]),
}


def _define(name: str, cell: Cell) -> tuple[Primitive, Primitive]:
    def infer(inputs: Spec, weight: Spec, bias: Spec, active: Spec, *states: Spec) -> list[Spec]:
        ranks = len(inputs.shape) == 3 and len(weight.shape) == 2
        require(ranks and inputs.shape[0], "the input must be a sequence of at least one step")
        (time, batch, total), width = inputs.shape, weight.shape[1]
        fits = total == weight.shape[0] == cell.gates * width and bias.shape == (total,)
        require(fits, f"input, weight and bias must hold {cell.gates} gates of width {width}")
        require(active == Spec((time, batch, 1), bool_), "the mask must be [time, batch, 1]")
        fits = [state.shape for state in states] == [(batch, width)] * cell.states
        require(fits, f"there must be {cell.states} initial states of shape {[batch, width]}")
        dtype = common_dtype(FLOATING, inputs, weight, bias, *states)
        return [Spec((time, batch, width), dtype)] * cell.states + [inputs]

    def scan(
        inputs: Tensor, weight: Tensor, bias: Tensor, active: Tensor, *states: Tensor
    ) -> Tensors:
        width = weight._shape[1]
        gates = [range(i * width, (i + 1) * width) for i in range(cell.gates)]
        history = []
        for time in range(inputs._shape[0]):
            hidden = matmul(states[0], weight, bias, transpose_x=False, transpose_y=True)
            parts = [
                narrow(x, 1, gate) for x in (narrow(inputs, 0, time), hidden) for gate in gates
            ]
            states = tuple(cell.step(narrow(active, 0, time), *parts, *states))
            history.append([reshape(x, shape=(1, *x._shape)) for x in (*states, hidden)])
        return [concat(*series, axis=0) for series in zip(*history)]

    return fused(
        name,
        infer=infer,
        function=scan,
        differentiable=cell.states,
        keeps="all",
        trainable=lambda arity: [0, 1, 2, *range(4, arity)],
    )


RECURRENT = {name: _define(name, cell) for name, cell in CELLS.items()}  # Forward, and gradients.
