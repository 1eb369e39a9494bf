"""Dropout."""

from __future__ import annotations

from collections.abc import Sequence

from ..._autograd.writes import write
from ..._core import dtypes
from ..._core.errors import ShapeError
from ..._core.tensor import Tensor
from ..._ops.arguments import aliases, as_axes, tensor_argument
from ..._primitives.activation import masked_scale, multiply_add
from ..._primitives.elementwise import like, where
from ..._primitives.movement import copy
from ..._primitives.random import generator
from ._geometry import channels_first, is_channels_last
from ._operands import check_choice, floating, number

__all__ = [
    "alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout",
]  # fmt: skip

_SELU_FLOOR = -1.7580993408473766  # What `selu` tends to far below zero.


@aliases(input="x")
def dropout(
    x: Tensor,
    p: float | Tensor = 0.5,
    axis: int | Sequence[int] | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """In training, zero each element with probability `p`, or each slice along `axis`.

    The mean is kept by dividing by `1 - p` in training or, in the mode 'downscale_in_infer', by
    multiplying by it in evaluation.
    """
    p = float(p)
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p must be between 0 and 1, but got {p}.")
    check_choice("dropout", "mode", mode, "upscale_in_train", "downscale_in_infer")
    if p == 0:
        return tensor_argument("dropout", x)
    shape, upscales = floating("dropout", x)._shape, mode == "upscale_in_train"
    if training:
        if axis is not None:
            axes = as_axes("dropout", axis, x.ndim)
            shape = tuple(size if i in axes else 1 for i, size in enumerate(shape))
        kept = generator.uniform(shape, dtypes.float32) >= p
        result = masked_scale(x, kept, number(x, 1 / (1 - p) if upscales and p < 1 else 1))
    elif upscales:
        return x if inplace else copy(x)
    else:
        result = x * (1 - p)
    if inplace:
        write(x, result)
    return x if inplace else result


def _drop_channels(axes: int, x: Tensor, p: float, training: bool, data_format: str) -> Tensor:
    name = f"dropout{axes}d"
    if tensor_argument(name, x).ndim != axes + 2:
        raise ShapeError(f"{name}: the input must have {axes + 2} axes, but got {list(x._shape)}.")
    return dropout(x, p, (0, -1 if is_channels_last(name, data_format, axes) else 1), training)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels of `[batch, channels, length]`. The batch axis is optional."""
    if tensor_argument("dropout1d", input).ndim not in (2, 3):
        raise ShapeError(f"dropout1d: the input must have 2 or 3 axes, but got {[*input._shape]}.")
    return dropout(input, p, range(input.ndim - 1), training, inplace)


def dropout2d(
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Dropout of whole channels of images."""
    return _drop_channels(2, x, p, training, data_format)


def dropout3d(
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Dropout of whole channels of volumes."""
    return _drop_channels(3, x, p, training, data_format)


def _alpha_dropout(name: str, x: Tensor, p: float, training: bool, drawn_axes: int) -> Tensor:
    if not 0 <= p <= 1:
        raise ValueError(f"{name}: p must be between 0 and 1, but got {p}.")
    if not training or p == 0:
        return copy(x) if training else x
    shape = floating(name, x)._shape[:drawn_axes] + (1,) * (x.ndim - drawn_axes)
    dropped = where(generator.uniform(shape, dtypes.float32) >= p, x, like(x, _SELU_FLOOR))
    scale = ((1 - p) * (1 + p * _SELU_FLOOR**2)) ** -0.5 if p < 1 else 0
    return multiply_add(dropped, number(x, scale), number(x, -scale * p * _SELU_FLOOR))


@aliases(input="x")
def alpha_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None
) -> Tensor:
    """Dropout for `selu`, which keeps a mean of 0 and a variance of 1."""
    return _alpha_dropout("alpha_dropout", x, p, training, tensor_argument("alpha_dropout", x).ndim)


@aliases(input="x")
def feature_alpha_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None
) -> Tensor:
    """`alpha_dropout` of whole channels."""
    name = "feature_alpha_dropout"
    return _alpha_dropout(name, channels_first(name, x, False), p, training, 2)
