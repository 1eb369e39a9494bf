"""A recurrent layer as one program: the weight is packed once, then each step is two kernels."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ...._core.dims import is_open
from ...._core.shapes import Spec
from ...._core.tensor import Tensor
from ...._primitives.composite import zeros_like
from ...._primitives.differentiation import pullback
from ...._primitives.recurrent import CELLS, RECURRENT, Cell
from ..buffers import Buffer
from ..lowering import lowers
from ..plan import Plan
from .formulas import traced
from .gemm import tile_for
from .loops import clear, copy, elementwise, identity
from .matmul import Panels, contract, pack
from .reduction import reduce


def _gates(cell: Cell, x: Buffer) -> list[Buffer]:
    by_gate = x.split(1, cell.gates).move(1, 0)
    return [by_gate.item(gate) for gate in range(cell.gates)]


def _packed(plan: Plan, weight: Buffer, batch: int) -> Panels:
    sizes = weight.shape[1:] if is_open(batch) else (weight.shape[1], batch)
    return pack(plan, weight, tile_for(plan.target, weight.dtype.itemsize, *sizes))


def _step(*values: Tensor, cell: Cell) -> list[Tensor]:
    return cell.step(*values)


def _step_back(*values: Tensor, cell: Cell) -> list[Tensor]:
    """From the states' gradients (from above, then from the next step) and the step's operands."""
    n = cell.states
    grads = [own + later for own, later in zip(values[:n], values[n : 2 * n])]
    operands = values[2 * n :]
    found = pullback(cell.step, operands, grads, [False] + [True] * (len(operands) - 1))
    return [zeros_like(x) if grad is None else grad for grad, x in zip(found[1:], operands[1:])]


def _apply(
    plan: Plan,
    function: Callable[..., list[Tensor]],
    cell: Cell,
    inputs: list[Buffer],
    outputs: list[Buffer],
) -> None:
    trace = traced(function, tuple(x.dtype for x in inputs), cell=cell)
    elementwise(plan, trace, inputs, outputs, trace.cost)


def _forward(
    cell: Cell,
    plan: Plan,
    results: list[Spec],
    inputs: Buffer,
    weight: Buffer,
    bias: Buffer,
    active: Buffer,
    *initial: Buffer,
) -> None:
    *series, hidden = map(plan.result, results)
    panels = _packed(plan, weight.transposed, inputs.shape[1])

    def step(time: int) -> None:
        states = [each.item(time - 1) for each in series] if time else initial
        contract(plan, states[0], panels, hidden.item(time), bias=bias)
        gates = [*_gates(cell, inputs.item(time)), *_gates(cell, hidden.item(time))]
        updated = [each.item(time) for each in series]
        _apply(plan, _step, cell, [active.item(time), *gates, *states], updated)

    step(0)
    plan.repeat(inputs.shape[0] - 1, lambda index: step(index + 1))


def _backward(cell: Cell, plan: Plan, results: list[Spec], *operands: Buffer, arity: int) -> None:
    n = cell.states
    grads, (inputs, weight, _, active, *initial) = operands[:n], operands[n : n + arity]
    *series, hidden = operands[n + arity :]
    d_inputs, d_weight, d_bias, *carried = map(plan.result, results)
    d_hidden = d_inputs if cell.adds_gates else plan.temporary(hidden.shape, hidden.dtype)
    panels, steps = _packed(plan, weight, inputs.shape[1]), inputs.shape[0]
    previous = plan.temporary(series[0].shape, hidden.dtype)  # The hidden state before each step.
    copy(plan, initial[0], previous.item(0))
    if steps > 1:
        copy(plan, series[0].narrow(0, 0, steps - 1), previous.narrow(0, 1, steps - 1))
    for each in carried:
        clear(plan, each)

    def step(time: int) -> None:
        states = [each.item(time - 1) for each in series] if time else initial
        gates = [*_gates(cell, inputs.item(time)), *_gates(cell, hidden.item(time))]
        d_gates = [*_gates(cell, d_inputs.item(time)), *_gates(cell, d_hidden.item(time))]
        sources = [*(g.item(time) for g in grads), *carried, active.item(time), *gates, *states]
        _apply(plan, _step_back, cell, sources, [*d_gates, *carried])
        contract(plan, d_hidden.item(time), panels, carried[0], accumulate=True)

    plan.repeat(steps - 1, lambda index: step(steps - 1 - index))
    step(0)
    contract(plan, d_hidden.move(2, 0), previous, d_weight)
    reduce(plan, identity, [d_hidden], [d_bias])


for _name, (_primitive, _gradient) in RECURRENT.items():
    lowers(_primitive, widened=True)(functools.partial(_forward, CELLS[_name]))
    lowers(_gradient, widened=True)(functools.partial(_backward, CELLS[_name]))
