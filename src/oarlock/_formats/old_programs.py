"""The `.pdmodel` file of Paddle 2: calls of its operators on variables, which may be reassigned.

This is the structure alone. What the calls mean is for `_exchange.paddle2`.
"""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._core.dtypes import as_dtype
from .._core.shapes import Spec
from .messages import ATTRIBUTE_FIELDS, SCALAR_FIELDS, TYPE_FIELDS, encoded, parsed
from .numbering import VAR_CODES, VAR_TYPES
from .programs import MAX_DEPTH, MAX_OPERATIONS, TOO_DEEP, TOO_MANY, Tagged, check_size
from .source import BadFile

MAX_PARTS = 20 * MAX_OPERATIONS  # Blocks, variables, slots, attributes and the items in those.
MAX_RANK = 64
_JSON = re.compile(rb"\s*\{[^\x08]")  # After a length that looks like "{", a block has its index.
_NOTES = (b"op_callstack", b"op_role_var")
_VERSION = 2_006_002  # Of the Paddle whose operators are written.
_DOUBLE = next(kind for kind, name in SCALAR_FIELDS.items() if name == "double")
_KINDS = {name: kind for kind, name in ATTRIBUTE_FIELDS.items()}
_TYPES = {name: kind for kind, name in TYPE_FIELDS.items()} | {"feed": 9, "fetch": 10, "scopes": 11}


@dataclass(eq=False, slots=True)
class Variable:
    name: str
    depth: int  # Of the block that it lives in.
    spec: Spec | None = None  # As declared, with -1 for an open size. Of an array: its items'.
    is_array: bool = False  # A list of tensors.
    is_stored: bool = False  # Among the weights.
    is_tracked: bool = False  # For writing: a gradient can reach it.
    role: str = ""  # For writing: "feed", "fetch" or "scopes", if it is the executor's own.


@dataclass(eq=False)
class Call:
    """Empty slots are left out. An attribute that is given as tensors is among the inputs."""

    name: str
    inputs: dict[str, list[Variable]]
    outputs: dict[str, list[Variable]]
    attributes: dict[str, Any] = field(default_factory=dict)
    block: list[Call] | None = None


class OldProgram(NamedTuple):
    calls: list[Call]
    stored: list[Variable]  # Those that no call reads too.


def calls_in(calls: list[Call]) -> Iterator[Call]:
    """All of them, with those that they contain."""
    for call in calls:
        yield call
        yield from calls_in(call.block or [])


def is_old_program(data: bytes) -> bool:
    """It starts with a block, whose tag is a line feed."""
    return data.startswith(b"\n") and not _JSON.match(data)


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _scalar(data: bytes) -> Any:
    message = parsed("Scalar", data)
    value = getattr(message, kind := SCALAR_FIELDS[message.kind])
    return complex(value.real, value.imag) if kind == "complex" else value


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._parts = self._calls = 0
        self._unread = dict(enumerate(self._counted(parsed("Program", data).blocks)))
        self._visible = collections.ChainMap[bytes, Variable]()
        self.stored: dict[bytes, Variable] = {}

    def _counted(self, parts: Sequence[Any]) -> Sequence[Any]:
        self._parts += len(parts)
        if self._parts > MAX_PARTS:
            raise BadFile(f"has more variables and attributes than the limit of {MAX_PARTS:,}")
        return parts

    def block(self, index: int, depth: int) -> list[Call]:
        if depth > MAX_DEPTH:
            raise BadFile(TOO_DEEP)
        if index not in self._unread:
            raise ValueError(f"block {index} is missing, or is used twice")
        message = parsed("Block", self._unread.pop(index))
        self._calls += len(message.calls)
        if self._calls > MAX_OPERATIONS:
            raise BadFile(TOO_MANY)
        declared = (self._declared(each, depth) for each in self._counted(message.variables))
        self._visible = self._visible.new_child(dict(declared))
        calls = [self._call(each, depth) for each in message.calls]
        self._visible = self._visible.parents
        return calls

    def _declared(self, data: bytes, depth: int) -> tuple[bytes, Variable]:
        message = parsed("Variable", data)
        kind = TYPE_FIELDS.get(message.type.kind)
        variable = Variable(_text(message.name), depth, is_array=kind == "array")
        spec = getattr(message.type, kind or "tensor").spec
        if spec.HasField("dtype") and spec.dtype in VAR_TYPES and len(spec.shape) <= MAX_RANK:
            variable.spec = Spec(tuple(spec.shape), as_dtype(VAR_TYPES[spec.dtype]))
        if message.persists and kind == "tensor":  # It is one and the same in every block.
            variable.depth, variable.is_stored = 0, True
            variable = self.stored.setdefault(message.name, variable)
        return message.name, variable

    def _variables(self, names: Sequence[bytes]) -> list[Variable]:
        for name in self._counted(names):
            if name not in self._visible:
                self._visible.maps[-1][name] = Variable(_text(name), 0)
        return [self._visible[name] for name in names]

    def _slots(self, entries: Sequence[bytes]) -> dict[str, list[Variable]]:
        slots = (parsed("Slot", each) for each in self._counted(entries))
        return {_text(s.name): self._variables(s.variables) for s in slots if s.variables}

    def _call(self, data: bytes, depth: int) -> Call:
        message = parsed("Call", data)
        call = Call(_text(message.name), self._slots(message.inputs), self._slots(message.outputs))
        for entry in self._counted(message.attributes):
            attribute = parsed("Attribute", entry)
            if attribute.name in _NOTES:
                continue
            name, kind = _text(attribute.name), ATTRIBUTE_FIELDS[attribute.kind]
            value, is_list = getattr(attribute, kind), kind.endswith("s")
            items = value if is_list else [value]
            if kind == "block":
                call.block = self.block(value, depth + 1)
            elif kind.startswith("variable"):
                call.inputs |= {name: self._variables(items)} if items else {}
            else:
                convert = {"text": _text, "scalar": _scalar}.get(kind.rstrip("s"))
                items = list(map(convert, self._counted(items)) if convert else items)
                call.attributes[name] = items if is_list else items[0]
        return call


def read_old_program(data: bytes) -> OldProgram:
    check_size(data)
    try:
        reader = _Reader(data)
        return OldProgram(reader.block(0, 0), list(reader.stored.values()))
    except (KeyError, ValueError) as error:
        cause = f"an attribute is of the kind {error}" if isinstance(error, KeyError) else error
        raise BadFile(f"is cut short or damaged, or is not an exported program ({cause})") from None


def _declaration(variable: Variable) -> bytes:
    kind = variable.role or ("array" if variable.is_array else "tensor")
    described: dict[str, Any] = {"kind": _TYPES[kind]}
    if variable.spec is not None:
        shape, dtype = variable.spec
        described[kind] = {"spec": {"dtype": VAR_CODES[dtype._label], "shape": shape}}
    return encoded(
        "Variable",
        name=variable.name.encode(),
        type=described,
        persists=variable.is_stored or kind in ("feed", "fetch"),
        stops_gradient=not variable.is_tracked,
    )


def _attribute(name: str, value: Any) -> bytes:
    """A `Tagged` one names its field. Otherwise numbers have 32 bits."""
    if isinstance(value, Tagged):
        kind, value = value
    elif isinstance(value, Variable):
        kind, value = "variable", value.name
    else:
        sample, ending = ((value or [0])[0], "s") if isinstance(value, list) else (value, "")
        kind = {bool: "bool", int: "int", float: "float", str: "text"}[type(sample)] + ending
    if kind == "scalars":
        value = [encoded("Scalar", kind=_DOUBLE, double=each) for each in value]
    data = {kind: value.encode() if isinstance(value, str) else value}
    return encoded("Attribute", name=name.encode(), kind=_KINDS[kind], **data)


def _named(slots: dict[str, list[Variable]]) -> list[bytes]:
    return [
        encoded("Slot", name=name.encode(), variables=[each.name.encode() for each in variables])
        for name, variables in sorted(slots.items())
    ]


def write_old_program(calls: list[Call]) -> bytes:
    """A variable is declared in the block of its depth around its uses. An attribute may be one."""
    blocks: list[bytes] = []
    scopes: list[dict[Variable, None]] = []

    def block(calls: list[Call], parent: int) -> int:
        index = len(blocks)
        blocks.append(b"")
        scopes.append({})
        written = [call(each, index) for each in calls]
        declared = map(_declaration, scopes.pop())
        blocks[index] = encoded(
            "Block", index=index, parent=parent, variables=declared, calls=written
        )
        return index

    def call(call: Call, index: int) -> bytes:
        attributes = dict(call.attributes)
        settings = [each for each in attributes.values() if isinstance(each, Variable)]
        for variables in (*call.inputs.values(), *call.outputs.values(), settings):
            for variable in variables:
                scopes[variable.depth][variable] = None
        if call.block is not None:
            attributes["sub_block"] = Tagged("block", block(call.block, index))
        return encoded(
            "Call",
            name=call.name.encode(),
            inputs=_named(call.inputs),
            outputs=_named(call.outputs),
            attributes=[_attribute(*each) for each in sorted(attributes.items())],
        )

    block(calls, -1)
    return encoded("Program", blocks=blocks, version={"number": _VERSION})
