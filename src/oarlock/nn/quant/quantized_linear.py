"""Linear maps whose weights are stored in 8 or 4 bits."""

from __future__ import annotations

from ..._core.dtypes import DType, DTypeLike, as_dtype, float32, int8, int32
from ..._core.errors import DTypeError, ShapeError
from ..._core.tensor import Tensor
from ..._core.views import detach
from ..._ops.arguments import tensor_argument
from ..._primitives.elementwise import astype, floor, keep, like, sign, where
from ..._primitives.movement import copy, reshape
from ..._primitives.packed import TILE, packed, packed_matmul, unpacked
from ..._primitives.reduction import reduce_max
from ..functional._operands import check_choice, floating

__all__ = ["llm_int8_linear", "weight_dequantize", "weight_only_linear", "weight_quantize"]

_BITS = {"weight_only_int8": 8, "weight_only_int4": 4, "llm.int8": 8}


def _group_count(name: str, inputs: int, outputs: int, algo: str, group_size: int) -> int:
    width = 16 // _BITS[algo]
    if algo != "llm.int8" and (inputs % TILE or outputs % width):
        raise ShapeError(
            f"{name}: the inputs must divide by {TILE} and the outputs by {width}, but got "
            f"{inputs} and {outputs}."
        )
    if group_size > 0 and inputs % group_size:
        raise ShapeError(f"{name}: {inputs} inputs do not divide into groups of {group_size}.")
    return inputs // group_size if group_size > 0 else 1


def _check(name: str, x: Tensor, algo: str, arch: int | None, group_size: int) -> None:
    check_choice(name, "algo", algo, *_BITS)
    check_choice(name, "arch", arch, None, 75, 80, 86, 89)
    check_choice(name, "group_size", group_size, -1, 64, 128)
    if tensor_argument(name, x).ndim != 2:
        raise ShapeError(f"{name}: the weight must be a matrix, but got {list(x._shape)}.")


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
    count, tiled = _group_count(name, inputs, outputs, algo, group_size), algo != "llm.int8"
    groups = reshape(astype(detach(x), float32), shape=(count, inputs // count, outputs))
    stored = x.dtype if tiled else float32
    levels, scale = _quantized(groups, 1, bits, stored)
    scale = reshape(scale, shape=(count, outputs) if group_size > 0 else (outputs,))
    levels = reshape(astype(levels, int32), shape=x._shape)
    return packed(levels, bits, tiled), copy(astype(scale, stored))


def _scales(name: str, x: Tensor, scale: Tensor | None, algo: str, group_size: int) -> Tensor:
    """`scale`, if it suits the packed weight `x`."""
    if x.dtype is not int8:
        raise DTypeError(f"{name}: the weight must be int8, but got {x.dtype._label}.")
    inputs, outputs = x._shape[1], x._shape[0] * 8 // _BITS[algo]
    shape = _group_count(name, inputs, outputs, algo, group_size), outputs
    wanted = shape if group_size > 0 else shape[1:]
    if scale is None or scale._shape != wanted:
        raise ShapeError(f"{name}: this weight needs a scale of shape {list(wanted)}.")
    return scale


def _input(name: str, x: Tensor, weight: Tensor) -> Tensor:
    if floating(name, x)._shape[-1:] != weight._shape[1:]:
        raise ShapeError(
            f"{name}: the weight takes {weight._shape[1]} inputs, but x has shape {list(x._shape)}."
        )
    return x


def _linear(x: Tensor, weight: Tensor, scale: Tensor, bias: Tensor | None, algo: str) -> Tensor:
    if x.ndim == 1:
        return _linear(x[None], weight, scale, bias, algo)[0]
    settings = {"bits": _BITS[algo], "tiled": algo != "llm.int8"}
    if bias is not None and bias._shape == scale._shape[-1:] and bias.dtype is x.dtype:
        return packed_matmul(x, weight, scale, bias, **settings)
    result = packed_matmul(x, weight, scale, **settings)
    return result if bias is None else result + bias


def weight_dequantize(
    x: Tensor,
    scale: Tensor,
    algo: str = "weight_only_int8",
    out_dtype: DTypeLike = "float16",
    group_size: int = -1,
) -> Tensor:
    """The `[inputs, outputs]` weight that the results of `weight_quantize` stand for."""
    _check("weight_dequantize", x, algo, None, group_size)
    scale = _scales("weight_dequantize", x, scale, algo, group_size)
    return astype(unpacked(x, scale, _BITS[algo], algo != "llm.int8"), as_dtype(out_dtype))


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
    scale = _scales(name, weight, weight_scale, algo, group_size)
    return _linear(_input(name, x, weight), weight, scale, bias, algo)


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
    wide = astype(_input(name, x, weight), float32)
    is_outlier = reduce_max(abs(wide), axes=tuple(range(last))) > threshold
    levels, scale = _quantized(keep(~is_outlier, wide), last, 8)
    rounded = where(is_outlier, wide, levels * scale)
    scale = _scales(name, weight, weight_scale, "llm.int8", -1)
    result = astype(_linear(rounded, weight, scale, None, "llm.int8"), x.dtype)
    return result if bias is None else result + bias
