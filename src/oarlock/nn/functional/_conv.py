"""Convolutions and transposed convolutions."""

from __future__ import annotations

from collections.abc import Callable

from ..._core.errors import ShapeError
from ..._core.tensor import Tensor
from ..._ops.arguments import aliases, as_int, tensor_argument
from ..._ops.operators import operator
from ..._primitives.convolution import Geometry, conv, conv_input
from ..._primitives.elementwise import add
from ..._primitives.movement import reshape
from ._geometry import (
    Padding,
    Sizes,
    as_pads,
    channels_first,
    is_channels_last,
    is_named,
    per_axis,
    restored,
)

__all__ = ["conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose"]


def _geometry(
    name: str,
    x: Tensor,
    weight: Tensor,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
    last: bool,
) -> Geometry:
    sizes, kernel = x._shape[2:], tensor_argument(name, weight)._shape[2:]
    if len(kernel) != len(sizes):
        raise ShapeError(f"{name}: the weight must have {x.ndim} axes, but got {[*weight._shape]}.")
    strides = per_axis(name, "stride", stride, len(sizes))
    dilations = per_axis(name, "dilation", dilation, len(sizes))
    if is_named(padding, "SAME") and any(d > 1 and k > 1 for d, k in zip(dilations, kernel)):
        # To honour it would silently change what weights from Paddle compute.
        raise ValueError(
            f"{name}: padding='SAME' cannot go with dilation={list(dilations)}, which Paddle drops "
            "there. Give dilation=1 for Paddle's result, or the padding in numbers to dilate."
        )
    pads = as_pads(name, padding, sizes, kernel, strides, last)
    return Geometry(
        strides, pads, dilations, groups if type(groups) is int else as_int(name, groups)
    )


def _convolution(axes: int, default_format: str) -> Callable[..., Tensor]:
    label = f"conv{axes}d"

    def convolve(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        data_format: str = default_format,
        name: str | None = None,
    ) -> Tensor:
        """Slide `weight`, of shape `[outputs, inputs // groups, *kernel]`, over `x`."""
        last = is_channels_last(label, data_format, axes)
        x = channels_first(label, x, last, axes)
        geometry = _geometry(label, x, weight, stride, padding, dilation, groups, last)
        if bias is None:
            return restored(conv(x, weight, geometry=geometry), last)
        if tensor_argument(label, bias)._shape == (1,) != weight._shape[:1]:
            bias = bias.expand(weight._shape[:1])
        return restored(conv(x, weight, bias, geometry=geometry), last)

    convolve.__name__ = convolve.__qualname__ = label
    return aliases(input="x")(convolve)


conv1d = _convolution(1, "NCL")
conv2d = _convolution(2, "NCHW")
conv3d = _convolution(3, "NCDHW")


def _transposed_sizes(
    name: str, x: Tensor, weight: Tensor, geometry: Geometry, extra: Sizes, wanted: Sizes
) -> list[int]:
    """A strided convolution gives several sizes the same result; choose among them."""
    axes = x.ndim - 2
    least = [
        (size - 1) * stride - sum(pads) + (taps - 1) * dilation + 1
        for size, taps, stride, pads, dilation in zip(
            x._shape[2:], weight._shape[2:], *geometry[:3]
        )
    ]
    extra = per_axis(name, "output_padding", extra, axes, least=0)
    if wanted is None:
        sizes = [size + more for size, more in zip(least, extra)]
    elif any(extra):
        raise ValueError(f"{name}: give output_padding or output_size, not both.")
    else:
        sizes = list(per_axis(name, "output_size", wanted, axes))
    most = [size + stride - 1 for size, stride in zip(least, geometry.stride)]
    if not all(max(low, 1) <= size <= high for low, size, high in zip(least, sizes, most)):
        raise ShapeError(
            f"{name}: for the input {list(x._shape)} and the weight {list(weight._shape)}, the "
            f"output size must be positive and from {least} to {most}, but would be {sizes}."
        )
    return sizes


@operator("conv2d_transpose")
def convolve_transposed(
    axes: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Padding,
    output_padding: Sizes,
    dilation: Sizes,
    groups: int,
    output_size: Sizes,
    data_format: str,
) -> Tensor:
    name = f"conv{axes}d_transpose"
    last = is_channels_last(name, data_format, axes)
    x = channels_first(name, x, last, axes)
    geometry = _geometry(name, x, weight, stride, padding, dilation, groups, last)
    if x._shape[1] != weight._shape[0]:
        raise ShapeError(
            f"{name}: the weight {list(weight._shape)} needs {weight._shape[0]} input channels, "
            f"but got {x._shape[1]}."
        )
    channels = weight._shape[1] * geometry.groups
    sizes = _transposed_sizes(name, x, weight, geometry, output_padding, output_size)
    result = conv_input(x, weight, shape=(x._shape[0], channels, *sizes), geometry=geometry)
    if bias is not None:
        if tensor_argument(name, bias)._shape not in ((channels,), (1,)):
            raise ShapeError(f"{name}: the bias must be [{channels}], but got {[*bias._shape]}.")
        result = add(result, reshape(bias, shape=(*bias._shape, *[1] * axes)))
    return restored(result, last)


def _transposed_convolution(axes: int, default_format: str) -> Callable[..., Tensor]:
    def convolve(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
        output_size: Sizes = None,
        data_format: str = default_format,
        name: str | None = None,
    ) -> Tensor:
        """The adjoint of a convolution. `weight` is `[inputs, outputs // groups, *kernel]`."""
        settings = (stride, padding, output_padding, dilation, groups, output_size, data_format)
        return convolve_transposed(axes, x, weight, bias, *settings)

    convolve.__name__ = convolve.__qualname__ = f"conv{axes}d_transpose"
    return convolve


conv1d_transpose = _transposed_convolution(1, "NCL")
conv3d_transpose = _transposed_convolution(3, "NCDHW")


def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    output_size: Sizes = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv2d`. Unlike its siblings, it takes `dilation` before `groups`."""
    settings = (stride, padding, output_padding, dilation, groups, output_size, data_format)
    return convolve_transposed(2, x, weight, bias, *settings)
