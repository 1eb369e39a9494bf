"""Functions that make a layer, with its parameters, and apply it once."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .. import nn
from .._core.tensor import Tensor
from .._ops.arguments import Function
from ..nn import functional as F
from ..nn._parameter import ParamAttr, new_parameter
from ..nn.initializer import Constant
from ..utils import unique_name
from ._building import add_call, require_static

__all__ = [
    "batch_norm", "bilinear_tensor_product", "conv2d", "conv2d_transpose", "conv3d",
    "conv3d_transpose", "deform_conv2d", "embedding", "fc", "group_norm", "instance_norm",
    "layer_norm", "prelu", "spectral_norm",
]  # fmt: skip


def _static(function: Function) -> Function:
    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        require_static(f"static.nn.{function.__name__}")
        return function(*args, **kwargs)

    return checked  # type: ignore[return-value]


def _activated(x: Tensor, activation: str | None) -> Tensor:
    return x if activation is None else getattr(F, activation)(x)


def _size(x: Tensor, *axes: int) -> int:
    if any(x._shape[axis] < 0 for axis in axes):
        raise ValueError(f"A parameter's shape needs the axes {[*axes]} of {x!r}, which are open.")
    return math.prod(x._shape[axis] for axis in axes)


def _channels(x: Tensor, layout: str) -> int:
    return _size(x, -1 if layout.endswith("C") else 1)


def _parameter(owner: str, x: Tensor, shape: Any, attr: Any, value: float | None = None) -> Any:
    return new_parameter(
        owner, shape, x.dtype, attr, value == 0, Constant(value) if value else None
    )


@_static
def fc(
    x: Tensor | Sequence[Tensor],
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: Any = None,
    bias_attr: Any = None,
    activation: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A linear map of all the axes after the first `num_flatten_dims`, summed over the inputs."""
    owner, inputs = name or unique_name.generate("fc"), [x] if isinstance(x, Tensor) else x
    attrs = weight_attr if isinstance(weight_attr, (list, tuple)) else [weight_attr] * len(inputs)
    total: Any = None
    for each, attr in zip(inputs, attrs, strict=True):
        first = num_flatten_dims % each.ndim
        weight = _parameter(owner, each, [_size(each, *range(first, each.ndim)), size], attr)
        term = each.flatten(first) @ weight
        total = term if total is None else total + term
    bias = _parameter(owner, total, [size], bias_attr, 0)
    return _activated(total if bias is None else total + bias, activation)


@_static
def embedding(
    input: Tensor,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Any = None,
    dtype: Any = "float32",
) -> Tensor:
    """`is_distributed` is a hint, as it is in Paddle without a parameter server."""
    table = new_parameter(unique_name.generate("embedding"), size, dtype, param_attr, False, None)
    return F.embedding(input, table, padding_idx, sparse=is_sparse)


def _convolution(kind: Any, default_format: str) -> Callable[..., Tensor]:
    def convolve(
        input: Tensor,
        num_filters: int,
        filter_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int | None = None,
        param_attr: Any = None,
        bias_attr: Any = None,
        use_cudnn: bool = True,
        act: str | None = None,
        name: str | None = None,
        data_format: str = default_format,
    ) -> Tensor:
        sizes = _channels(input, data_format), num_filters, filter_size, stride, padding, dilation
        attrs = {"weight_attr": param_attr, "bias_attr": bias_attr}
        layer = kind(*sizes, groups or 1, data_format=data_format, **attrs)
        return _activated(layer.astype(input.dtype)(input), act)

    convolve.__name__ = convolve.__qualname__ = kind.__name__.lower()
    return _static(convolve)


def _transposed(kind: Any, default_format: str) -> Callable[..., Tensor]:
    def convolve(
        input: Tensor,
        num_filters: int,
        output_size: Any = None,
        filter_size: Any = None,
        padding: Any = 0,
        stride: Any = 1,
        dilation: Any = 1,
        groups: int | None = None,
        param_attr: Any = None,
        bias_attr: Any = None,
        use_cudnn: bool = True,
        act: str | None = None,
        name: str | None = None,
        data_format: str = default_format,
    ) -> Tensor:
        if filter_size is None:
            raise NotImplementedError(f"static.nn.{convolve.__name__}: give filter_size.")
        layer = kind(
            *(_channels(input, data_format), num_filters, filter_size, stride, padding),
            dilation=dilation,
            groups=groups or 1,
            weight_attr=param_attr,
            bias_attr=bias_attr,
            data_format=data_format,
        )
        return _activated(layer.astype(input.dtype)(input, output_size), act)

    convolve.__name__ = convolve.__qualname__ = f"{kind.__name__[:6].lower()}_transpose"
    return _static(convolve)


conv2d, conv3d = _convolution(nn.Conv2D, "NCHW"), _convolution(nn.Conv3D, "NCDHW")
conv2d_transpose = _transposed(nn.Conv2DTranspose, "NCHW")
conv3d_transpose = _transposed(nn.Conv3DTranspose, "NCDHW")


@_static
def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    num_filters: int,
    filter_size: Any,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    deformable_groups: int = 1,
    im2col_step: int = 1,
    weight_attr: Any = None,
    bias_attr: Any = None,
    name: str | None = None,
) -> Tensor:
    """`im2col_step` is a hint."""
    from ..vision.ops import DeformConv2D

    sizes = _size(x, 1), num_filters, filter_size, stride, padding, dilation
    layer = DeformConv2D(*sizes, deformable_groups, groups, weight_attr, bias_attr)
    return layer.astype(x.dtype)(x, offset, mask)


@_static
def spectral_norm(
    weight: Tensor, dim: int = 0, power_iters: int = 1, eps: float = 1e-12, name: str | None = None
) -> Tensor:
    shape = [_size(weight, axis) for axis in range(weight.ndim)]
    return nn.SpectralNorm(shape, dim, power_iters, eps, weight.dtype)(weight)


@_static
def batch_norm(
    input: Tensor,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Tensor:
    owner, shape = name or unique_name.generate("batch_norm"), [_channels(input, data_layout)]
    weight, bias = (
        _parameter(owner, input, shape, *each) for each in ((param_attr, 1), (bias_attr, 0))
    )
    mean, variance = (
        _parameter(owner, input, shape, ParamAttr(title, Constant(value), trainable=False))
        for title, value in ((moving_mean_name, 0), (moving_variance_name, 1))
    )
    settings = not is_test, momentum, epsilon, data_layout, use_global_stats or None
    return _activated(F.batch_norm(input, mean, variance, weight, bias, *settings), act)


def _scale_and_shift(kind: str, name: str | None, x: Tensor, size: int, *attrs: Any) -> list[Any]:
    owner = name or unique_name.generate(kind)
    return [_parameter(owner, x, [size], attr, value) for attr, value in zip(attrs, (1, 0))]


@_static
def layer_norm(
    input: Tensor,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    size = _size(input, *range(begin_norm_axis, input.ndim))
    attrs = (param_attr if scale else False), (bias_attr if shift else False)
    weight, bias = _scale_and_shift("layer_norm", name, input, size, *attrs)
    return _activated(
        F.layer_norm(input, input.shape[begin_norm_axis:], weight, bias, epsilon), act
    )


@_static
def group_norm(
    input: Tensor,
    groups: int,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    data_layout: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    size = _channels(input, data_layout)
    weight, bias = _scale_and_shift("group_norm", name, input, size, param_attr, bias_attr)
    return _activated(F.group_norm(input, groups, epsilon, weight, bias, data_layout), act)


@_static
def instance_norm(
    input: Tensor,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    name: str | None = None,
) -> Tensor:
    size = _size(input, 1)
    weight, bias = _scale_and_shift("instance_norm", name, input, size, param_attr, bias_attr)
    layout = {3: "NCL", 5: "NCDHW"}.get(input.ndim, "NCHW")
    return F.instance_norm(input, weight=weight, bias=bias, eps=epsilon, data_format=layout)


@_static
def prelu(
    x: Tensor, mode: str, param_attr: Any = None, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """One slope for "all", one for each "channel", or one for each "element" of a sample."""
    if mode not in ("all", "channel", "element"):
        raise ValueError(f"prelu: mode must be 'all', 'channel' or 'element', but it is {mode!r}.")
    shape = [1, *x._shape[1:]] if mode == "element" else [1]
    if mode == "channel":
        shape = [1] * x.ndim
        shape[-1 if data_format.endswith("C") else 1] = _channels(x, data_format)
    slopes = _parameter(name or unique_name.generate("prelu"), x, shape, param_attr, 0.25)
    return add_call("prelu", lambda x, a: (x > 0).where(x, x * a), [x, slopes])


@_static
def bilinear_tensor_product(
    x: Tensor,
    y: Tensor,
    size: int,
    act: str | None = None,
    name: str | None = None,
    param_attr: Any = None,
    bias_attr: Any = None,
) -> Tensor:
    owner = name or unique_name.generate("bilinear_tensor_product")
    weight = _parameter(owner, x, [size, _size(x, 1), _size(y, 1)], param_attr)
    return _activated(F.bilinear(x, y, weight, _parameter(owner, x, [1, size], bias_attr, 0)), act)
