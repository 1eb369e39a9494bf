"""Linear maps whose weights are stored in 8 or 4 bits. They save memory, not time."""

from __future__ import annotations

from ..._core.dtypes import DType, DTypeLike, as_dtype, float32, int8, int32
from ..._core.errors import DTypeError, ShapeError
from ..._core.tensor import Tensor
from ..._core.views import detach
from ..._ops.arguments import tensor_argument
from ..._primitives.elementwise import astype, floor, keep, like, sign, where
from ..._primitives.movement import concat, copy, narrow, reshape, transpose
from ..._primitives.reduction import reduce_max
from ..functional._common import as_column, linear
from ..functional._operands import check_choice, floating
from ..functional._shuffle import regroup

__all__ = ["llm_int8_linear", "weight_dequantize", "weight_only_linear", "weight_quantize"]

_BITS = {"weight_only_int8": 8, "weight_only_int4": 4, "llm.int8": 8}

# Paddle stores weights in the tiles that its GPU kernels read, and so its checkpoints hold them.
_TILE_ORDER = (4, 0, 5, 1, 3, 2)


def _tiles(name: str, inputs: int, outputs: int, bits: int) -> tuple[int, ...]:
    """The axes into which `[inputs, outputs]` is split, before they are put in `_TILE_ORDER`."""
    width = 16 // bits
    if inputs % 64 or outputs % width:
        raise ShapeError(
            f"{name}: the inputs must divide by 64 and the outputs by {width}, but got {inputs} "
            f"and {outputs}."
        )
    return inputs // 64, 8 // width, width, 8, outputs // width, width


def _check(name: str, x: Tensor, algo: str, arch: int | None, group_size: int) -> None:
    check_choice(name, "algo", algo, *_BITS)
    check_choice(name, "arch", arch, None, 75, 80, 86, 89)
    check_choice(name, "group_size", group_size, -1, 64, 128)
    if tensor_argument(name, x).ndim != 2:
        raise ShapeError(f"{name}: the weight must be a matrix, but got {list(x._shape)}.")


def _grouped(name: str, x: Tensor, group_size: int) -> Tensor:
    """`[inputs, outputs]` as `[groups, inputs in each, outputs]`."""
    inputs, outputs = x._shape
    if group_size > 0 and inputs % group_size:
        raise ShapeError(f"{name}: {inputs} inputs do not divide into groups of {group_size}.")
    sizes = (inputs // group_size, group_size) if group_size > 0 else (1, inputs)
    return reshape(x, shape=(*sizes, outputs))


def _quantized(x: Tensor, axis: int, bits: int, stored: DType = float32) -> tuple[Tensor, Tensor]:
    """Whole numbers, rounded half away from zero, and the scale that they share along `axis`."""
    most = 2 ** (bits - 1) - 1
    scale = astype(astype(reduce_max(abs(x), axes=(axis,)) / most, stored), float32)
    sizes = floor(abs(x) / where(scale > 0, scale, like(x, 1)) + 0.5)
    return sign(x) * sizes.clip(max=most), scale


def weight_quantize(
    x: Tensor, algo: str = "weight_only_int8", arch: int | None = None, group_size: int = -1
) -> tuple[Tensor, Tensor]:
    """`[inputs, outputs]` packed into int8, and a scale for each output, or each group of it."""
    name = "weight_quantize"
    _check(name, floating(name, x), algo, arch, group_size)
    (inputs, outputs), bits = x._shape, _BITS[algo]
    groups = _grouped(name, astype(detach(x), float32), group_size)
    levels, scale = _quantized(groups, 1, bits, float32 if algo == "llm.int8" else x.dtype)
    scale = reshape(scale, shape=(scale._shape[0], outputs) if group_size > 0 else (outputs,))
    levels = reshape(astype(levels, int32), shape=x._shape)
    if algo == "llm.int8":
        return astype(copy(transpose(levels, axes=(1, 0))), int8), scale
    shape = (outputs * bits // 8, inputs, 8 // bits)
    codes = regroup(
        levels + 2 ** (bits - 1), _tiles(name, inputs, outputs, bits), _TILE_ORDER, shape
    )
    packed = narrow(codes, 2, 0) if bits == 8 else narrow(codes, 2, 0) + 16 * narrow(codes, 2, 1)
    return astype(packed, int8), astype(scale, x.dtype)


def _dequantized(name: str, x: Tensor, scale: Tensor | None, algo: str, group_size: int) -> Tensor:
    if x.dtype is not int8:
        raise DTypeError(f"{name}: the weight must be int8, but got {x.dtype._label}.")
    bits = _BITS[algo]
    shape = (x._shape[1], x._shape[0] * 8 // bits)
    if algo == "llm.int8":
        levels = transpose(x, axes=(1, 0))
    else:
        codes, tiles = astype(x, int32) % 256, _tiles(name, *shape, bits)
        if bits == 4:
            codes = concat(as_column(codes % 16), as_column(codes // 16), axis=2)
        stored, order = (tiles[i] for i in _TILE_ORDER), map(_TILE_ORDER.index, range(6))
        levels = regroup(codes, tuple(stored), tuple(order), shape) - 2 ** (bits - 1)
    groups = _grouped(name, astype(levels, float32), group_size)
    wanted = (groups._shape[0], shape[1]) if group_size > 0 else shape[1:]
    if scale is None or scale._shape != wanted:
        raise ShapeError(f"{name}: this weight needs a scale of shape {list(wanted)}.")
    scale = reshape(astype(scale, float32), shape=(groups._shape[0], 1, shape[1]))
    return reshape(groups * scale, shape=shape)


def weight_dequantize(
    x: Tensor,
    scale: Tensor,
    algo: str = "weight_only_int8",
    out_dtype: DTypeLike = "float16",
    group_size: int = -1,
) -> Tensor:
    """The `[inputs, outputs]` weight that the results of `weight_quantize` stand for."""
    _check("weight_dequantize", x, algo, None, group_size)
    return astype(
        _dequantized("weight_dequantize", x, scale, algo, group_size), as_dtype(out_dtype)
    )


def weight_only_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    weight_scale: Tensor | None = None,
    weight_dtype: str = "int8",
    arch: int | None = None,
    group_size: int = -1,
) -> Tensor:
    """`linear`, with the results of `weight_quantize` as its weight."""
    name, algo = "weight_only_linear", f"weight_only_{weight_dtype}"
    check_choice(name, "weight_dtype", weight_dtype, "int8", "int4")
    _check(name, weight, algo, arch, group_size)
    weight = _dequantized(name, weight, weight_scale, algo, group_size)
    return linear(x, astype(weight, floating(name, x).dtype), bias)


def llm_int8_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    weight_scale: Tensor | None = None,
    threshold: float = 6.0,
) -> Tensor:
    """`linear` with each row of `x` in 8 bits too, but for features that exceed `threshold`."""
    name, last = "llm_int8_linear", floating("llm_int8_linear", x).ndim - 1
    _check(name, weight, "llm.int8", None, -1)
    wide = astype(x, float32)
    is_outlier = reduce_max(abs(wide), axes=tuple(range(last))) > threshold
    levels, scale = _quantized(keep(~is_outlier, wide), last, 8)
    weight = _dequantized(name, weight, weight_scale, "llm.int8", -1)
    result = astype(linear(where(is_outlier, wide, levels * scale), weight), x.dtype)
    return result if bias is None else result + bias
