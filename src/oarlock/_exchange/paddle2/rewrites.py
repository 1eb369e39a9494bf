"""Calls that no row of the table describes, restated as calls that one does.

These are operators that Paddle has since dropped, and attributes that it has since respelled.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._formats.numbering import VAR_CODES
from ..._formats.old_programs import MAX_RANK, Call, Variable
from ..._formats.programs import MAX_DEPTH

BROADCASTING = """elementwise_add elementwise_div elementwise_floordiv elementwise_fmax
    elementwise_fmin elementwise_max elementwise_min elementwise_mod elementwise_mul elementwise_pow
    elementwise_sub equal greater_equal greater_than less_equal less_than not_equal"""
_LISTS_BY_DTYPE = [f"{kind}_values" for kind in ("bool", "fp16", "fp32", "fp64", "int32", "int64")]


def _temporary() -> list[Variable]:
    return [Variable("a temporary", MAX_DEPTH + 1)]


class _Rewriting:
    """Changes `call`, and puts others around it. What is left in it must still fit a row."""

    def __init__(self, call: Call) -> None:
        self.call, self.calls = call, [call]
        self.inputs, self.attributes = call.inputs, call.attributes

    def shape(self, slot: str) -> tuple[int, ...]:
        """As it is declared. Only the number of axes can be relied on."""
        (variable,) = self.inputs[slot]
        if variable.spec is None:
            raise ValueError(f"its {slot} has no declared shape")
        return variable.spec.shape

    def becomes(self, name: str, **renamed: str) -> None:
        """`renamed` has the former names of slots and attributes."""
        self.call.name = name
        parts: tuple[dict[str, Any], ...] = self.inputs, self.attributes
        for part in parts:
            part |= {new: part.pop(old) for new, old in renamed.items() if old in part}

    def before(self, name: str, inputs: dict[str, Any], /, **attributes: Any) -> list[Variable]:
        out = _temporary()
        self.calls.insert(self.calls.index(self.call), Call(name, inputs, {"Out": out}, attributes))
        return out

    def on(self, slot: str, name: str, /, **attributes: Any) -> None:
        self.inputs[slot] = self.before(name, {"X": self.inputs[slot]}, **attributes)

    def then(self, name: str, y: list[Variable] | None = None, /, **attributes: Any) -> None:
        outputs, x = self.calls[-1].outputs, _temporary()
        inputs = {"X": x} | ({"Y": y} if y else {})
        self.calls.append(Call(name, inputs, {"Out": outputs["Out"]}, attributes))
        outputs["Out"] = x


Rewrite = Callable[[_Rewriting], None]
REWRITES: dict[str, Rewrite] = {}


def rewritten(call: Call) -> list[Call]:
    if call.name not in REWRITES:
        return [call]
    REWRITES[call.name](rewriting := _Rewriting(call))
    return rewriting.calls


def _rewrites(names: str) -> Callable[[Rewrite], Rewrite]:
    def register(rewrite: Rewrite) -> Rewrite:
        REWRITES.update(dict.fromkeys(names.split(), rewrite))
        return rewrite

    return register


def _renames(old: str, new: str, /, **renamed: str) -> None:
    _rewrites(old)(lambda r: r.becomes(new, **renamed))


_renames("deformable_conv_v1", "deformable_conv")
_renames(
    "expand", "tile", repeat_times="expand_times",
    RepeatTimes="ExpandTimes", repeat_times_tensor="expand_times_tensor",
)  # fmt: skip
_renames("fill_zeros_like", "fill_any_like")
_renames("multiclass_nms multiclass_nms2", "multiclass_nms3")
_renames("reverse", "flip")
_renames("shuffle_channel", "channel_shuffle", groups="group")
_renames("top_k", "top_k_v2")
_renames("empty", "fill_constant")
for _name in ("reshape", "squeeze", "transpose", "unsqueeze"):
    _renames(_name, f"{_name}2")


def _integer(r: _Rewriting, value: int) -> list[Variable]:
    return r.before("fill_constant", {}, value=value, dtype=VAR_CODES["int64"])


def _align(r: _Rewriting, slot: str, rank: int, axis: int) -> None:
    """Make the axes of `slot` meet those of a tensor of `rank` axes from `axis` on."""
    own = len(r.shape(slot))
    missing = -1 - axis if axis < 0 else rank - own - axis
    if not 0 <= missing <= rank - own:
        raise ValueError(f"{own} axes cannot start at axis {axis} of {rank}")
    if missing:
        r.on(slot, "unsqueeze2", axes=list(range(own, own + missing)))


@_rewrites(BROADCASTING)
def _broadcast(r: _Rewriting) -> None:
    if (axis := r.attributes.pop("axis", -1)) != -1:
        (least, smaller), (rank, _) = sorted((len(r.shape(slot)), slot) for slot in "XY")
        if least < rank:
            _align(r, smaller, rank, axis)


@_rewrites("fill_constant fill_constant_batch_size_like")
def _exact_value(r: _Rewriting) -> None:
    """The number is also there as text, with all its digits."""
    if text := r.attributes.pop("str_value", ""):
        r.attributes["value"] = int(text) if text.removeprefix("-").isdigit() else float(text)


@_rewrites("assign_value set_value")
def _values(r: _Rewriting) -> None:
    for name in _LISTS_BY_DTYPE:
        if values := r.attributes.pop(name, None):
            r.attributes["values"] = values
    r.attributes.setdefault("values", [])


@_rewrites("range")
def _range(r: _Rewriting) -> None:
    (start,), (out,) = r.inputs["Start"], r.call.outputs["Out"]
    if spec := out.spec or start.spec:
        r.attributes.setdefault("dtype", VAR_CODES[spec.dtype._label])


@_rewrites("eye")
def _eye(r: _Rewriting) -> None:
    if "num_columns" not in r.inputs and r.attributes.get("num_columns", -1) == -1:
        parts: tuple[dict[str, Any], ...] = r.inputs, r.attributes
        for part in parts:
            part |= {"num_columns": part["num_rows"]} if "num_rows" in part else {}


@_rewrites("pow")
def _pow(r: _Rewriting) -> None:
    if "FactorTensor" in r.inputs:
        r.attributes.pop("factor", None)
        r.becomes("elementwise_pow", Y="FactorTensor")
        r.on("Y", "reshape2", shape=[])


@_rewrites("reduce_sum")
def _reduce_all(r: _Rewriting) -> None:
    if r.attributes.pop("reduce_all", False):
        r.inputs.pop("dim", None)
        r.attributes["dim"] = []


@_rewrites("matmul")
def _matmul(r: _Rewriting) -> None:
    r.becomes("matmul_v2", trans_x="transpose_X", trans_y="transpose_Y")
    if (alpha := r.attributes.pop("alpha", 1.0)) != 1:
        r.then("scale", scale=alpha)


@_rewrites("mul")
def _mul(r: _Rewriting) -> None:
    """Each operand's later axes count as one."""
    kept, summed = (r.attributes.pop(f"{side}_num_col_dims", 1) for side in "xy")
    if summed != len(r.shape("Y")) - 1:
        raise ValueError("its Y has several axes for columns")
    if kept != len(r.shape("X")) - 1:
        r.on("X", "flatten_contiguous_range", start_axis=kept, stop_axis=-1)
    if summed > 1:
        r.on("Y", "flatten_contiguous_range", start_axis=0, stop_axis=-2)
    r.becomes("matmul_v2")


@_rewrites("fc")
def _fully_connected(r: _Rewriting) -> None:
    r.becomes("mul", X="Input", Y="W", x_num_col_dims="in_num_col_dims")
    _mul(r)
    if "Bias" in r.inputs:
        r.on("Bias", "reshape2", shape=[-1])
        r.then("elementwise_add", r.inputs.pop("Bias"))
    if r.attributes.get("activation_type") in ("", "relu") and r.attributes.pop("activation_type"):
        r.then("relu")


@_rewrites("flatten flatten2")
def _to_matrix(r: _Rewriting) -> None:
    axis = r.attributes.pop("axis", 1)
    if axis in (0, len(r.shape("X"))):
        r.becomes("reshape2")
        r.attributes["shape"] = [-1, 1] if axis else [1, -1]
    else:
        r.on("X", "flatten_contiguous_range", start_axis=axis, stop_axis=-1)
        r.becomes("flatten_contiguous_range")
        r.attributes |= {"start_axis": 0, "stop_axis": -2}


@_rewrites("lookup_table one_hot")
def _without_last_axis(r: _Rewriting) -> None:
    r.on("X" if r.call.name == "one_hot" else "Ids", "squeeze2", axes=[-1])
    r.becomes(f"{r.call.name}_v2")


def _bounds(r: _Rewriting, name: str) -> list[Variable]:
    """Take out the starts, ends or strides of a slice, as a tensor for each axis."""
    numbers, listed = r.attributes.pop(name.lower(), []), r.inputs.pop(f"{name}TensorList", None)
    if whole := r.inputs.pop(f"{name}Tensor", None):
        parts = (
            r.before("slice", {"Input": whole}, axes=[0], starts=[i], ends=[i + 1])
            for i in range(len(r.attributes["axes"]))
        )
        return [x for (x,) in parts]
    return listed or [x for number in numbers for x in _integer(r, number)]


@_rewrites("strided_slice")
def _strided_slice(r: _Rewriting) -> None:
    """Going backwards, an end of -1 means none. Along an axis that is dropped, it means nothing."""
    axes, dropped = r.attributes["axes"], r.attributes.pop("decrease_axis", [])
    if len(axes) > MAX_RANK:
        raise ValueError(f"it has {len(axes)} axes")
    steps = r.attributes.get("strides") or [-1] * len(axes)  # A tensor's place is held by -1.
    if not dropped and min(steps, default=1) > 0 and "StridesTensor" not in r.inputs:
        return
    if any(len(r.attributes.get(name, [])) > len(axes) for name in ("starts", "ends", "strides")):
        raise ValueError("it has more bounds than axes")
    starts, ends, strides = (_bounds(r, name) for name in ("Starts", "Ends", "Strides"))
    ends = [
        end if step > 0 else _open_end(r, [end], [stride])[0]
        for end, stride, step in zip(ends, strides, steps, strict=True)
    ]

    def along(bounds: list[Any], is_dropped: bool) -> list[Any]:
        return [x for axis, x in zip(axes, bounds, strict=True) if (axis in dropped) == is_dropped]

    r.attributes["axes"] = along(axes, False)
    for name, bounds in (("Starts", starts), ("Ends", ends), ("Strides", strides)):
        r.inputs[f"{name}TensorList"] = along(bounds, False)
    if dropped:
        r.then("slice", axes=along(axes, True), decrease_axis=dropped)
        inputs = r.calls[-1].inputs
        inputs["Input"] = inputs.pop("X")
        inputs["StartsTensorList"] = inputs["EndsTensorList"] = along(starts, True)


def _open_end(r: _Rewriting, end: list[Variable], stride: list[Variable]) -> list[Variable]:
    end, stride = (r.before("cast", {"X": x}, out_dtype=VAR_CODES["int64"]) for x in (end, stride))
    is_last = r.before("equal", {"X": end, "Y": _integer(r, -1)})
    goes_back = r.before("less_than", {"X": stride, "Y": _integer(r, 0)})
    is_open = r.before("logical_and", {"X": is_last, "Y": goes_back})
    return r.before("where", {"Condition": is_open, "X": _integer(r, -(2**31)), "Y": end})


@_rewrites("pad2d")
def _pad2d(r: _Rewriting) -> None:
    top, bottom, left, right = r.attributes["paddings"]
    if "Paddings" in r.inputs:
        raise ValueError("its paddings are a tensor")
    is_last = r.attributes.get("data_format") == "NHWC"
    r.becomes("pad3d", value="pad_value")
    r.attributes["paddings"] = [left, right, top, bottom, 0, 0]
    r.attributes["data_format"] = "NDHWC" if is_last else "NCDHW"
    if r.attributes.get("mode") == "edge":
        r.attributes["mode"] = "replicate"
    r.on("X", "unsqueeze2", axes=[2 - is_last])
    r.then("squeeze2", axes=[2 - is_last])


@_rewrites("bicubic_interp bilinear_interp linear_interp nearest_interp trilinear_interp")
def _resize(r: _Rewriting) -> None:
    """Here a scale only chooses the size, which then says how far apart the outputs lie."""
    r.becomes(f"{r.call.name}_v2")
    scale, tensor = r.attributes.pop("scale", 0.0), r.inputs.pop("Scale", None)
    if r.inputs.keys() & {"OutSize", "SizeTensor"} or not (tensor or scale > 0):
        return
    if not tensor and float(scale).is_integer():
        r.attributes["scale"] = [scale] * (len(r.shape("X")) - 2)
        return
    first = 1 if r.attributes.get("data_layout") == "NHWC" else 2
    shape = r.before("shape", {"Input": r.inputs["X"]})
    bounds = {"axes": [0], "starts": [first], "ends": [first + len(r.shape("X")) - 2]}
    r.inputs["OutSize"] = r.before("slice", {"Input": shape}, **bounds)
    r.on("OutSize", "cast", out_dtype=VAR_CODES["float32"])
    factor = {"ScaleTensor": tensor} if tensor else {}
    r.inputs["OutSize"] = r.before("scale", {"X": r.inputs["OutSize"], **factor}, scale=scale)
    r.on("OutSize", "cast", out_dtype=VAR_CODES["int32"])


@_rewrites("print")
def _print(r: _Rewriting) -> None:
    """It is left out, as it is when a model is exported."""
    r.becomes("assign", X="In")
    r.attributes.clear()
