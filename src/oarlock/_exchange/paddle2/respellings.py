"""What Paddle 2 wants of a call besides its row. `rewrites` undoes it when the call is read."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..._core.dtypes import bool_, int32
from ..._core.shapes import Spec
from ..._formats.numbering import VAR_CODES, VAR_TYPES
from ..._formats.old_programs import Call, Variable
from ..._formats.programs import Tagged

if TYPE_CHECKING:
    from .writing import Writer

Respelling = Callable[[Call, "Writer"], "str | None"]
_RESPELLINGS: dict[str, Respelling] = {}
_END = 2**31 - 1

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
        if call.attributes.pop(name) != value:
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


@_respells("cast")
def _cast(call: Call, _: Writer) -> None:
    call.attributes["in_dtype"] = VAR_CODES[_spec(call.inputs["X"]).dtype._label]


@_respells("range")
def _range(call: Call, _: Writer) -> None:
    del call.attributes["dtype"]


@_respells("fill_constant")
def _exact_value(call: Call, _: Writer) -> None:
    if (value := call.attributes.get("value")) is not None:
        is_float = "float" in VAR_TYPES[call.attributes["dtype"]]
        call.attributes["str_value"] = repr(float(value) if is_float else int(value))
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
    """Going backwards, an end of -1 would mean none. Any later one selects nothing, as it should."""
    _open_bounds(call, writer)
    goes_back = [step < 0 for step in call.attributes["strides"]]
    if "ends" in call.attributes:
        pairs = zip(call.attributes["ends"], goes_back)
        call.attributes["ends"] = [_END if back and end == -1 else end for end, back in pairs]
    elif any(goes_back):
        spec = _spec(ends := call.inputs["EndsTensor"])

        def constant(numbers: list[int]) -> list[Variable]:
            settings = {"shape": [*spec.shape], "int64_values": Tagged("longs", numbers)}
            return writer.emit("assign_value", spec, {}, dtype=VAR_CODES["int64"], **settings)

        last = constant([-1 if back else _END for back in goes_back])
        is_last = writer.emit("equal", Spec(spec.shape, bool_), {"X": ends, "Y": last})
        choice = {"Condition": is_last, "X": constant([_END] * len(goes_back)), "Y": ends}
        call.inputs["EndsTensor"] = writer.emit("where", spec, choice)


@_respells("dequantize_linear quantize_linear")
def _levels(call: Call, _: Writer) -> str | None:
    is_full = call.attributes["qmax"] == 2 ** (call.attributes["bit_length"] - 1) - 1
    return None if is_full else "has only as many levels as its bits hold"
