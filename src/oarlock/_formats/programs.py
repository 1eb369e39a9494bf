"""The `.json` file of an exported model: a program of Paddle's operators, in SSA form.

Reading believes nothing but the structure, which the program's verifier then checks. Declared types
are dropped, except those of parameters and inputs.
"""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._core import dtypes
from .._core.shapes import Spec
from .._ir.program import Block, Operation, Program, Weight
from .source import BadFile

MAX_BYTES, MAX_OPERATIONS, MAX_DEPTH = 1 << 27, 200_000, 32
TOO_DEEP = f"nests branches and loops deeper than the limit of {MAX_DEPTH}"
TOO_MANY = f"has more operations than the limit of {MAX_OPERATIONS:,}"
_VERSION = 4
_UNSAVED = "__non_persistable"  # Ends the name of a parameter that has no data, and no use.

_DTYPES = {
    f"0.t_{tag}": dtypes.as_dtype(name)
    for tag, name in {
        "bool": "bool", "i8": "int8", "ui8": "uint8", "i16": "int16", "i32": "int32",
        "i64": "int64", "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64",
        "c64": "complex64", "c128": "complex128",
    }.items()
}  # fmt: skip
_TAGS = {dtype: tag for tag, dtype in _DTYPES.items()}
_DIALECTS = {"combine": "0", "unpack": "0", "pick": "0", "yield": "2"}
_RENAMED = {"0.split": "unpack", "0.slice": "pick"}  # Operators have these names too.
_SPECIAL = {"NaN": math.nan, "INF": math.inf, "-INF": -math.inf}


class Tagged(NamedTuple):
    """An attribute to write, whose kind does not follow from its Python type."""

    kind: str
    data: Any


class Growing(NamedTuple):
    """The type of a list of tensors whose length varies."""

    item: Spec


def _typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise BadFile(f"is damaged: it has {str(value)[:40]!r} in place of a {kind.__name__}")
    return value


def _attribute(tagged: dict[str, Any], depth: int = 0) -> Any:
    if tagged["#"] == "0.a_array" and depth < 2:
        return [_attribute(item, depth + 1) for item in tagged["D"]]
    return _SPECIAL[tagged["VD"]] if "VD" in tagged else tagged.get("D")


def _spec(value: dict[str, Any]) -> Spec:
    tag, shape, *_ = value["TT"]["D"]
    return Spec(tuple(_typed(size, int) for size in shape), _DTYPES[tag["#"]])


class _Reader:
    def __init__(self) -> None:
        self.program = Program()
        self._count = 0

    def block(self, region: dict[str, Any], depth: int) -> Block:
        if depth > MAX_DEPTH:
            raise BadFile(TOO_DEEP)
        (block,), operations = region["blocks"] or [{"args": [], "ops": []}], []
        for entry in block["ops"]:
            self._count += 1
            if self._count > MAX_OPERATIONS:
                raise BadFile(TOO_MANY)
            if entry["#"] != "p":
                operations.append(self._operation(entry, depth))
            elif entry["A"][3].endswith(_UNSAVED):
                zero = {"shape": [], "value": 0, "dtype": "uint8"}
                operations.append(Operation("full", (), _values([entry["O"]]), zero))
            else:
                self._weight(entry)
        return Block(_values(block["args"], "#"), operations)

    def _weight(self, entry: dict[str, Any]) -> None:
        spec, name = _spec(entry["O"]), _typed(entry["A"][3], str)
        _, stops_gradient, is_trainable = entry.get("OA") or (1, 0, 1)
        if (value := _typed(entry["O"]["%"], int)) in self.program.weights:
            raise BadFile(f"is damaged: it defines the value {value} twice")
        self.program.weights[value] = Weight(name, spec, bool(is_trainable and not stops_gradient))

    def _operation(self, entry: dict[str, Any], depth: int) -> Operation:
        title = _typed(entry["#"], str)
        dialect, _, name = _RENAMED.get(title, title).rpartition(".")
        name = name if dialect in ("", _DIALECTS.get(name, "1")) else title
        attributes = {_typed(each["N"], str): _attribute(each["AT"]) for each in entry["A"]}
        if name == "feed":  # An input of a program that began as a `.pdmodel`.
            shape, dtype = _spec(entry["O"][0])
            name, attributes = "data", attributes | {"shape": list(shape), "dtype": dtype._label}
        blocks = tuple(self.block(each, depth + 1) for each in entry.get("regions", ()))
        return Operation(name, _values(entry["I"]), _values(entry["O"]), attributes, blocks)


def _values(entries: list[dict[str, Any]], key: str = "%") -> tuple[int, ...]:
    return tuple(_typed(each[key], int) for each in entries)


def check_size(data: bytes) -> None:
    if len(data) > MAX_BYTES:
        raise BadFile(f"is larger than the limit of {MAX_BYTES >> 20} MiB for a program")


def read_program(text: bytes) -> Program:
    check_size(text)
    try:
        document = json.loads(text)
    except RecursionError:
        raise BadFile("is nested too deeply to be a program") from None
    except ValueError as error:
        raise BadFile(f"is cut short, or is not JSON ({str(error)[:80]})") from None
    reader = _Reader()
    try:
        if document["base_code"]["magic"] != "pir":
            raise KeyError("pir")
        if _typed(document["base_code"]["version"], int) > _VERSION:
            raise BadFile(f"is of a later version than {_VERSION}, which Paddle 3.3 writes")
        (region,) = document["program"]["regions"]
        reader.program.operations = reader.block(region, 0).operations
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"{type(error).__name__}: {str(error)[:80]}"
        raise BadFile(f"is damaged, or is not an exported program ({cause})") from None
    return reader.program


def _tagged(value: Any) -> dict[str, Any]:
    if isinstance(value, Tagged):
        special = isinstance(value.data, float) and not math.isfinite(value.data)
        if special:
            return {"#": value.kind, "VD": str(value.data).upper().replace("NAN", "NaN")}
        return {"#": value.kind, "D": value.data}
    if isinstance(value, (list, tuple)):
        return {"#": "0.a_array", "D": list(map(_tagged, value))}
    kinds = {bool: "0.a_bool", int: "0.a_i32", float: "0.a_f32", str: "0.a_str"}
    return _tagged(Tagged(kinds[type(value)], value))


def _attributes(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"AT": _tagged(value), "N": name} for name, value in values.items()]


def _type(kind: Spec | Growing | list[Spec]) -> dict[str, Any]:
    if isinstance(kind, list):
        return {"#": "0.t_vec", "D": list(map(_type, kind))}
    shape, dtype = kind.item if isinstance(kind, Growing) else kind
    described = [{"#": _TAGS[dtype]}, list(shape), "NCHW"]
    if isinstance(kind, Growing):
        return {"#": "1.t_dense_tensor_array", "D": described}
    return {"#": "0.t_dtensor", "D": [*described, [], 0]}


def write_program(program: Program, types: Mapping[int, Any], tracked: set[int]) -> bytes:
    """`types` has a type for each value, with -1 for an open size. Gradients reach `tracked`."""
    counter, titles = itertools.count(), {name: title for title, name in _RENAMED.items()}

    def region(block: Block, first: list[Any]) -> dict[str, Any]:
        number = next(counter)
        arguments = [{"#": value, "TT": _type(types[value])} for value in block.arguments]
        entries = [*first, *map(entry, block.operations)]
        body = {"#": f"block_{number}", "args": arguments, "ops": entries}
        return {"#": f"region_{number}", "blocks": [body]}

    def entry(operation: Operation) -> dict[str, Any]:
        name, operands, results, attributes, blocks = operation
        flags = {"persistable": [True]} if name == "fetch" else {}
        flags |= {"stop_gradient": [value not in tracked for value in results]} if results else {}
        return {
            "#": titles.get(name, f"{_DIALECTS.get(name, '1')}.{name}"),
            "A": _attributes(attributes),
            "I": [{"%": value} for value in operands],
            "O": [{"%": value, "TT": _type(types[value])} for value in results],
            "OA": _attributes(flags),
            **({"regions": [region(block, []) for block in blocks]} if blocks else {}),
        }

    weights = [
        {
            "#": "p",
            "A": [0, 1, 1, name],
            "DA": [],
            "O": {"%": value, "TT": _type(spec)},
            "OA": [1, int(not is_trainable), int(is_trainable)],
            "QA": [],
        }
        for value, (name, spec, is_trainable) in program.weights.items()
    ]
    document = {
        "base_code": {"magic": "pir", "trainable": True, "version": _VERSION},
        "program": {"regions": [region(Block((), program.operations), weights)]},
    }
    return json.dumps(document, separators=(",", ":")).encode()
