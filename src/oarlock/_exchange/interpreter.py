"""Running a program, one operator after another."""

from __future__ import annotations

import collections
import functools
import inspect
import keyword
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.errors import add_note
from .._core.state import state
from .._core.tensor import Tensor, literal
from .._formats.programs import ABSENT, Block, Operation, Program, walk
from .._formats.source import BadFile
from .operators import OPERATORS

_STRUCTURAL = {"data": 0, "fetch": 0, "yield": 0, "if": 2, "while": 1}  # With their blocks.
# Attributes that say where and how Paddle would compute a result, but not which.
_HINTS = {
    "fix_seed", "infer_flags", "mkldnn_data_type", "name_scope", "onednn_data_type", "op_callstack",
    "op_namescope", "op_role", "op_role_var", "origin_id", "persistable", "place", "seed",
    "stop_gradient", "struct_name", "use_cudnn", "use_mkldnn", "use_onednn", "with_quant_attr",
}  # fmt: skip
RANDOM = {
    "bernoulli", "binomial", "gaussian", "multinomial", "poisson", "randint", "randperm",
    "standard_gamma", "uniform",
}  # fmt: skip
_signature = functools.cache(inspect.signature)


def function_for(name: str) -> Callable[..., Any] | None:
    """An operator that works in place is run as the one that does not."""
    return OPERATORS.get(name) or OPERATORS.get(name.removesuffix("_"))


def keywords_of(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name + "_" * keyword.iskeyword(name): value
        for name, value in attributes.items()
        if name not in _HINTS
    }


def check(program: Program) -> None:
    """Refuse a program with unknown operators or attributes, or that is put together wrongly."""
    operations = list(walk(program.operations))
    names = {operation.name for operation in operations} - _STRUCTURAL.keys()
    if unknown := sorted(name[:60] for name in names if function_for(name) is None):
        raise NotImplementedError(f"has operators that Oarlock lacks: {', '.join(unknown)[:4000]}")
    for name, operands, results, attributes, blocks in operations:
        if len(blocks) != _STRUCTURAL.get(name, 0):
            raise BadFile(f"is damaged: {name} has {len(blocks)} blocks")
        if len({"fetch": operands, "data": results}.get(name, [None])) != 1:
            raise BadFile(f"is damaged: {name} must have one value")
        if function := function_for(name):
            try:
                _signature(function).bind(*operands, **keywords_of(attributes))
            except TypeError as error:
                raise BadFile(f"has a {name} that Oarlock cannot run: {str(error)[:120]}") from None
        for block in blocks:
            inner = [each.name for each in block.operations]
            if {"data", "fetch"} & {*inner} or "yield" in inner[:-1] or not operands:
                raise BadFile(f"is damaged: the blocks of {name} are malformed")
    if program.named("yield") or not program.named("fetch"):
        raise BadFile("is damaged: it has no outputs")


class Step(NamedTuple):
    operation: Operation
    function: Callable[..., Any] | None
    keywords: dict[str, Any]
    bodies: list[Body]
    dying: list[int]  # Values that nothing later reads.


class Body(NamedTuple):
    arguments: tuple[int, ...]
    steps: list[Step]
    results: tuple[int, ...]


def _prepared(block: Block, results: tuple[int, ...] = ()) -> Body:
    operations = [each for each in block.operations if each.name not in ("data", "fetch", "yield")]
    if block.operations and block.operations[-1].name == "yield":
        results = block.operations[-1].operands
    last_use = {value: i for i, each in enumerate(operations) for value in each.results}
    for position, operation in enumerate(operations):
        used = (value for inner in walk([operation]) for value in inner.operands)
        last_use.update((value, position) for value in used if value in last_use)
    dying = collections.defaultdict(list)
    for value in last_use.keys() - {ABSENT, *results}:
        dying[last_use[value]].append(value)
    steps = [
        Step(
            operation,
            function_for(operation.name),
            keywords_of(operation.attributes),
            list(map(_prepared, operation.blocks)),
            dying[position],
        )
        for position, operation in enumerate(operations)
    ]
    return Body(block.arguments, steps, results)


class Runner:
    """A program that `check` has accepted. `source` names it in errors."""

    def __init__(self, program: Program, source: str) -> None:
        self.program, self.source = program, source
        self._inputs = [each.results[0] for each in program.named("data")]
        outputs = tuple(each.operands[0] for each in program.named("fetch"))
        self._body = _prepared(Block((), program.operations), outputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self.program, self.source)

    def __call__(
        self, inputs: Sequence[Tensor], weights: Mapping[int, Any], training: bool = False
    ) -> list[Tensor]:
        """A weight is a tensor, or an array that never changes."""
        values = {**weights, **dict(zip(self._inputs, inputs, strict=True))}
        outputs = self.run(self._body, values, training)
        if not all(isinstance(output, Tensor) for output in outputs):
            raise ValueError(f"{self.source} is damaged: one of its outputs is not a tensor.")
        return outputs

    def run(self, body: Body, values: dict[int, Any], training: bool = False) -> list[Any]:
        for step in body.steps:
            self.apply(step, values, training)
            for value in step.dying:
                values.pop(value, None)
        return [self.operand(values, value) for value in body.results]

    def apply(self, step: Step, values: dict[int, Any], training: bool = False) -> None:
        operation = step.operation
        try:
            operands = [self.operand(values, value) for value in operation.operands]
            if step.function is None:
                results = self._control(step, operands, values, training)
            elif training and "is_test" in step.keywords:
                results = step.function(*operands, **step.keywords | {"is_test": False})
            else:
                results = step.function(*operands, **step.keywords)
        except (ValueError, IndexError, MemoryError, RuntimeError) as error:
            if step.function is not None:
                add_note(error, f"In the operator {operation.name} of {self.source}.")
            raise
        except (ArithmeticError, AttributeError, KeyError, TypeError) as error:
            problem = f"{operation.name} cannot work on what it is given"
            raise ValueError(f"In {self.source}, {problem}: {error}") from error
        values.update(zip(operation.results, results if type(results) is tuple else [results]))

    def _control(
        self, step: Step, operands: list[Any], values: dict[int, Any], training: bool
    ) -> tuple[Any, ...]:
        def run(body: Body, given: Sequence[Any] = ()) -> list[Any]:
            values.update(zip(body.arguments, given))
            return self.run(body, values, training)

        bodies = [functools.partial(run, body) for body in step.bodies]
        # While a model is exported, the hook writes a region. It cannot follow lists that change.
        write = getattr(state.hook, "region", None)
        if write and not any(each.name == "array_write_" for each in walk([step.operation])):
            return tuple(write(operands, *bodies))
        if step.operation.name == "if":
            return tuple(bodies[not operands[0]]())
        while operands[0]:
            operands = bodies[0](operands[1:])
        return tuple(operands[1:])

    @staticmethod
    def operand(values: dict[int, Any], value: int) -> Any:
        if value == ABSENT:
            return None
        if value not in values:
            raise ValueError("The program uses a result that is internal to one of its operators.")
        found = values[value]
        return literal(found) if type(found) is np.ndarray else found
