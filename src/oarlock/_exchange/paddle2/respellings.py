"""What Paddle 2 wants of a call besides its row. `rewrites` undoes it when the call is read."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core.dtypes import DType, bool_, float64, int32, int64
from ..._core.shapes import Spec
from ..._formats.numbering import VAR_CODES
from ..._formats.old_programs import Call, Variable
from ..._formats.programs import Tagged
from .rewrites import BROADCASTING

if TYPE_CHECKING:
    from .writing import Writer

Respelling = Callable[[Call, "Writer"], "str | None"]
_RESPELLINGS: dict[str, Respelling] = {}
_END = 2**31 - 1
_LISTS = {
    float64: ("fp64_values", "doubles"), int32: ("int32_values", "ints"),
    int64: ("int64_values", "longs"),
}  # fmt: skip

# Attributes that came with Paddle 3, with what Paddle 2 does. It would ignore another value.
_LATER: dict[str, dict[str, Any]] = {
    "cumprod": {"exclusive": False, "reverse": False},
    "max_pool2d_with_index": {"ceil_mode": False},
    "max_pool3d_with_index": {"ceil_mode": False},
    "repeat_interleave": {"output_size": -1},
    "round": {"decimals": 0},
}


def respelled(call: Call, writer: Writer) -> str | None:
    """Changes `call`, and may write others before it. Returns what it cannot do, if anything."""
    for name, value in _LATER.get(call.name, {}).items():
        if call.attributes[name] != value:
            return f"has no {name}"
    return _RESPELLINGS[call.name](call, writer) if call.name in _RESPELLINGS else None


def _respells(names: str) -> Callable[[Respelling], Respelling]:
    def register(respelling: Respelling) -> Respelling:
        _RESPELLINGS.update(dict.fromkeys(names.split(), respelling))
        return respelling

    return register


def _spec(variables: list[Variable]) -> Spec:
    assert variables[0].spec is not None
    return variables[0].spec


@_respells(BROADCASTING)
def _broadcast(call: Call, _: Writer) -> None:
    call.attributes["axis"] = -1


@_respells("cast")
def _cast(call: Call, _: Writer) -> None:
    call.attributes["in_dtype"] = VAR_CODES[_spec(call.inputs["X"]).dtype._label]


@_respells("range")
def _range(call: Call, _: Writer) -> None:
    del call.attributes["dtype"]


def fits_float32(value: float) -> bool:
    with np.errstate(over="ignore"):
        return math.isnan(value) or float(np.float32(value)) == value


def _listed(writer: Writer, numbers: list[Any], dtype: DType) -> list[Variable]:
    slot, field = _LISTS[dtype]
    settings = {"shape": [len(numbers)], "dtype": VAR_CODES[dtype._label]}
    if dtype is float64:  # Paddle 3 looks for these only here.
        settings["values"] = Tagged("scalars", numbers)
    spec = Spec((len(numbers),), dtype)
    return writer.emit("assign_value", spec, {}, **settings, **{slot: Tagged(field, numbers)})


@_respells("fill_constant")
def _exact_value(call: Call, writer: Writer) -> None:
    """The attribute has 32 bits, and Paddle 3 ignores the text that would have more."""
    value, dtype = call.attributes.get("value", 0.0), _spec(call.outputs["Out"]).dtype
    if dtype in _LISTS and not fits_float32(value):
        number = value if dtype is float64 else int(value)
        call.inputs["ValueTensor"], value = _listed(writer, [number], dtype), 0.0
    call.attributes["value"] = float(value)


@_respells("assign_value")
def _integers(call: Call, _: Writer) -> None:
    """Only these are written so. Other constants are among the weights."""
    call.attributes["int64_values"] = Tagged("longs", call.attributes.pop("values"))


@_respells("index_put")
def _in_place(call: Call, writer: Writer) -> None:
    """The kernel takes a result that is left from an earlier run for a copy of `x`."""
    writer.assign(*call.outputs["out"], *call.inputs["x"])
    call.inputs["x"] = call.outputs["out"]


@_respells("flatten_contiguous_range")
def _flatten(call: Call, writer: Writer) -> None:
    """It has no kernel for truth values."""
    shape, dtype = _spec(call.outputs["Out"])
    if dtype is bool_:
        wide = {"X": writer.cast(call.inputs["X"], int32)}
        flat = [writer.variable(Spec(shape, int32))]
        writer.append(Call(call.name, wide, call.outputs | {"Out": flat}, call.attributes))
        call.name, call.inputs, call.outputs = "cast", {"X": flat}, {"Out": call.outputs["Out"]}
        call.attributes = {"in_dtype": VAR_CODES["int32"], "out_dtype": VAR_CODES["bool"]}


@_respells("clip pad3d")
def _placeholders(call: Call, _: Writer) -> None:
    """These attributes are needed even beside their tensors."""
    unused: Any = {"min": 0.0, "max": 0.0} if call.name == "clip" else {"paddings": [0] * 6}
    call.attributes = unused | call.attributes


@_respells("set_value")
def _set_value(call: Call, _: Writer) -> None:
    call.attributes["dtype"] = VAR_CODES[_spec(call.inputs["Input"]).dtype._label]


@_respells("slice")
def _open_bounds(call: Call, _: Writer) -> None:
    """Shapes are inferred from the attributes, unless it is said that tensors have the bounds."""
    call.attributes["infer_flags"] = [-1 if len(call.inputs) > 1 else 1] * len(
        call.attributes["axes"]
    )


@_respells("strided_slice")
def _backwards(call: Call, writer: Writer) -> None:
    """Going backwards, an end of -1 would mean none. A later one selects nothing, as it must."""
    _open_bounds(call, writer)
    goes_back = [step < 0 for step in call.attributes["strides"]]
    if "ends" in call.attributes:
        pairs = zip(call.attributes["ends"], goes_back)
        call.attributes["ends"] = [_END if back and end == -1 else end for end, back in pairs]
    elif any(goes_back):
        spec = _spec(ends := call.inputs["EndsTensor"])
        last = _listed(writer, [-1 if back else _END for back in goes_back], int64)
        beyond = _listed(writer, [_END] * len(goes_back), int64)
        is_last = writer.emit("equal", Spec(spec.shape, bool_), {"X": ends, "Y": last})
        choice = {"Condition": is_last, "X": beyond, "Y": ends}
        call.inputs["EndsTensor"] = writer.emit("where", spec, choice)


@_respells("dequantize_linear quantize_linear")
def _levels(call: Call, _: Writer) -> str | None:
    is_full = call.attributes["qmax"] == 2 ** (call.attributes["bit_length"] - 1) - 1
    return None if is_full else "has only as many levels as its bits hold"
