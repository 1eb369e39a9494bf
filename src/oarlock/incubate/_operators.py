"""Masked softmax, and marking a loss."""

from __future__ import annotations

import math

from .._core.errors import ShapeError
from .._core.tensor import Tensor
from .._ops.arguments import tensor_argument
from .._primitives.elementwise import astype, like, where
from ..nn.functional import softmax
from ..nn.functional._loss import reduced
from ..nn.functional._operands import check_choice, floating
from ..nn.functional.flash_attention import lags

__all__ = ["identity_loss", "softmax_mask_fuse", "softmax_mask_fuse_upper_triangle"]


def softmax_mask_fuse(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """`softmax(x + mask)`, in the dtype of `x`."""
    name = "softmax_mask_fuse"
    return astype(softmax(floating(name, x) + floating(name, mask)), x.dtype)


def softmax_mask_fuse_upper_triangle(x: Tensor) -> Tensor:
    """The softmax of each row of square matrices, up to the diagonal."""
    name = "softmax_mask_fuse_upper_triangle"
    if floating(name, x).ndim < 2 or x._shape[-1] != x._shape[-2]:
        raise ShapeError(f"{name}: the last two axes must be square, but got {list(x._shape)}.")
    return softmax(where(lags(*x._shape[-2:]) >= 0, x, like(x, -math.inf)))


def identity_loss(x: Tensor, reduction: str | int = "none") -> Tensor:
    """`x`, reduced. The numbers 0, 1 and 2 mean 'sum', 'mean' and 'none'."""
    name = "identity_loss"
    if not isinstance(reduction, str):
        check_choice(name, "a reduction that is not named", reduction, 0, 1, 2)
        reduction = ("sum", "mean", "none")[reduction]
    return reduced(name, tensor_argument(name, x), reduction.lower())
