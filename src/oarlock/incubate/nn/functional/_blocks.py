"""Products, normalisation and dropout, with the biases and residuals around them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from ...._core.dtypes import bfloat16, float16, float32
from ...._core.errors import DTypeError
from ...._core.tensor import Tensor
from ...._ops.arguments import as_axis, tensor_argument
from ...._ops.joining import chunk
from ...._ops.linalg import matmul
from ...._ops.operands import widen
from ...._ops.reductions import mean, var
from ...._primitives.elementwise import astype
from ...._primitives.movement import reshape
from ....nn import functional as F
from ....nn.functional._operands import check_choice, floating, refuse

__all__ = [
    "fused_bias_act", "fused_bias_dropout_residual_layer_norm", "fused_dropout_add",
    "fused_feedforward", "fused_layer_norm", "fused_linear", "fused_linear_activation",
    "fused_matmul_bias", "fused_rms_norm", "fused_rms_norm_ext",
]  # fmt: skip


def _geglu(x: Tensor) -> Tensor:
    gate, value = chunk(x, 2, -1)
    return F.gelu(gate) * value


_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "relu": F.relu,
    "gelu": F.gelu,
    "geglu": _geglu,
    "swiglu": F.swiglu,
}


def _activated(name: str, activation: str, x: Tensor) -> Tensor:
    check_choice(name, "the activation", activation, *_ACTIVATIONS)
    return _ACTIVATIONS[activation](x)


_COMPUTE_DTYPES = {"fp16": float16, "bf16": bfloat16, "fp32": float32}


def check_compute_dtype(name: str, x: Tensor, compute_dtype: str) -> None:
    """It names the dtype of `x`. Only quantised integers, which are refused, could differ."""
    check_choice(name, "compute_dtype", compute_dtype, "default", *_COMPUTE_DTYPES)
    if floating(name, x).dtype is not _COMPUTE_DTYPES.get(compute_dtype, x.dtype):
        raise DTypeError(
            f"{name}: compute_dtype is {compute_dtype!r}, but the input is {x.dtype._label}. "
            "Cast the input, or give 'default'."
        )


def plus(x: Tensor, other: Tensor | None) -> Tensor:
    """`x + other`, if there is one."""
    return x if other is None else x + astype(other, x.dtype)


def normalized(x: Tensor, scale: Tensor | None, bias: Tensor | None, epsilon: float) -> Tensor:
    """Layer normalisation of the last axis."""
    return F.layer_norm(x, x._shape[-1], scale, bias, epsilon)


def fused_matmul_bias(
    x: Tensor,
    y: Tensor,
    bias: Tensor | None = None,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
) -> Tensor:
    """`matmul`, plus `bias`."""
    if not (transpose_x or transpose_y):
        return F.linear(x, y, bias)
    return plus(matmul(x, y, transpose_x, transpose_y), bias)


def fused_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    transpose_weight: bool = False,
    name: str | None = None,
) -> Tensor:
    """`linear`. With `transpose_weight`, the weight is [out, in]."""
    return fused_matmul_bias(x, weight, bias, False, transpose_weight)


def fused_linear_activation(
    x: Tensor,
    y: Tensor,
    bias: Tensor | None,
    trans_x: bool = False,
    trans_y: bool = False,
    activation: str | None = None,
) -> Tensor:
    """`fused_matmul_bias`, then an activation such as 'relu' or 'gelu'."""
    product = fused_matmul_bias(x, y, bias, trans_x, trans_y)
    return _activated("fused_linear_activation", activation or "none", product)


def fused_bias_act(
    x: Tensor,
    bias: Tensor | None = None,
    dequant_scales: Tensor | None = None,
    shift: Tensor | None = None,
    smooth: Tensor | None = None,
    act_method: str = "gelu",
    compute_dtype: str = "default",
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> Tensor:
    """An activation of `x + bias`. Quantising is not supported."""
    name = "fused_bias_act"
    refuse(
        name, dequant_scales=dequant_scales, shift=shift, smooth=smooth, quant_scale=quant_scale > 0
    )
    check_compute_dtype(name, x, compute_dtype)
    return _activated(name, act_method, plus(x, bias))


def fused_dropout_add(
    x: Tensor,
    y: Tensor,
    p: float = 0.5,
    training: bool = True,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """`dropout(x) + y`."""
    return F.dropout(x, p, training=training, mode=mode) + y


def fused_bias_dropout_residual_layer_norm(
    x: Tensor,
    residual: Tensor,
    bias: Tensor | None = None,
    ln_scale: Tensor | None = None,
    ln_bias: Tensor | None = None,
    dropout_rate: float = 0.5,
    ln_epsilon: float = 1e-05,
    training: bool = True,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """`layer_norm(residual + dropout(x + bias))`."""
    total = fused_dropout_add(plus(x, bias), residual, dropout_rate, training, mode)
    return normalized(total, ln_scale, ln_bias, ln_epsilon)


def fused_feedforward(
    x: Tensor,
    linear1_weight: Tensor,
    linear2_weight: Tensor,
    linear1_bias: Tensor | None = None,
    linear2_bias: Tensor | None = None,
    ln1_scale: Tensor | None = None,
    ln1_bias: Tensor | None = None,
    ln2_scale: Tensor | None = None,
    ln2_bias: Tensor | None = None,
    dropout1_rate: float = 0.5,
    dropout2_rate: float = 0.5,
    activation: str = "relu",
    ln1_epsilon: float = 1e-05,
    ln2_epsilon: float = 1e-05,
    pre_layer_norm: bool = False,
    training: bool = True,
    mode: str = "upscale_in_train",
    ring_id: int = -1,
    add_residual: bool = True,
    name: str | None = None,
) -> Tensor:
    """A transformer's feed-forward part, normalised by `ln1` before it or else by `ln2` after."""
    refuse("fused_feedforward", ring_id=ring_id >= 0)
    drop = functools.partial(F.dropout, training=training, mode=mode)
    hidden = normalized(x, ln1_scale, ln1_bias, ln1_epsilon) if pre_layer_norm else x
    hidden = _activated(
        "fused_feedforward", activation, F.linear(hidden, linear1_weight, linear1_bias)
    )
    hidden = F.linear(drop(hidden, dropout1_rate), linear2_weight, linear2_bias)
    hidden = plus(drop(hidden, dropout2_rate), x if add_residual else None)
    return hidden if pre_layer_norm else normalized(hidden, ln2_scale, ln2_bias, ln2_epsilon)


def _rows(name: str, x: Tensor, begin_norm_axis: int) -> Tensor:
    axis = as_axis(name, begin_norm_axis, x.ndim)
    return reshape(x, shape=(math.prod(x._shape[:axis]), math.prod(x._shape[axis:])))


def fused_rms_norm(
    x: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor | None,
    epsilon: float,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor]:
    """`rms_norm` of `x + bias + residual`, from `begin_norm_axis` on, and that sum."""
    name = "fused_rms_norm"
    refuse(name, quant_scale=quant_scale > 0)
    total = plus(plus(tensor_argument(name, x), bias), residual)
    rows = _rows(name, total, begin_norm_axis)
    result = plus(F.rms_norm(rows, rows._shape[1], norm_weight, epsilon)[0], norm_bias)
    return reshape(result, shape=total._shape), total


def fused_rms_norm_ext(
    x: Tensor, scale: Tensor, epsilon: float = 1e-05, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """`rms_norm` of the last axis."""
    return F.rms_norm(x, x._shape[-1], scale, epsilon)


def fused_layer_norm(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    epsilon: float,
    residual_alpha: float = 1.0,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`layer_norm` of `x + bias + residual_alpha * residual`, from `begin_norm_axis` on.

    Then that sum, and each row's mean and inverse deviation. As in Paddle, the sum is not
    normalised if `norm_weight` and `norm_bias` are both None.
    """
    name = "fused_layer_norm"
    refuse(name, quant_scale=quant_scale > 0)
    total = plus(tensor_argument(name, x), bias)
    total = total if residual is None else plus(total, residual * residual_alpha)
    result = rows = _rows(name, total, begin_norm_axis)
    if norm_weight is not None or norm_bias is not None:
        result = normalized(rows, norm_weight, norm_bias, epsilon)
    factor = (var(widen(rows), 1, unbiased=False) + epsilon) ** -0.5
    return reshape(result, shape=total._shape), total, mean(widen(rows), 1), factor
