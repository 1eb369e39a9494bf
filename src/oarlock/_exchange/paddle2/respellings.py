"""What real Paddle wants of a call in a `.pdmodel`, besides its row.

Where Paddle 2.6 and 3.3 would compute different results, calls are chosen on which they agree.
"""

from __future__ import annotations

import dataclasses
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
_LISTS = {
    float64: ("fp64_values", "doubles"), int32: ("int32_values", "ints"),
    int64: ("int64_values", "longs"),
}  # fmt: skip

# Attributes that came with Paddle 3, with what Paddle 2 does. It would ignore another value.
_LATER: dict[str, dict[str, Any]] = {
    "cumprod": {"exclusive": False, "reverse": False},
    "max_pool2d_with_index": {"ceil_mode": False},
    "max_pool3d_with_index": {"ceil_mode": False},
    "round": {"decimals": 0},
}


def respelled(call: Call, writer: Writer) -> str | None:
    """Changes `call`, and may write others before it. Returns what it cannot do, if anything."""
    for name, value in _LATER.get(call.name, {}).items():
        if call.attributes[name] != value:
            return f"has no {name}"
    return _RESPELLINGS[call.name](call, writer) if call.name in _RESPELLINGS else None


def fits_float32(value: float) -> bool:
    with np.errstate(over="ignore"):
        return math.isnan(value) or float(np.float32(value)) == value


def _respells(names: str) -> Callable[[Respelling], Respelling]:
    def register(respelling: Respelling) -> Respelling:
        _RESPELLINGS.update(dict.fromkeys(names.split(), respelling))
        return respelling

    return register


def _spec(variables: list[Variable]) -> Spec:
    assert variables[0].spec is not None
    return variables[0].spec


def _then(call: Call, writer: Writer, spec: Spec, name: str, /, **attributes: Any) -> None:
    """Write `call` with a result of `spec`, and make it a call of `name` on that."""
    result = [writer.variable(spec)]
    writer.append(dataclasses.replace(call, outputs=call.outputs | {"Out": result}))
    call.name, call.attributes = name, attributes
    call.inputs, call.outputs = {"X": result}, {"Out": call.outputs["Out"]}


def _listed(writer: Writer, numbers: list[Any], dtype: DType) -> list[Variable]:
    attribute, field = _LISTS[dtype]
    settings = {"shape": [len(numbers)], "dtype": VAR_CODES[dtype._label]}
    settings[attribute] = Tagged(field, numbers)
    if dtype is float64:  # Paddle 3 looks for these only here.
        settings["values"] = Tagged("scalars", numbers)
    return writer.emit("assign_value", Spec((len(numbers),), dtype), {}, **settings)


def _scaled(writer: Writer, x: list[Variable], scale: float, bias: float = 0.0) -> list[Variable]:
    return writer.emit("scale", _spec(x), {"X": x}, scale=scale, bias=bias, bias_after_scale=True)


# Attributes that no row has.


@_respells(BROADCASTING)
def _broadcast(call: Call, _: Writer) -> None:
    call.attributes["axis"] = -1


@_respells("cast")
def _cast(call: Call, _: Writer) -> None:
    call.attributes["in_dtype"] = VAR_CODES[_spec(call.inputs["X"]).dtype._label]


@_respells("range")
def _range(call: Call, _: Writer) -> None:
    del call.attributes["dtype"]


@_respells("assign_value")
def _integers(call: Call, _: Writer) -> None:
    """Only these are written so. Other constants are among the weights."""
    call.attributes["int64_values"] = Tagged("longs", call.attributes.pop("values"))


@_respells("clip pad3d")
def _placeholders(call: Call, _: Writer) -> None:
    """These attributes are needed even beside their tensors."""
    unused: Any = {"min": 0.0, "max": 0.0} if call.name == "clip" else {"paddings": [0] * 6}
    call.attributes = unused | call.attributes


@_respells("slice")
def _open_bounds(call: Call, _: Writer) -> None:
    """Shapes are inferred from the attributes, unless it is said that tensors have the bounds."""
    flag = -1 if len(call.inputs) > 1 else 1
    call.attributes["infer_flags"] = [flag] * len(call.attributes["axes"])


# Results that would be wrong.


@_respells("fill_constant")
def _exact_value(call: Call, writer: Writer) -> None:
    """The attribute has 32 bits, and Paddle 3 ignores the text that would have more."""
    value, dtype = call.attributes.get("value", 0.0), _spec(call.outputs["Out"]).dtype
    if dtype in _LISTS and not fits_float32(value):
        number = value if dtype is float64 else int(value)
        call.inputs["ValueTensor"], value = _listed(writer, [number], dtype), 0.0
    call.attributes["value"] = float(value)


@_respells("index_put")
def _in_place(call: Call, writer: Writer) -> None:
    """The kernel takes a result that is left from an earlier run for a copy of `x`."""
    writer.assign(call.outputs["out"][0], call.inputs["x"][0])
    call.inputs["x"] = call.outputs["out"]


@_respells("flatten_contiguous_range")
def _flatten(call: Call, writer: Writer) -> None:
    """It has no kernel for truth values."""
    shape, dtype = _spec(call.outputs["Out"])
    if dtype is bool_:
        call.inputs["X"] = writer.cast(call.inputs["X"], int32)
        codes = {"in_dtype": VAR_CODES["int32"], "out_dtype": VAR_CODES["bool"]}
        _then(call, writer, Spec(shape, int32), "cast", **codes)


@_respells("round")
def _to_even(call: Call, writer: Writer) -> None:
    """Paddle 2 rounds a half away from zero. Half of such a number is no tie."""
    spec = _spec(x := call.inputs["X"])
    nearest, half = (
        writer.emit("round", spec, {"X": each}, decimals=0) for each in (x, _scaled(writer, x, 0.5))
    )
    error = writer.emit("elementwise_sub", spec, {"X": x, "Y": nearest}, axis=-1)
    excess = _scaled(writer, writer.emit("abs", spec, {"X": error}), 1.0, -0.5)
    is_plain, even = writer.cast(excess, bool_), _scaled(writer, half, 2.0)
    call.name, call.attributes = "where", {}
    call.inputs = {"Condition": is_plain, "X": nearest, "Y": even}


def _forwards(call: Call, writer: Writer, steps: str) -> list[int]:
    """Flip the axes along which a slice goes backwards, whose bounds Paddle 2 clamps otherwise."""
    signs = [-1 if step < 0 else 1 for step in call.attributes[steps]]
    if not (axes := [axis for axis, sign in zip(call.attributes["axes"], signs) if sign < 0]):
        return []
    x, shifts = call.inputs["Input"], [min(sign, 0) for sign in signs]
    call.inputs["Input"] = writer.emit("flip", _spec(x), {"X": x}, axis=axes)
    call.attributes[steps] = list(map(abs, call.attributes[steps]))
    for name in ("Starts", "Ends"):  # The index i becomes -1 - i.
        if whole := call.inputs.get(f"{name}Tensor"):
            for operator, numbers in (("elementwise_mul", signs), ("elementwise_add", shifts)):
                operands = {"X": whole, "Y": _listed(writer, numbers, int64)}
                whole = writer.emit(operator, _spec(whole), operands, axis=-1)
            call.inputs[f"{name}Tensor"] = whole
        elif parts := call.inputs.get(f"{name}TensorList"):
            pairs = zip(parts, signs)
            parts[:] = [_scaled(writer, [i], -1.0, -1.0)[0] if s < 0 else i for i, s in pairs]
        else:
            bounds = zip(call.attributes[name.lower()], signs)
            call.attributes[name.lower()] = [-1 - i if s < 0 else i for i, s in bounds]
    return axes


@_respells("strided_slice")
def _strided_slice(call: Call, writer: Writer) -> None:
    _open_bounds(call, writer)
    _forwards(call, writer, "strides")


@_respells("set_value")
def _set_value(call: Call, writer: Writer) -> None:
    spec = _spec(call.inputs["Input"])
    call.attributes["dtype"] = VAR_CODES[spec.dtype._label]
    if axes := _forwards(call, writer, "steps"):
        _then(call, writer, spec, "flip", axis=axes)


@_respells("dequantize_linear quantize_linear")
def _levels(call: Call, _: Writer) -> str | None:
    is_full = call.attributes["qmax"] == 2 ** (call.attributes["bit_length"] - 1) - 1
    return None if is_full else "has only as many levels as its bits hold"
