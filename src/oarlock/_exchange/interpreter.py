"""Running a program, one operator after another."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.errors import add_note
from .._core.state import state
from .._core.tensor import Tensor, literal
from .._formats.source import BadFile
from .._ir.program import ABSENT, STRUCTURAL, Block, Malformed, Operation, Program, walk
from .._operators import Definition, keywords_of, operator_for


def refuse_unknown(names: Iterable[str]) -> None:
    if unknown := sorted(name[:60] for name in names):
        raise NotImplementedError(f"has operators that Oarlock lacks: {', '.join(unknown)[:4000]}")


def check(program: Program) -> None:
    """Refuse a program with unknown operators or attributes, or that is put together wrongly."""
    operations = list(walk(program.operations))
    names = {operation.name for operation in operations} - STRUCTURAL.keys()
    refuse_unknown(name for name in names if operator_for(name) is None)
    try:
        program.verify()
    except Malformed as error:
        raise BadFile(f"is damaged: {error}") from None
    for name, operands, _, attributes, _ in operations:
        if operator := operator_for(name):
            try:
                operator.schema.bind(*operands, **keywords_of(attributes))
            except TypeError as error:
                raise BadFile(f"has a {name} that Oarlock cannot run: {str(error)[:120]}") from None


class Step(NamedTuple):
    operation: Operation
    operator: Definition | None  # None for a region.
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
    # Paddle unpacks the lists that are internal to `einsum`, and may not prune that.
    wanted = {*results, *(value for each in walk(operations) for value in each.operands)}
    operations = [x for x in operations if x.name != "unpack" or not wanted.isdisjoint(x.results)]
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
            operator_for(operation.name),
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
        self.layers: Mapping[int, str] = {}  # By an operation's first result, for a profiler.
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
        operation, outer = step.operation, state.layer
        if self.layers and operation.results:
            state.layer = self.layers.get(operation.results[0], outer)
        try:
            operands = [self.operand(values, value) for value in operation.operands]
            if step.operator is None:
                results = self._control(step, operands, values, training)
            elif training and "is_test" in step.keywords:
                results = step.operator.entry(*operands, **step.keywords | {"is_test": False})
            else:
                results = step.operator.entry(*operands, **step.keywords)
        except (ValueError, IndexError, MemoryError, RuntimeError) as error:
            if step.operator is not None:
                add_note(error, f"In the operator {operation.name} of {self.source}.")
            raise
        except (ArithmeticError, AttributeError, KeyError, TypeError) as error:
            problem = f"{operation.name} cannot work on what it is given"
            raise ValueError(f"In {self.source}, {problem}: {error}") from error
        finally:
            state.layer = outer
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
