"""Activations, convolutions, pooling and attention for sparse tensors."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._core.errors import ShapeError
from ..._core.tensor import Tensor
from ..._ops import public as ops
from ..._ops.arguments import as_axis, tensor_argument
from ..._primitives.indexing import gather, spread
from ...geometric._messages import pooled
from ...nn import functional as F
from ...nn.functional._geometry import Padding, Sizes, as_pads, per_axis
from ...nn.functional._operands import check_choice
from .._elementwise import add, unary
from .._pattern import index
from .._products import masked_matmul, matmul
from .._tensor import SparseTensor, distinct, sparse_argument
from ._windows import Geometry, windows

__all__ = [
    "attention", "conv2d", "conv3d", "leaky_relu", "max_pool3d", "relu", "relu6", "softmax",
    "subm_conv2d", "subm_conv2d_igemm", "subm_conv3d", "subm_conv3d_igemm",
]  # fmt: skip

FORMATS = {2: "NHWC", 3: "NDHWC"}

relu, relu6 = unary(F.relu), unary(F.relu6)


def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """`x`, with its negative elements multiplied by `negative_slope`."""
    return sparse_argument("leaky_relu", x)._map(lambda z: F.leaky_relu(z, negative_slope))


def softmax(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The softmax of the stored elements along `axis`. The others count as minus infinity."""
    x = distinct(sparse_argument("softmax", x))
    axis, pattern, values = as_axis("softmax", axis, x.ndim), x._pattern, x._values
    if axis >= len(pattern.sizes):
        return x._with(F.softmax(values, axis - x.ndim))
    keys = pattern.keys - pattern.indices[axis] * math.prod(pattern.sizes[axis + 1 :])
    lines, places = np.unique(keys, return_inverse=True)
    ids = index(places)
    powers = ops.exp(values - gather(pooled(values.detach(), ids, len(lines), "max"), ids))
    return x._with(powers / gather(pooled(powers, ids, len(lines), "sum"), ids))


def _points(name: str, x: Tensor, axes: int, data_format: str) -> SparseTensor:
    check_choice(name, "data_format", data_format, FORMATS[axes])
    x = sparse_argument(name, x, "COO")
    if (x.sparse_dim(), x.dense_dim()) != (axes + 1, 1):
        raise ShapeError(
            f"{name}: expected {axes + 1} sparse axes and then dense channels, but got the shape "
            f"{[*x.shape]} with {x.sparse_dim()} sparse axes."
        )
    return distinct(x)


def convolve(
    name: str,
    axes: int,
    keeps_points: bool,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
    data_format: str,
) -> Tensor:
    """Each tap of the kernel is one dense product, of the values that it meets."""
    x, shape = _points(name, x, axes, data_format), tensor_argument(name, weight).shape
    check_choice(name, "groups", groups, 1)
    if len(shape) != axes + 2 or shape[-2] != x.shape[-1] or 0 in shape:
        raise ShapeError(
            f"{name}: the weight must be [*kernel, {x.shape[-1]}, out], but got {[*shape]}."
        )
    kernel, stride = tuple(shape[:-2]), per_axis(name, "stride", stride, axes)
    dilation = per_axis(name, "dilation", dilation, axes)
    spans = tuple((size - 1) * step + 1 for size, step in zip(kernel, dilation))
    pads = as_pads(name, padding, x._pattern.sizes[1:], spans, stride, True)
    if keeps_points:
        check_choice(name, "stride", max(stride), 1)
        pads = tuple((span // 2, (span - 1) // 2) for span in spans)
    found = windows(name, x._pattern, Geometry(kernel, stride, dilation, pads, keeps_points))
    met = gather(x._values, index(np.concatenate(found.sources)))
    pairs = zip(met.split(list(map(len, found.sources))), weight.flatten(0, -3).unbind())
    terms = ops.concat([rows @ tap for rows, tap in pairs])
    values = spread(terms, (found.pattern.indices.shape[1], shape[-1]), index(found.targets))
    result = SparseTensor(found.pattern, values)
    return result if bias is None else add(result, bias)


def _plain(axes: int) -> Callable[..., Tensor]:
    def conv(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        data_format: str = FORMATS[axes],
        name: str | None = None,
    ) -> Tensor:
        """A result wherever the window meets a value. `weight` is `[*kernel, in, out]`."""
        settings = (stride, padding, dilation, groups, data_format)
        return convolve(conv.__name__, axes, False, x, weight, bias, *settings)

    conv.__name__ = conv.__qualname__ = f"conv{axes}d"
    return conv


def _submanifold(axes: int) -> Callable[..., Tensor]:
    def conv(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        data_format: str = FORMATS[axes],
        key: str | None = None,
        name: str | None = None,
    ) -> Tensor:
        """A result wherever `x` has a value, with the window centred there, whatever `padding`."""
        settings = (stride, padding, dilation, groups, data_format)
        return convolve(conv.__name__, axes, True, x, weight, bias, *settings)

    conv.__name__ = conv.__qualname__ = f"subm_conv{axes}d"
    return conv


conv2d, conv3d = _plain(2), _plain(3)
subm_conv2d = subm_conv2d_igemm = _submanifold(2)
subm_conv3d = subm_conv3d_igemm = _submanifold(3)


def max_pool3d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: str = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """The largest stored value in each window that has one."""
    name = "max_pool3d"
    x, kernel = _points(name, x, 3, data_format), per_axis(name, "kernel_size", kernel_size, 3)
    stride = kernel if stride is None else per_axis(name, "stride", stride, 3)
    pads = as_pads(name, padding, x._pattern.sizes[1:], kernel, stride, True)
    found = windows(name, x._pattern, Geometry(kernel, stride, (1, 1, 1), pads, False, ceil_mode))
    met, count = gather(x._values, index(np.concatenate(found.sources))), len(found.pattern.keys)
    return SparseTensor(found.pattern, pooled(met, index(found.targets), count, "max"))


def _is_visible(what: str, mask: Tensor, shape: list[int]) -> np.ndarray:
    if tensor_argument("attention", mask).shape != shape:
        raise ShapeError(f"attention: {what} must have the shape {shape}, but has {[*mask.shape]}.")
    return (mask != 0).numpy()


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_mask: Tensor,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Attention over `[batch, heads, length, width]`, between the pairs that `sparse_mask` stores.

    That is `[batch * heads, queries, keys]`. Zeros in `key_padding_mask`, which is `[batch, keys]`,
    and in `attn_mask`, which is `[queries, keys]`, hide more. A query that sees no key gets zeros.
    """
    mask = distinct(sparse_argument("attention", sparse_mask))
    shapes = [[*tensor_argument("attention", x).shape] for x in (query, key, value)]
    if {*map(len, shapes)} != {4} or mask._pattern.indices.shape[0] != 3:
        raise ShapeError(
            f"attention: expected three tensors of 4 axes and a mask of 3, but got {shapes} and "
            f"{[*mask.shape]}."
        )
    (batch, heads, queries, width), keys = shapes[0], shapes[1][2]
    if mask.shape != (wanted := [batch * heads, queries, keys]):
        raise ShapeError(f"attention: sparse_mask must be {wanted}, but is {[*mask.shape]}.")
    matrices, rows, columns = mask._pattern.indices
    kept = np.ones(len(rows), bool)
    if key_padding_mask is not None:
        is_real = _is_visible("key_padding_mask", key_padding_mask, [batch, keys])
        kept &= is_real[matrices // heads, columns]
    if attn_mask is not None:
        kept &= _is_visible("attn_mask", attn_mask, [queries, keys])[rows, columns]
    if not kept.all():
        pattern = replace(mask._pattern, indices=mask._pattern.indices[:, kept])
        mask = SparseTensor(pattern, mask._values)
    scores = masked_matmul(query.flatten(0, 1) / math.sqrt(width), key.flatten(0, 1).mT, mask)
    return matmul(softmax(scores), value.flatten(0, 1)).unflatten(0, [batch, heads])
