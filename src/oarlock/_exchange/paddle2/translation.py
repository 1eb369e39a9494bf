"""From calls on variables, which may be reassigned, to operations on values, which are not."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._core.dtypes import float32
from ..._core.shapes import Spec
from ..._formats.old_programs import Call, OldProgram, Variable, calls_in
from ..._formats.programs import MAX_OPERATIONS, TOO_MANY
from ..._formats.source import BadFile
from ..._ir.program import ABSENT, Block, Operation, Program, Weight
from ..._operators import operator_for
from ..interpreter import refuse_unknown
from .matching import (
    attributes_of,
    bare,
    check_attributes,
    held,
    operator_of,
    operators_by_old_name,
    tensor_slot,
)
from .rewrites import rewritten
from .table import GAVE_ONE_AXIS, ROWS, Setting

_BRANCHES = ("conditional_block", "conditional_block_infer")
_MAX_VALUES = 5 * MAX_OPERATIONS  # Each region around an assignment adds some.
_STRUCTURAL = {"feed", "fetch", "select_input", "while", *_BRANCHES}


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise BadFile(f"has a {name[:60]} that Oarlock cannot run: {reason[:120]}") from None


def _restated(calls: list[Call], counter: Iterator[int]) -> list[Call]:
    found = []
    for call in calls:
        call.block = call.block and _restated(call.block, counter)
        with _blaming(call.name):
            for each in rewritten(call):
                if next(counter) == MAX_OPERATIONS:
                    raise BadFile(TOO_MANY)
                found.append(each)
    return found


def _is_known(call: Call) -> bool:
    return call.name in _STRUCTURAL or call.name in operators_by_old_name()


def _results(call: Call) -> list[Variable]:
    """The variables that a call of an operator assigns."""
    if not _is_known(call):
        return [*itertools.chain(*call.outputs.values())]
    with _blaming(call.name):
        slots = ["Out"] if call.name in _STRUCTURAL else ROWS[operator_of(call)].results
    return [variable for slot in slots for variable in call.outputs.get(bare(slot), [])]


def _assigned(calls: list[Call], depth: int) -> list[Variable]:
    """Those that the block of a call at `depth` may assign, and that outlive it."""
    found = (x for call in calls_in(calls) if call.block is None for x in _results(call))
    return [variable for variable in dict.fromkeys(found) if variable.depth <= depth]


class _Translator:
    def __init__(self, outputs: set[Variable]) -> None:
        """`outputs` are the variables that any call writes, if only as an internal."""
        self.program = Program()
        self.weights: dict[Variable, int] = {}
        self.values = collections.ChainMap[Variable, int]()
        self._operations, self._outputs = self.program.operations, outputs
        self._numbers = itertools.count(ABSENT + 1)
        self._constants: dict[str, int] = {}

    @property
    def _depth(self) -> int:
        return len(self.values.maps) - 1

    def _fresh(self, count: int) -> tuple[int, ...]:
        values = tuple(itertools.islice(self._numbers, count))
        if values and values[-1] > _MAX_VALUES:
            raise BadFile(TOO_MANY)
        return values

    def _emit(self, name: str, /, *operands: int, **attributes: Any) -> int:
        self._operations.append(Operation(name, operands, results := self._fresh(1), attributes))
        return results[0]

    def _constant(self, value: Any) -> int:
        """It is made once, outside every block, where a predictor computes it in advance."""
        if (key := repr(value)) not in self._constants:
            if isinstance(value, list):
                name, attributes = "full_int_array", {"value": value, "dtype": "int64"}
            else:
                name, attributes = "full", {"shape": [1], "value": value, "dtype": _dtype_of(value)}
            self.program.operations.append(Operation(name, (), made := self._fresh(1), attributes))
            self._constants[key] = made[0]
        return self._constants[key]

    def _read(self, variable: Variable) -> int:
        if variable in self.values:
            return self.values[variable]
        spec = variable.spec
        if variable.is_array:  # Nothing makes one. It starts empty.
            return self._emit("create_array", dtype=(spec.dtype if spec else float32)._label)
        if not variable.is_stored or spec is None:
            raise ValueError(f"nothing gives {variable.name!r} a value")
        if variable not in self.weights:
            self.weights[variable] = value = next(self._numbers)
            is_trainable = variable not in self._outputs  # Unlike running statistics.
            self.program.weights[value] = Weight(variable.name, spec, is_trainable)
        return self.weights[variable]

    def _passed(self, variable: Variable) -> int:
        """Its value where paths meet. One that only another path assigns gets a stand-in."""
        if variable in self.values or variable.is_array or variable.is_stored:
            return self._read(variable)
        shape, dtype = variable.spec or Spec((), float32)
        return self._emit("full", shape=list(map(abs, shape)), value=0, dtype=dtype._label)

    def _operand(self, call: Call, operand: str | Setting) -> int:
        if isinstance(operand, Setting):
            if (slot := tensor_slot(call, operand)) is None:
                return self._constant(call.attributes.get(operand.attribute, operand.default))
            operand = slot
        values = list(map(self._read, held(call, operand)))
        if len(values) > 1 or (values and "*" in operand):
            return self._emit("combine", *values)
        return values[0] if values else ABSENT

    def _operator(self, call: Call) -> None:
        row = ROWS[name := operator_of(call)]
        operands = tuple(self._operand(call, each) for each in row.operands)
        results = self._fresh(len(row.results))
        self._operations.append(Operation(name, operands, results, attributes_of(call, row)))
        for slot, value in zip(row.results, results):
            variables = call.outputs.get(bare(slot), [])
            values: Sequence[int] = [value]
            if variables and "*" in slot:
                values = self._fresh(len(variables))
                self._operations.append(Operation("unpack", (value,), values, {}))
            elif variables and name in GAVE_ONE_AXIS and _has_one_element(variables[0]):
                values = [self._emit("reshape", value, self._constant([-1]))]
            self.values.update(zip(variables, values))

    @contextlib.contextmanager
    def _inside(self, arguments: Sequence[Variable] = ()) -> Iterator[Block]:
        block, outer = Block(self._fresh(len(arguments)), []), self._operations
        self.values = self.values.new_child(dict(zip(arguments, block.arguments)))
        self._operations = block.operations
        yield block
        self.values, self._operations = self.values.parents, outer

    def _yield(self, *values: int) -> None:
        self._operations.append(Operation("yield", values, (), {}))

    def _region(
        self, name: str, operands: Sequence[int], variables: list[Variable], *blocks: Block
    ) -> None:
        results = self._fresh(len(variables))
        self._operations.append(Operation(name, tuple(operands), results, {}, blocks))
        self.values.update(zip(variables, results))

    def _branch(self, call: Call, calls: list[Call]) -> None:
        if not call.attributes.get("is_scalar_condition"):
            raise ValueError("its condition is not a truth value")
        (condition,), variables = call.inputs["Cond"], _assigned(calls, self._depth)
        with self._inside() as taken:
            self.translate(calls)
            self._yield(*map(self._passed, variables))
        with self._inside() as skipped:
            self._yield(*map(self._passed, variables))
        self._region("if", [self._read(condition)], variables, taken, skipped)

    def _loop(self, call: Call, calls: list[Call]) -> None:
        (condition,), variables = call.inputs["Condition"], _assigned(calls, self._depth)
        operands = [self._read(condition), *map(self._passed, variables)]
        with self._inside(variables) as body:
            self.translate(calls)
            self._yield(*map(self._read, [condition, *variables]))
        self._region("while", operands, variables, body)

    def _select(self, call: Call) -> None:
        (mask,), (out,), (first, second) = (
            call.inputs["Mask"],
            call.outputs["Out"],
            call.inputs["X"],
        )
        condition, blocks = self._emit("cast", self._read(mask), dtype="bool"), []
        for variable in (second, first):
            with self._inside() as block:
                value = self._passed(variable)
                self._yield(self._emit("assign_array", value) if variable.is_array else value)
            blocks.append(block)
        self._region("if", [condition], [out], *blocks)

    def _feed(self, call: Call) -> None:
        (variable,) = call.outputs["Out"]
        if variable.spec is None or variable.is_array:
            raise ValueError(f"{variable.name!r} is not declared as a tensor")
        shape, dtype = list(variable.spec.shape), variable.spec.dtype._label
        self.values[variable] = self._emit("data", name=variable.name, shape=shape, dtype=dtype)

    def _fetch(self, call: Call) -> None:
        (variable,) = call.inputs["X"]
        operands = (self._read(variable),)
        self._operations.append(Operation("fetch", operands, (), {"name": variable.name}))

    def _unknown(self, call: Call) -> None:
        """An operator that exists only in today's form must not pass for that."""
        name = f"{call.name}(old)" if operator_for(call.name) else call.name
        operands = tuple(map(self._passed, itertools.chain(*call.inputs.values())))
        results = self._fresh(len(variables := _results(call)))
        self._operations.append(Operation(name, operands, results, call.attributes))
        self.values.update(zip(variables, results))

    def translate(self, calls: list[Call]) -> None:
        plain = {"feed": self._feed, "fetch": self._fetch, "select_input": self._select}
        nesting = {"while": self._loop} | dict.fromkeys(_BRANCHES, self._branch)
        for call in calls:
            if not _is_known(call):
                self._unknown(call)
                continue
            with _blaming(call.name):
                if (call.block is not None) != (call.name in nesting):
                    raise ValueError("it has the wrong number of blocks")
                if call.name in _STRUCTURAL:
                    check_attributes(call, ("col", "is_scalar_condition"), {})
                if call.block is None:
                    plain.get(call.name, self._operator)(call)
                else:
                    nesting[call.name](call, call.block)


def _dtype_of(value: Any) -> str:
    if not isinstance(value, float):
        return {bool: "bool", int: "int64", complex: "complex128"}[type(value)]
    with np.errstate(over="ignore"):
        return "float32" if float(np.float32(value)) == value else "float64"


def _has_one_element(variable: Variable) -> bool:
    return variable.spec is not None and variable.spec.shape == (1,)


def _in_order(calls: list[Call], name: str) -> list[Call]:
    with _blaming(name):
        return sorted((x for x in calls if x.name == name), key=lambda x: x.attributes["col"])


def translated(old: OldProgram, to_describe: bool = False) -> Program:
    """`old` is used up. A program `to_describe` keeps the calls that cannot run."""
    calls = _restated(old.calls, itertools.count())
    if not to_describe:
        refuse_unknown({call.name for call in calls_in(calls) if not _is_known(call)})
    outputs = {x for call in calls_in(calls) for each in call.outputs.values() for x in each}
    translator = _Translator(outputs)
    others = [call for call in calls if call.name not in ("feed", "fetch")]
    translator.translate([*_in_order(calls, "feed"), *others, *_in_order(calls, "fetch")])
    for variable in translator.weights:
        if variable in translator.values and not to_describe:
            raise NotImplementedError(
                f"changes its weight {variable.name[:80]!r} from run to run, which Oarlock's "
                "models cannot do"
            )
    return translator.program
