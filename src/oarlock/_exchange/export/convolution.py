"""Lowerings of convolutions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._core.dims import is_open
from ..._core.shapes import Shape
from ..._core.sizes import key_of
from ..._core.spans import span
from ..._primitives.convolution import Geometry
from ...nn.functional._geometry import as_pads
from .builder import Builder, Value, double
from .movement import sliced
from .primitives import lowers


def with_two_axes(b: Builder, function: Callable[..., Any], *operands: Value) -> Any:
    """Paddle has no operators for one position axis, so a second, of size 1, goes before it."""
    if operands[0].ndim != 3:
        return function(*operands)
    found = function(*(b.op("unsqueeze", x, b.ints([2])) for x in operands))
    results = [b.op("squeeze", x, b.ints([2])) for x in (found if type(found) is list else [found])]
    return results if type(found) is list else results[0]


def padded(b: Builder, x: Value, amounts: list[Any], mode: str, value: float) -> Value:
    """`amounts` are pairs for the position axes, from the last."""
    added = list(range(2, 7 - x.ndim))
    x = b.op("unsqueeze", x, b.ints(added)) if added else x
    settings: Any = {"mode": mode, "pad_value": double(value), "data_format": "NCDHW"}
    x = b.op("pad3d", x, b.ints([*amounts, 0, 0, 0, 0][:6]), **settings)
    return b.op("squeeze", x, b.ints(added)) if added else x


def _convolved(
    b: Builder, name: str, x: Value, weight: Value, geometry: Geometry, **more: Any
) -> Value:
    """`name` has `{}` for the number of position axes."""
    extra = int(x.ndim == 3)
    pads = [(0, 0)] * extra + list(geometry.padding)
    is_even = all(before == after for before, after in pads)
    attributes: dict[str, Any] = {
        "strides": [1] * extra + list(geometry.stride),
        "paddings": [each for pair in pads for each in pair[: 2 - is_even]],
        "padding_algorithm": "EXPLICIT",
        "dilations": [1] * extra + list(geometry.dilation),
        "groups": geometry.groups,
        "data_format": "NCDHW" if x.ndim == 5 else "NCHW",
    }
    name = name.format(max(x.ndim - 2, 2))
    sizes = [b.ints([])] * (name == "conv2d_transpose")
    attributes |= more | ({"output_size": []} if name == "conv3d_transpose" else {})
    if name == "conv2d" and 1 < geometry.groups == weight.shape[0] and weight.shape[1] == 1:
        name = "depthwise_conv2d"
    return with_two_axes(b, lambda *both: b.op(name, *both, *sizes, **attributes), x, weight)


def _unpadded(geometry: Geometry) -> Geometry:
    return geometry._replace(padding=((0, 0),) * len(geometry.stride))


@lowers("conv")
def _conv(
    b: Builder, x: Value, weight: Value, bias: Value | None = None, *, geometry: Geometry
) -> Value:
    more = {}
    if is_open(geometry.padding):
        same = as_pads("conv", "SAME", x.shape[2:], weight.shape[2:], geometry.stride, False)
        if key_of(same) == key_of(geometry.padding) and {*geometry.dilation} == {1}:
            more["padding_algorithm"] = "SAME"
        else:
            x = padded(b, x, [*sum(geometry.padding[::-1], ())], "constant", 0)
        geometry = _unpadded(geometry)
    result = _convolved(b, "conv{}d", x, weight, geometry, **more)
    if bias is None:
        return result
    return b.op("add", result, b.reshape(bias, [1, *bias.shape, *[1] * (x.ndim - 2)]))


@lowers("conv_transpose")
def _conv_transpose(
    b: Builder, x: Value, weight: Value, *, shape: Shape, geometry: Geometry
) -> Value:
    axes = zip(shape[2:], x.shape[2:], weight.shape[2:], *geometry[:3])
    extras = [
        size + sum(pads) - (count - 1) * stride - dilation * (taps - 1) - 1
        for size, count, taps, stride, pads, dilation in axes
    ]
    is_fixed = not is_open((extras, geometry.padding))
    if not is_fixed:  # The largest result that any padding gives is cut to size.
        extras = [stride - 1 for stride in geometry.stride]
    padding = [0] * (x.ndim == 3) + extras if any(extras) else []
    settings = geometry if is_fixed else _unpadded(geometry)
    result = _convolved(b, "conv{}d_transpose", x, weight, settings, output_padding=padding)
    if is_fixed:
        return result
    kept = (span(before, before + size) for (before, _), size in zip(geometry.padding, shape[2:]))
    return sliced(b, result, region=[*map(span, shape[:2]), *kept])
