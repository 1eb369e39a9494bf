"""Weights of 8 or 4 bits, packed into int8, and products with them.

*Tiled* ones lie in the order that Paddle's GPU kernels read, since its checkpoints hold them so. A
tile has 64 inputs of `16 // bits` outputs, as codes that are `2 ** (bits - 1)` above their levels.
Others are plain levels of 8 bits, `[outputs, inputs]`.
"""

from __future__ import annotations

import math

from .._core.dtypes import FLOATING, int8, int32, widened
from .._core.errors import DTypeError
from .._core.shapes import Shape, Spec, common_dtype, require
from .._core.tensor import Tensor
from .composite import decomposed
from .elementwise import astype
from .matmul import matmul
from .movement import concat, copy, narrow, reshape, transpose

TILE = 64
_TILE_ORDER = (4, 0, 5, 1, 3, 2)


def _tiles(inputs: int, outputs: int, bits: int) -> Shape:
    """The axes into which `[inputs, outputs]` is split, before they are put in `_TILE_ORDER`."""
    width = 16 // bits
    return inputs // TILE, 8 // width, width, 8, outputs // width, width


def packed(levels: Tensor, bits: int, tiled: bool) -> Tensor:
    """From int32 `[inputs, outputs]`."""
    if not tiled:
        return astype(copy(transpose(levels, axes=(1, 0))), int8)
    inputs, outputs = levels._shape
    codes = reshape(levels + 2 ** (bits - 1), shape=_tiles(inputs, outputs, bits))
    shape = (outputs * bits // 8, inputs, 8 // bits)
    codes = reshape(copy(transpose(codes, axes=_TILE_ORDER)), shape=shape)
    low = narrow(codes, 2, 0)
    return astype(low if bits == 8 else low + 16 * narrow(codes, 2, 1), int8)


def unpacked(weight: Tensor, scale: Tensor, bits: int, tiled: bool) -> Tensor:
    """As `[inputs, outputs]`, in float32 at least. `scale` has a row for each group, or is one."""
    groups, outputs, inputs = math.prod(scale._shape[:-1]), scale._shape[-1], weight._shape[1]
    if tiled:
        codes = astype(reshape(weight, shape=(*weight._shape, 1)), int32) % 256
        codes = concat(codes % 16, codes // 16, axis=2) if bits == 4 else codes
        tiles, order = _tiles(inputs, outputs, bits), tuple(map(_TILE_ORDER.index, range(6)))
        codes = reshape(codes, shape=tuple(tiles[axis] for axis in _TILE_ORDER))
        levels = transpose(codes, axes=order) - 2 ** (bits - 1)
    else:
        levels = transpose(weight, axes=(1, 0))
    scale = reshape(astype(scale, widened(scale.dtype)), shape=(groups, 1, outputs))
    levels = reshape(copy(astype(levels, scale.dtype)), shape=(groups, inputs // groups, outputs))
    return reshape(levels * scale, shape=(inputs, outputs))


def _infer(x: Spec, weight: Spec, scale: Spec, *bias: Spec, bits: int, tiled: bool) -> Spec:
    if weight.dtype is not int8:
        raise DTypeError("the weight must be int8")
    common_dtype(FLOATING, scale)
    require(bits == 8 or (bits == 4 and tiled), f"there are no such weights of {bits} bits")
    require(len(weight.shape) == 2, "the weight must be a matrix")
    inputs, outputs = weight.shape[1], weight.shape[0] * 8 // bits
    groups = math.prod(scale.shape[:-1])
    require(len(x.shape) > 1 and x.shape[-1] == inputs, "x must have a column for each input")
    require(groups and scale.shape[-1:] == (outputs,), "each output needs a scale")
    fits = inputs % (groups * TILE) == 0 and outputs % (16 // bits) == 0
    require(fits if tiled else groups == 1, "the weight and its groups must be whole tiles")
    require(all(each.shape == (outputs,) for each in bias), "each output needs one bias")
    return Spec((*x.shape[:-1], outputs), common_dtype(FLOATING, x, *bias))


def _product(
    x: Tensor, weight: Tensor, scale: Tensor, *bias: Tensor, bits: int, tiled: bool
) -> Tensor:
    matrix = astype(unpacked(weight, scale, bits, tiled), x.dtype)
    return matmul(x, matrix, *bias, transpose_x=False, transpose_y=False)


packed_matmul = decomposed("packed_matmul", "*operands -> out", infer=_infer, function=_product)
