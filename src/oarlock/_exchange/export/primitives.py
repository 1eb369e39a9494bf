"""Our primitives as Paddle's operators. A lowering gets values, and settings that may be open."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core.dims import is_open, surely
from ..._core.dtypes import DType, float32, int32, int64, real_part
from ..._core.shapes import Shape, Spec, broadcast_shapes
from ..._formats.programs import Tagged
from ..._operators import OPERATORS
from ..._ops.arguments import Function
from ..._primitives import random
from .builder import PLACE, Builder, Value, double, dtype_attribute, int64s
from .errors import NoCounterpart

LOWERINGS: dict[str, Callable[..., Any]] = {}

_ELEMENTWISE = """abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_not bitwise_or
    bitwise_xor ceil complex conj cos cosh divide equal erf erfinv exp expm1 floor floor_divide
    greater_equal greater_than hardswish imag less_equal less_than lgamma log log1p maximum minimum
    multiply nextafter not_equal real relu remainder rsqrt sigmoid sign silu sin sinh sqrt subtract
    tan tanh trunc"""


def lowers(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return register


def number_in(x: Value) -> float:
    if x.constant is None or x.constant.size != 1:
        raise NoCounterpart("a setting of it is a tensor")
    return float(x.constant.item())


def expanded(b: Builder, x: Value, shape: Sequence[Any]) -> Value:
    own = [None] * (len(shape) - x.ndim) + list(x.shape)
    kept = [have is not None and surely(have == size) for have, size in zip(own, shape)]
    if all(kept):
        return x
    if not x.ndim and is_open([*shape]):
        kind = dtype_attribute(x.dtype)
        return b.op(
            "full_with_tensor", x, b.ints(shape), gives=Spec((*shape,), x.dtype), dtype=kind
        )
    sizes = [-1 if same else size for same, size in zip(kept, shape)]
    return b.op("expand", x, b.ints(sizes), gives=Spec(tuple(shape), x.dtype))


def together(b: Builder, *values: Value) -> list[Value]:
    """`values`, broadcast to one shape."""
    shape = broadcast_shapes(*(x.shape for x in values))
    return [expanded(b, x, shape) for x in values]


def _plainly(name: str, b: Builder, *operands: Value) -> Value:
    return b.op(name, *operands)


def _reduce(name: str, b: Builder, x: Value, *, axes: Sequence[int]) -> Value:
    if not axes:
        return x
    extras: Any = {"sum": {"dtype": dtype_attribute(x.dtype)}, "prod": {"reduce_all": False}}
    if x.dtype._kind == "bool":
        return b.op("any" if name in ("max", "sum") else "all", x, axis=int64s(axes), keepdim=True)
    return b.cast(b.op(name, x, b.ints(axes), **extras.get(name, {}), keepdim=True), x.dtype)


def _position(name: str, b: Builder, x: Value, *, axis: int) -> Value:
    along, kind = b.setting(axis, int64), dtype_attribute(int64)
    return b.op(name, x, along, keepdims=True, flatten=False, dtype=kind)


def _sorted(which: int, b: Builder, x: Value, *, axis: int, descending: bool = False) -> Value:
    return b.op("argsort", x, axis=axis, descending=descending, stable=True)[which]


def _named(name: str) -> str:
    if name not in OPERATORS:
        raise NoCounterpart(f"its step {name} has no counterpart")
    return name


def _shift(name: str, b: Builder, x: Value, y: Value) -> Value:
    return b.op(name, x, y, is_arithmetic=True)


LOWERINGS.update({name: functools.partial(_plainly, name) for name in _ELEMENTWISE.split()})
LOWERINGS.update({name: functools.partial(_reduce, name) for name in ("max", "min", "prod", "sum")})
LOWERINGS.update({name: functools.partial(_position, name) for name in ("argmax", "argmin")})
LOWERINGS.update(
    argsort=functools.partial(_sorted, 1),
    bessel_i=lambda b, x, *, order, scaled: b.op(_named(f"i{order}" + "e" * scaled), x),
    bincount=lambda b, x, weights=None, *, minlength: b.op(
        "bincount", x, weights, b.setting(minlength, int32)
    ),
    bitwise_left_shift=functools.partial(_shift, "bitwise_left_shift"),
    bitwise_right_shift=functools.partial(_shift, "bitwise_right_shift"),
    bounded=lambda b, x, **_: x,
    broadcast=lambda b, x, *, shape: expanded(b, x, shape),
    cast=lambda b, x, *, dtype: b.cast(x, dtype),
    copy=lambda b, x: x,
    cumprod=lambda b, x, *, axis: b.op("cumprod", x, dim=axis, exclusive=False, reverse=False),
    cumsum=lambda b, x, *, axis: b.op(
        "cumsum", x, b.setting(axis, int32), flatten=False, exclusive=False, reverse=False
    ),
    embedding=lambda b, table, ids, *, sparse: b.op(
        "embedding", ids, table, padding_idx=Tagged("0.a_i64", -1), sparse=False
    ),
    ensure_all=lambda b, x, **_: b.scalar(True, x.dtype),
    expect_zero=lambda b, x, **_: x,
    gelu=lambda b, x, *, approximate: b.op("gelu", x, approximate=approximate),
    hardsigmoid=lambda b, x, slope, offset: b.op(
        "hardsigmoid", x, slope=number_in(slope), offset=number_in(offset)
    ),
    logcumsumexp=lambda b, x, *, axis: b.op(
        "logcumsumexp", x, axis=axis, flatten=False, exclusive=False, reverse=False
    ),
    mode=lambda b, x: b.op("mode", x, axis=1, keepdim=True)[1],
    negative=lambda b, x: b.op("multiply", x, b.scalar(-1, x.dtype)),
    nonzero=functools.partial(_plainly, "nonzero"),
    pow=functools.partial(_plainly, "elementwise_pow"),
    round=lambda b, x: b.op("round", x, decimals=0),
    running_extreme=lambda b, x, *, axis, largest: b.op(
        "cummax" if largest else "cummin", x, axis=axis, dtype=dtype_attribute(int64)
    )[1],
    softmax=lambda b, x, *, axis, logarithm: b.op("log_" * logarithm + "softmax", x, axis=axis),
    sort=functools.partial(_sorted, 0),
    topk=lambda b, x, *, axis, k, descending: b.op(
        "topk", x, b.setting(k, int32), axis=axis, largest=descending, sorted=True
    )[1],
    where=lambda b, *operands: b.op("where", *together(b, *operands)),
)


@lowers("assign")
def _assign(b: Builder, target: Value, value: Value) -> Value:
    result = expanded(b, value, target.shape)
    if not value.ndim:  # Assigning to a slice takes the number itself.
        b.scope.made["number in", result.id] = value
    return result


@lowers("clip", "saturate")
def _clip(b: Builder, x: Value, low: Value, high: Value) -> Value:
    if any(each.constant is None or each.ndim for each in (low, high)) or x.dtype._kind != "float":
        return b.op("minimum", b.op("maximum", x, low), high)
    return b.op("clip", x, *(b.setting(number_in(each), x.dtype) for each in (low, high)))


@lowers("polygamma")
def _polygamma(b: Builder, x: Value, *, n: int) -> Value:
    return b.op("polygamma", x, n=n) if n else b.op("digamma", x)


@lowers("gammainc")
def _gammainc(b: Builder, x: Value, y: Value, *, upper: bool) -> Value:
    rest = b.op("gammaincc", *together(b, x, y))
    return rest if upper else b.op("subtract", b.scalar(1, x.dtype), rest)


@lowers("sinc")
def _sinc(b: Builder, x: Value, *, order: int) -> Value:
    if order:
        raise NoCounterpart("the derivatives of sinc have no counterpart")
    angle = b.op("multiply", x, b.scalar(math.pi, x.dtype))
    is_zero, ratio = (
        b.op("equal", x, b.scalar(0, x.dtype)),
        b.op("divide", b.op("sin", angle), angle),
    )
    return b.op("where", *together(b, is_zero, b.scalar(1, x.dtype), ratio))


@lowers("signbit")
def _signbit(b: Builder, x: Value) -> Value:
    signs = (
        b.op("copysign", *together(b, b.scalar(1, x.dtype), x)) if x.dtype._kind == "float" else x
    )
    return b.op("less_than", signs, b.scalar(0, x.dtype))


@lowers("leaky_relu")
def _leaky_relu(b: Builder, x: Value, slope: Value) -> Value:
    if slope.constant is not None and not slope.ndim:
        return b.op("leaky_relu", x, negative_slope=double(number_in(slope)))
    is_positive = b.op("greater_than", x, b.scalar(0, x.dtype))
    return b.op("where", *together(b, is_positive, x, b.op("multiply", x, slope)))


@lowers("variate")
def _variate(b: Builder, key: Value, *parameters: Value, family: str, dtype: DType) -> Value:
    operands = together(b, *(b.cast(each, parameters[-1].dtype) for each in parameters))
    return b.op(_named(family), *operands, gives=Spec(operands[0].shape, dtype))


@lowers("iota")
def iota(b: Builder, *, size: Any) -> Value:
    bounds = (b.ints([each]) for each in (0, size, 1))
    return b.op("arange", *bounds, dtype=dtype_attribute(int64), place=PLACE)


@lowers("uniform")
def _uniform(b: Builder, draw: Value, *, shape: Shape, dtype: DType) -> Value:
    if draw.constant is not None:  # The call has its own seed.
        assert random.uniform.reference is not None
        numbers = random.uniform.reference(draw.constant, shape=tuple(map(int, shape)), dtype=dtype)
        return b.constant(np.asarray(numbers, dtype._numpy))
    limits, kind = (b.setting(limit, float32) for limit in (0, 1)), dtype_attribute(dtype)
    spec = Spec(shape, dtype)
    result = b.op("uniform", b.ints(shape), *limits, gives=spec, dtype=kind, seed=0, place=PLACE)
    b.scope.made["drawn", result.id] = True
    return result


@lowers("to_normal")
def _to_normal(b: Builder, u: Value) -> Value:
    if ("drawn", u.id) in b.scope.made:
        settings: Any = {"mean": 0.0, "std": 1.0, "seed": 0, "dtype": dtype_attribute(u.dtype)}
        return b.op("gaussian", b.ints(u.shape), gives=u.spec, **settings, place=PLACE)
    lowest = b.scalar(random.half_step(u.dtype) - 1, u.dtype)
    unscaled = b.op("erfinv", b.op("add", b.op("add", u, u), lowest))
    return b.op("multiply", unscaled, b.scalar(math.sqrt(2), u.dtype))


@lowers("matmul")
def _matmul(b: Builder, x: Value, y: Value, bias: Value | None = None, **transposes: Any) -> Value:
    product = b.op("matmul", x, y, **transposes)
    return product if bias is None else b.op("add", product, bias)


@lowers("fftn")
def _fft(b: Builder, x: Value, *, s: Shape, axes: Shape, norm: str, forward: bool = True) -> Value:
    return b.op("fft_c2c", x, axes=int64s(axes), normalization=norm, forward=forward)


LOWERINGS["ifftn"] = functools.partial(_fft, forward=False)


@lowers("rfftn")
def _rfft(b: Builder, x: Value, *, s: Shape, axes: Shape, norm: str) -> Value:
    return b.op("fft_r2c", x, axes=int64s(axes), normalization=norm, forward=True, onesided=True)


def _one_sided(b: Builder, half: Value, axis: int, size: Any) -> Value:
    """A spectrum of `size` bins, in which each bin of `half` also counts for its mirror image."""
    bins = iota(b, size=size)
    doubled = b.op("add", bins, bins)
    tests = [
        b.op("less_equal", doubled, b.scalar(size)),
        b.op("less_than", doubled, b.scalar(size)),
        b.op("equal", bins, b.scalar(0)),
    ]
    held, mirrored, first = (b.cast(each, real_part(half.dtype)) for each in tests)
    weights = b.cast(b.op("subtract", b.op("add", held, mirrored), first), half.dtype)
    sources = b.op("minimum", bins, b.scalar(size // 2))
    spread = b.op("gather", half, sources, b.setting(axis, int32))
    return b.op("multiply", spread, b.reshape(weights, [size, *[1] * (half.ndim - 1 - axis)]))


@lowers("irfftn")
def _irfft(b: Builder, x: Value, *, s: Shape, axes: Shape, norm: str) -> Value:
    is_implied = surely(s[-1] == 2 * x.shape[axes[-1]] - 2)
    if is_open(s[-1]) and not is_implied:
        whole = _fft(b, _one_sided(b, x, axes[-1], s[-1]), s=s, axes=axes, norm=norm, forward=False)
        return b.op("real", whole)
    (size,) = int64s([0 if is_implied else s[-1]])
    return b.op(
        "fft_c2r", x, axes=int64s(axes), normalization=norm, forward=False, last_dim_size=size
    )
