"""Branches, loops and layers with their own gradients, in a program that is being built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._compiler.trees import joined, leaves_of, mapped, split
from .._core.shapes import Spec
from .._core.state import recording, state
from .._core.tensor import Tensor
from .._ops.conversion import to_tensor
from ..autograd import PyLayer
from ._building import add_call
from ._program import Block, Step, Variable, default_main_program, new_variable, snapshot

Body = Callable[..., list[Tensor]]


def _if(yes: Body, no: Body, condition: Tensor) -> list[Tensor]:
    if write := getattr(state.hook, "region", None):  # It is being exported.
        return list(write([condition], yes, no))
    return yes() if condition else no()


def _while(body: Body, *values: Tensor) -> list[Tensor]:
    if write := getattr(state.hook, "region", None):
        return list(write(values, body))
    while values[0]:
        values = tuple(body(values[1:]))
    return list(values[1:])


class _Custom(PyLayer):
    @staticmethod
    def forward(ctx: Any, forward: Body, backward: Body, *inputs: Tensor) -> Any:
        results = forward()
        ctx.gradients = snapshot(backward)  # A later turn of a loop changes what it reads.
        return results

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        return ctx.gradients(grads)


def _without_gradients(forward: Body, *inputs: Tensor) -> list[Tensor]:
    with recording(False):
        return [x.detach() for x in forward()]


def _as_tensor(x: Any) -> Any:
    return add_call("to_tensor", to_tensor, [x]) if isinstance(x, (bool, int, float)) else x


def _tensors(value: Any) -> list[Tensor]:
    return [x for x in leaves_of(value) if isinstance(x, Tensor)]


def _holding(nest: Any, tensors: Sequence[Tensor]) -> Any:
    """`nest`, with `tensors` in place of its own."""
    return joined(split(nest, []), iter(tensors))


def _joined(name: str, first: Tensor, second: Tensor) -> Variable:
    if (first.dtype, first.ndim) != (second.dtype, second.ndim):
        raise TypeError(f"{name}: {first!r} and {second!r} differ in dtype or number of axes.")
    shape = tuple(a if a == b else -1 for a, b in zip(first._shape, second._shape))
    tracks = not (first.stop_gradient and second.stop_gradient)
    return new_variable(Spec(shape, first.dtype), name, tracks)


def _add(name: str, function: Any, operands: Any, results: Any, blocks: Sequence[Block]) -> None:
    writes = [x for block in blocks for step in block.ops for x in step.writes]
    default_main_program().append(Step(name, function, (operands, {}), results, writes, blocks))


def cond(condition: Tensor, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
    blocks, results = [], []
    for branch in (yes, no):
        with default_main_program().inner_block() as block:
            results.append(mapped(_as_tensor, branch()))
            block.outputs = _tensors(results[-1])
        blocks.append(block)
    if split(results[0], []) != split(results[1], []):
        raise ValueError("cond: the two branches must return the same structure.")
    made = [_joined("cond", *pair) for pair in zip(*(block.outputs for block in blocks))]
    _add("if", _if, [condition], made, blocks)
    return _holding(results[0], made)


def while_loop(test: Callable[..., Any], advance: Callable[..., Any], values: Any) -> list[Any]:
    values = mapped(_as_tensor, list(values))
    first, condition = _tensors(values), _as_tensor(test(*values))
    with default_main_program().inner_block() as block:
        block.inputs = [new_variable(x._spec, "while", x.dtype._kind == "float") for x in first]
        results = advance(*_holding(values, block.inputs))
        results = mapped(_as_tensor, results if isinstance(results, (list, tuple)) else [results])
        if len(later := _tensors(results)) != len(first):
            raise ValueError(
                f"while_loop: body gave {len(later)} values for {len(first)} variables."
            )
        block.outputs = [_as_tensor(test(*_holding(values, later))), *later]
    made = [_joined("while_loop", *pair) for pair in zip(first, later)]
    _add("while", _while, [condition, *first], made, [block])
    return list(_holding(values, made))


def pylayer(
    forward: Callable[..., Any], inputs: Sequence[Any], backward: Callable[..., Any] | None
) -> Any:
    operands = _tensors(inputs)
    with default_main_program().inner_block() as there:
        there.outputs = _tensors(results := forward(*inputs))
    tracks = backward is not None and any(not x.stop_gradient for x in operands)
    made = [new_variable(x._spec, "pylayer", tracks) for x in there.outputs]
    if backward is None:
        _add("pylayer", _without_gradients, operands, made, [there])
        return _holding(results, made)
    with default_main_program().inner_block() as back:
        back.inputs = [new_variable(x._spec, "pylayer", False) for x in made]
        back.outputs = _tensors(backward(*back.inputs))
    if len(back.outputs) != len(operands):
        raise ValueError(
            f"static_pylayer: backward_fn gave {len(back.outputs)} gradients for "
            f"{len(operands)} inputs."
        )
    _add("pylayer", _Custom.apply, operands, made, [there, back])
    return _holding(results, made)
