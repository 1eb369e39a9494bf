"""Branches and loops in a program that is being built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._compiler.trees import leaves_of, mapped, split
from .._core.shapes import Spec
from .._core.state import state
from .._core.tensor import Tensor
from .._ops.conversion import to_tensor
from ._building import add_call
from ._program import Block, Step, Variable, default_main_program, new_variable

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


def _as_tensor(x: Any) -> Any:
    return add_call("to_tensor", to_tensor, [x]) if isinstance(x, (bool, int, float)) else x


def _tensors(value: Any) -> list[Tensor]:
    return [x for x in leaves_of(value) if isinstance(x, Tensor)]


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
    supply = iter(made)
    return mapped(lambda x: next(supply) if isinstance(x, Tensor) else x, results[0])


def while_loop(test: Callable[..., Any], advance: Callable[..., Any], values: Any) -> list[Any]:
    values = mapped(_as_tensor, list(values))
    first, condition = _tensors(values), _as_tensor(test(*values))

    def holding(tensors: Sequence[Tensor]) -> list[Any]:
        supply = iter(tensors)
        return list(mapped(lambda x: next(supply) if isinstance(x, Tensor) else x, values))

    with default_main_program().inner_block() as block:
        block.inputs = [new_variable(x._spec, "while", x.dtype._kind == "float") for x in first]
        results = advance(*holding(block.inputs))
        results = mapped(_as_tensor, results if isinstance(results, (list, tuple)) else [results])
        if len(later := _tensors(results)) != len(first):
            raise ValueError(
                f"while_loop: body gave {len(later)} values for {len(first)} variables."
            )
        block.outputs = [_as_tensor(test(*holding(later))), *later]
    made = [_joined("while_loop", *pair) for pair in zip(first, later)]
    _add("while", _while, [condition, *first], made, [block])
    return holding(made)
