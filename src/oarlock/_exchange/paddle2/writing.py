"""From operations on values to calls on variables: the table's rows, read the other way."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from ..._core.dtypes import bool_, int32, int64
from ..._core.shapes import Spec
from ..._formats.numbering import VAR_CODES
from ..._formats.old_programs import Call, Variable, calls_in
from ..._formats.programs import Growing, Tagged
from ..._ir.program import ABSENT, Block, Operation, Program, walk
from ..._operators import OPERATORS
from .matching import bare
from .respellings import fits_float32, respelled
from .table import FIELDS, REQUIRED, ROWS, SIGNATURES, Row, Setting

_CONSTANTS = ("full", "full_int_array")
_SEEDING = ("fix_seed", "seed")  # Hints that Paddle 3 insists on.


def _refuse(problem: str) -> NoReturn:
    raise NotImplementedError(
        f"This model cannot be saved as a .pdmodel, because {problem}. Without "
        "FLAGS_enable_pir_api=0 it is saved as a .json."
    )


def _is_exact(constant: Operation) -> bool:
    """Whether an attribute of 32 bits can stand for it."""
    value, dtype = constant.attributes["value"], constant.attributes["dtype"]
    if "int" in dtype:
        return all(-(2**31) <= each < 2**31 for each in np.ravel(value))
    return dtype != "float64" or fits_float32(value)


def _number(constant: Operation) -> Any:
    value = constant.attributes["value"]
    return (
        int(value) if constant.name == "full" and "int" in constant.attributes["dtype"] else value
    )


def _outer(calls: list[Call], depth: int) -> tuple[list[Variable], list[Variable]]:
    """The variables up to `depth` that a block uses, and those that it assigns."""
    used, assigned = dict[Variable, None](), dict[Variable, None]()
    for call in calls_in(calls):
        settings = (each for each in call.attributes.values() if isinstance(each, Variable))
        used.update(dict.fromkeys(itertools.chain(*call.inputs.values(), settings)))
        assigned.update(dict.fromkeys(itertools.chain(*call.outputs.values())))
    return (
        [each for each in used if each.depth <= depth],
        [each for each in assigned if each.depth <= depth and not each.is_stored],
    )


class Writer:
    def __init__(self, program: Program, types: Mapping[int, Any], tracked: set[int]) -> None:
        self._types, self._tracked = types, tracked
        self._blocks: list[list[Call]] = [[]]  # Those that are open.
        self._values: dict[int, list[Variable]] = {}  # A fixed list has one for each item.
        self._constants: dict[int, tuple[Operation, int]] = {}  # With their depths.
        self._feed, self._fetch = (Variable(role, 0, role=role) for role in ("feed", "fetch"))
        self._columns = itertools.count()
        ends = [*program.named("data"), *program.named("fetch")]
        names = [each.attributes["name"] for each in ends]
        names += [each.name for each in program.weights.values()]
        taken = collections.Counter(["feed", "fetch", *names])
        for name in (name for name in taken if taken[name] > 1):
            _refuse(f"the name {name!r} would stand for two things")
        self._names = (name for n in itertools.count() if (name := f"tmp_{n}") not in taken)
        for value, (name, spec, learns) in program.weights.items():
            self._values[value] = [Variable(name, 0, spec, is_stored=True, is_tracked=learns)]

    @property
    def _depth(self) -> int:
        return len(self._blocks) - 1

    # Variables.

    def variable(self, kind: Spec | Growing, is_tracked: bool = False) -> Variable:
        spec = kind.item if isinstance(kind, Growing) else kind
        is_array = isinstance(kind, Growing)
        return Variable(next(self._names), self._depth, spec, is_array, is_tracked=is_tracked)

    def _define(self, value: int) -> list[Variable]:
        kinds = kind if isinstance(kind := self._types[value], list) else [kind]
        self._values[value] = [self.variable(each, value in self._tracked) for each in kinds]
        return self._values[value]

    def _read(self, value: int) -> list[Variable]:
        """A constant becomes a call only once it is needed as a tensor."""
        if value != ABSENT and value not in self._values:
            (constant, depth), blocks = self._constants[value], self._blocks
            self._blocks = blocks[: depth + 1]
            if constant.name == "full_int_array":
                numbers = constant.attributes["value"]
                settings = {"shape": [len(numbers)], "dtype": constant.attributes["dtype"]}
                settings |= {"values": numbers} if numbers else {}
                name = "assign_value" if numbers else "full"
                constant = constant._replace(name=name, attributes=settings)
            self._operator(constant)
            self._blocks = blocks
        return self._values.get(value, [])

    # Calls.

    def append(self, call: Call) -> None:
        for name, field in FIELDS.get(call.name, {}).items():
            if isinstance(value := call.attributes.get(name), (int, list)):
                call.attributes[name] = Tagged(field, value)
        self._blocks[-1].append(call)

    def emit(self, name: str, spec: Spec, inputs: Any, /, **attributes: Any) -> list[Variable]:
        out = [self.variable(spec)]
        self.append(Call(name, inputs, {"Out": out}, attributes))
        return out

    def cast(self, x: list[Variable], dtype: Any) -> list[Variable]:
        shape, own = x[0].spec or Spec((), dtype)
        codes = {"in_dtype": VAR_CODES[own._label], "out_dtype": VAR_CODES[dtype._label]}
        return x if own is dtype else self.emit("cast", Spec(shape, dtype), {"X": x}, **codes)

    def assign(self, target: Variable, source: Variable) -> None:
        self.append(Call("assign", {"X": [source]}, {"Out": [target]}))

    def _setting(self, call: Call, setting: Setting, value: int) -> None:
        slots = sorted(setting.slots.split(), key=lambda slot: "*" in slot)
        constant, _ = self._constants.get(value, (None, 0))
        if constant and _is_exact(constant):
            call.attributes[setting.attribute] = _number(constant)
        elif not slots:
            (call.attributes[setting.attribute],) = self._read(value)
        elif "*" not in slots[0]:
            call.inputs[slots[0]] = self._read(value)
        else:
            (count,), dtype = self._types[value]
            whole, spec = {"Input": self._read(value)}, Spec((1,), dtype)
            call.attributes[setting.attribute] = [-1] * count
            call.inputs[bare(slots[0])] = [
                self.emit("slice", spec, whole, axes=[0], starts=[i], ends=[i + 1])[0]
                for i in range(count)
            ]

    def _internals(self, call: Call, row: Row) -> None:
        """Paddle wants a variable for each result that only its gradient would use."""
        like = next(iter(call.inputs.values()), [])
        for slot in SIGNATURES.get(call.name, "").partition(">")[2].split():
            if slot not in map(bare, row.results) and (spec := like[0].spec):
                shape = (0, *spec.shape) if slot == "XShape" else ()
                fresh = [self.variable(Spec(shape, spec.dtype)) for _ in like]
                call.outputs[slot] = call.inputs.get(slot.removesuffix("Out"), fresh)

    def _operator(self, operation: Operation) -> None:
        name, operands, results, attributes, _ = operation
        row = ROWS[name]
        call = Call((OPERATORS[name].old or [name])[0], {}, {}, dict(row.only))
        call.attributes |= {key: attributes[key] for key in _SEEDING if key in attributes}
        for key, (old, default, is_dtype) in row.attributes.items():
            value = attributes.get(key, default)
            if value is not None and value is not REQUIRED:
                call.attributes[old] = VAR_CODES.get(value, -1) if is_dtype else value
        for operand, value in zip(row.operands, operands, strict=True):
            if isinstance(operand, Setting):
                self._setting(call, operand, value)
            elif operand != "-" and (variables := self._read(value)):
                (call.outputs if operand in row.results else call.inputs)[bare(operand)] = variables
        for slot, value in zip(row.results, results):
            if slot in row.operands and slot != "-":  # An array that it changes.
                self._values[value] = call.outputs[bare(slot)]
            elif slot != "-":
                call.outputs[bare(slot)] = self._define(value)
        self._internals(call, row)
        if problem := respelled(call, self):
            _refuse(f"Paddle 2's {call.name} {problem}")
        self.append(call)

    # What has no row.

    def data(self, operation: Operation) -> None:
        (variable,) = self._define(operation.results[0])
        variable.name, place = operation.attributes["name"], {"col": next(self._columns)}
        self.append(Call("feed", {"X": [self._feed]}, {"Out": [variable]}, place))

    def fetch(self, operation: Operation) -> None:
        (variable,), column = self._read(operation.operands[0]), operation.attributes["col"]
        variable.name = operation.attributes["name"]
        self.append(Call("fetch", {"X": [variable]}, {"Out": [self._fetch]}, {"col": column}))

    def constant(self, operation: Operation) -> None:
        self._constants[operation.results[0]] = operation, self._depth

    def combine(self, operation: Operation) -> None:
        self._values[operation.results[0]] = [x for v in operation.operands for x in self._read(v)]

    def unpack(self, operation: Operation) -> None:
        items = self._read(operation.operands[0])
        self._values.update((value, [item]) for value, item in zip(operation.results, items))

    def create_array(self, operation: Operation) -> None:
        """Paddle may keep a variable from one run of its block to the next, so it is emptied."""
        (array,) = self._define(value := operation.results[0])
        empty = self.variable(self._types[value])
        empty.depth = 0
        self.assign(array, empty)

    def shape64(self, operation: Operation) -> None:
        (x,), (value,) = operation.operands, operation.results
        sizes = self.emit("shape", Spec(self._types[value].shape, int32), {"Input": self._read(x)})
        self._values[value] = self.cast(sizes, int64)

    @contextlib.contextmanager
    def _inside(self, block: Block) -> Iterator[tuple[list[Call], list[Variable]]]:
        """The calls of `block`, which may be added to, and what it yields."""
        *operations, last = block.operations
        self._blocks.append([])
        self.write(operations)
        yielded = [x for value in last.operands for x in self._read(value)]
        yield self._blocks[-1], yielded
        self._blocks.pop()

    def _scopes(self) -> list[Variable]:
        return [Variable(next(self._names), self._depth, role="scopes")]

    def branch(self, operation: Operation) -> None:
        """As Paddle does it: a block for each arm, and then a choice between their results."""
        condition = self._read(operation.operands[0])
        kinds = [self._types[value] for value in operation.results]
        opposite = self.emit("logical_not", Spec((), bool_), {"X": condition})
        pairs = [[self.variable(kind, True), self.variable(kind, True)] for kind in kinds]
        for side, test, block in zip((1, 0), (condition, opposite), operation.blocks):
            with self._inside(block) as (calls, yielded):
                for pair, source in zip(pairs, yielded):
                    pair[side].spec = source.spec
                    self.assign(pair[side], source)
            used, assigned = _outer(calls, self._depth)
            inputs, outputs = {"Cond": test, "Input": used}, {"Out": assigned}
            outputs["Scope"], settings = self._scopes(), {"is_scalar_condition": True}
            self.append(Call("conditional_block", inputs, outputs, settings, calls))
        mask = self.cast(condition, int32) if pairs else []
        for pair, value in zip(pairs, operation.results):
            self.append(
                Call("select_input", {"X": pair, "Mask": mask}, {"Out": self._define(value)})
            )

    def loop(self, operation: Operation) -> None:
        (body,), test = operation.blocks, self.variable(Spec((), bool_))
        variables = [test, *(x for value in operation.results for x in self._define(value))]
        self._values.update((value, [x]) for value, x in zip(body.arguments, variables[1:]))
        for variable, value in zip(variables, operation.operands):
            self.assign(variable, *self._read(value))
        with self._inside(body) as (calls, yielded):
            changes = {x: source for x, source in zip(variables, yielded) if source is not x}
            for x, source in changes.items():
                if source in changes and source.spec:  # It may be overwritten before its turn.
                    (changes[x],) = self.emit("assign", source.spec, {"X": [source]})
            for x, source in changes.items():
                self.assign(x, source)
        used, assigned = _outer(calls, self._depth)
        inputs = {"Condition": [test], "X": [*dict.fromkeys([*used, *assigned])]}
        outputs = {"Out": assigned, "StepScopes": self._scopes()}
        self.append(Call("while", inputs, outputs, {"is_test": True}, calls))

    def write(self, operations: Sequence[Operation]) -> list[Call]:
        for operation in operations:
            _WITHOUT_ROW.get(operation.name, Writer._operator)(self, operation)
        return self._blocks[-1]


_WITHOUT_ROW = {
    **dict.fromkeys(_CONSTANTS, Writer.constant),
    "combine": Writer.combine, "create_array": Writer.create_array, "data": Writer.data,
    "fetch": Writer.fetch, "if": Writer.branch, "shape64": Writer.shape64,
    "unpack": Writer.unpack, "while": Writer.loop,
}  # fmt: skip


def as_calls(program: Program, types: Mapping[int, Any], tracked: set[int]) -> list[Call]:
    """`program` is the exporter's, with plain attributes. The rest is as for `write_program`."""
    names = {each.name for each in walk(program.operations)}
    if lacking := sorted(names - {*ROWS, *_WITHOUT_ROW, "yield"}):
        _refuse(f"Paddle 2 lacks its operators {', '.join(lacking)}")
    calls = Writer(program, types, tracked).write(program.operations)
    feeds, fetches = ([x for x in calls if x.name == name] for name in ("feed", "fetch"))
    others = [call for call in calls if call.name not in ("feed", "fetch")]
    return [*feeds[::-1], *others, *fetches]  # Paddle's `jit.load` expects the last input first.
