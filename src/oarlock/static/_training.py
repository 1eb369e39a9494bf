"""Adding gradients and updates to a program. When it runs, they come from the tape."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import autograd
from .._compiler.trees import leaves_of
from .._core import job
from .._core.tensor import Tensor
from .._ops.creation import zeros_like
from ..optimizer import Optimizer
from ._program import Program, Step, Variable, default_main_program, default_startup_program
from ._scope import global_scope

Pairs = list[tuple[Tensor, Tensor]]


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple, set)) else [value]


def _reaching(program: Program, targets: Sequence[Tensor], spared: Iterable[Any]) -> set[int]:
    """The ids of the tensors that a gradient reaches from `targets`."""
    names = {each if isinstance(each, str) else each.name for each in spared}
    reached = {id(x) for x in targets if not x.stop_gradient}

    def visit(steps: Sequence[Step]) -> None:
        for step in reversed(steps):
            if step.records and not reached.isdisjoint(step.changes):
                inner = [block.outputs for block in step.blocks]
                tensors = leaves_of((step.arguments, step.uses, inner))
                alive = (x for x in tensors if isinstance(x, Tensor) and not x.stop_gradient)
                reached.update(id(x) for x in alive if x.name not in names)
                for block in step.blocks:
                    visit(block.ops)

    visit(program.current_block().ops)
    return reached


def _differentiate(
    is_final: bool, targets: list[Tensor], inputs: list[Tensor], seeds: list[Any], spared: Any
) -> list[Tensor]:
    live = [x for x in inputs if not x.stop_gradient]
    grads = autograd.grad(targets, live, seeds, True, not is_final, True, True, spared or None)
    found = dict(zip(map(id, live), grads))
    return [zeros_like(x) if found.get(id(x)) is None else found[id(x)] for x in inputs]


def _add_gradients(
    targets: list[Tensor], inputs: list[Tensor], seeds: Any, spared: Any, is_final: bool
) -> list[Any]:
    program = default_main_program()
    reached = _reaching(program, targets, spared or ())
    results = [
        Variable(x._spec, f"{x.name}@GRAD", not is_final) if id(x) in reached else None
        for x in inputs
    ]
    live = [x for x, result in zip(inputs, results) if result is not None]
    blocked = [program.global_block().var(x) if isinstance(x, str) else x for x in spared or ()]
    if live:
        arguments: Any = (targets, live, seeds or [None] * len(targets), blocked), {}
        function = functools.partial(_differentiate, is_final)
        made = [each for each in results if each is not None]
        program.append(Step("gradients", function, arguments, made, is_training=is_final))
    return results


def gradients(
    targets: Any, inputs: Any, target_gradients: Any = None, no_grad_set: Any = None
) -> list[Any]:
    """The gradient of the sum of `targets` for each of `inputs`, or None where none arrives."""
    seeds = None if target_gradients is None else _listed(target_gradients)
    return _add_gradients(_listed(targets), _listed(inputs), seeds, no_grad_set, False)


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Any = None,
) -> list[Any]:
    """`paddle.grad` in static mode. As in Paddle, the graph is kept, every gradient can be
    differentiated again, and that of an unused input is None.
    """
    if not only_inputs:
        raise NotImplementedError("grad: only_inputs=False is not supported.")
    return gradients(outputs, inputs, grad_outputs, no_grad_vars and _listed(no_grad_vars))


def append_backward(
    loss: Tensor,
    parameter_list: Iterable[Any] | None = None,
    no_grad_set: Iterable[Any] | None = None,
    callbacks: None = None,
    checkpoints: Any = None,
    distop_context: None = None,
) -> Pairs:
    """Each parameter that `loss` depends on, with its gradient. `checkpoints` is a hint."""
    if callbacks is not None or distop_context is not None:
        raise NotImplementedError("append_backward: Oarlock has no callbacks or distop_context.")
    if type(loss) is not Variable:
        raise TypeError(f"The loss must be a variable of the program, but it is {loss!r}.")
    block = default_main_program().global_block()
    chosen = [block.var(x) if isinstance(x, str) else x for x in parameter_list or ()]
    parameters: list[Tensor] = chosen or [*block.all_parameters()]
    found = _add_gradients([loss], parameters, None, no_grad_set, True)
    return [(x, gradient) for x, gradient in zip(parameters, found) if gradient is not None]


def _backward(
    optimizer: Optimizer,
    loss: Tensor,
    startup_program: Program | None = None,
    parameters: Iterable[Any] | None = None,
    no_grad_set: Iterable[Any] | None = None,
    callbacks: None = None,
) -> Pairs:
    return append_backward(loss, parameters or optimizer._parameters(), no_grad_set, callbacks)


def add_update(
    optimizer: Optimizer, pairs: Pairs, update: Callable[[Pairs], None], startup: Program | None
) -> None:
    if job.position().size > 1:
        raise NotImplementedError("Oarlock does not train static programs on several ranks.")
    if not optimizer._is_grouped():
        known = {*map(id, optimizer._parameter_list)}
        optimizer._parameter_list += [x for x, _ in pairs if id(x) not in known]
    program, parameters = default_main_program(), [x for x, _ in pairs]
    program.append(Step("update", update, ([pairs], {}), writes=parameters, is_training=True))
    program.optimizers.append(optimizer)
    starts = (startup or default_startup_program()).starts
    starts.append(lambda: global_scope().claim_states(optimizer, is_starting=True))


def _apply_gradients(optimizer: Optimizer, params_grads: Pairs) -> list[Any]:
    add_update(optimizer, list(params_grads), optimizer.apply_gradients, None)
    return []


def _minimize(
    optimizer: Optimizer,
    loss: Tensor,
    startup_program: Program | None = None,
    parameters: Iterable[Any] | None = None,
    no_grad_set: Iterable[Any] | None = None,
) -> tuple[list[Any], Pairs]:
    pairs = _backward(optimizer, loss, None, parameters, no_grad_set)
    add_update(optimizer, pairs, optimizer.apply_gradients, startup_program)
    return [], pairs


def _refuse(optimizer: Optimizer) -> None:
    raise RuntimeError("In static mode, an optimizer is used through `minimize`.")


# What an optimizer's methods do in static mode.
METHODS: dict[str, Callable[..., Any]] = {
    "apply_gradients": _apply_gradients,
    "backward": _backward,
    "minimize": _minimize,
    "step": _refuse,
}
