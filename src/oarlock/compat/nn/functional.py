"""The functions of layers, with PyTorch's conventions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..._core.errors import ShapeError
from ..._core.tensor import Tensor
from ..._core.views import as_whole
from ..._ops.arguments import as_ints, tensor_argument
from ..._ops.permuting import swapaxes
from ..._primitives.movement import copy, reshape
from ...nn import functional
from ...tensor.compat_softmax import softmax

__all__ = ["linear", "pad", "scaled_dot_product_attention", "softmax", "unfold"]


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, for a weight of shape `[out, in]`."""
    return functional.linear(input, tensor_argument("linear", weight).T, bias)


def pad(
    input: Tensor, pad: Tensor | Sequence[int], mode: str = "constant", value: float | None = 0.0
) -> Tensor:
    """`input` with margins, given as (before, after) pairs that start at the last axis."""
    margins, shape = as_ints("pad", pad), tensor_argument("pad", input)._shape
    count = len(margins) // 2
    if len(margins) % 2 or count > len(shape):
        raise ShapeError(f"pad: {list(margins)} are not pairs for the axes of {list(shape)}.")
    if not count:
        return copy(input)
    if mode == "constant":
        margins += (0, 0) * (len(shape) - count)
        return functional.pad(input, margins, mode, value or 0, pad_from_left_axis=False)
    stacked = reshape(input, shape=(math.prod(shape[:-count]), 1, *shape[-count:]))
    result = functional.pad(stacked, margins, mode)
    return reshape(result, shape=shape[:-count] + result._shape[2:])


def unfold(
    input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    """Each window of an image as a column."""
    given = (as_ints("unfold", each) for each in (kernel_size, stride, padding, dilation))
    pairs = (list(each * 2 if len(each) == 1 else each) for each in given)
    return functional.unfold(input, *pairs)  # type: ignore[attr-defined,unused-ignore]


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Attention on `[batch, heads, length, width]`, where the batch axis is optional."""
    query, key, value = (swapaxes(x, -3, -2) for x in (query, key, value))
    result = functional.scaled_dot_product_attention(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )
    return as_whole(swapaxes(result, -3, -2))
