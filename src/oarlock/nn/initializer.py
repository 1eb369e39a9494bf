"""Initializers: callables that give a parameter, or any tensor, its starting values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._autograd.writes import update
from .._core import dtypes
from .._core.devices import HOST, beside, manager
from .._core.dtypes import DType
from .._core.errors import DTypeError, ShapeError
from .._core.shapes import Shape
from .._core.state import recording, state
from .._core.tensor import Tensor, constant, literal
from .._ops.arguments import tensor_argument
from .._primitives.activation import clip, multiply_add
from .._primitives.assignment import store
from .._primitives.elementwise import as_operand, astype, erfinv, like
from .._primitives.movement import copy
from .._primitives.random import generator

__all__ = [
    "Assign",
    "Bilinear",
    "Constant",
    "Dirac",
    "Initializer",
    "KaimingNormal",
    "KaimingUniform",
    "Normal",
    "Orthogonal",
    "TruncatedNormal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
    "calculate_gain",
    "set_global_initializer",
]

_GAINS = {
    **dict.fromkeys(("linear", "sigmoid"), 1),
    **{
        form.format(rank): 1
        for form in ("conv{}d", "conv{}d_transpose", "conv_transpose{}d")
        for rank in (1, 2, 3)
    },
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}

_LARGE = 1 << 24  # Elements.


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance steady through `nonlinearity`; `param` is its slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(
            f"calculate_gain: unknown nonlinearity {nonlinearity!r}. "
            f"Use one of: {', '.join(_GAINS)}, leaky_relu."
        )
    return _GAINS[nonlinearity]


class Initializer:
    """The base class. Calling an initializer fills a tensor in place, unseen by the tape."""

    def __call__(self, param: Tensor, block: None = None) -> None:
        self.forward(param, block)

    def forward(self, param: Tensor, block: None = None) -> None:
        tensor_argument(type(self).__name__, param)
        with recording(False):
            # A device would compile a program for each shape, and round differently.
            with manager().choosing(HOST):
                values = astype(self._values(param._shape, param.dtype), param.dtype)
            update(store, param, beside(values, param))
        del values
        if math.prod(param._shape) > _LARGE:  # No later work is likely to want such blocks again.
            state.backend.on_host().release_memory()

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        """Values that broadcast to `shape`, with at least the precision of `dtype`."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(param, block).")


def _drawn_as(dtype: DType) -> DType:
    if dtype._kind != "float":
        raise DTypeError(
            f"A random initializer needs a floating tensor, but got {dtype._label}. "
            "Use Constant or Assign."
        )
    return dtypes.widened(dtype)


def _uniform(shape: Shape, dtype: DType, low: float, high: float) -> Tensor:
    u = generator.uniform(shape, _drawn_as(dtype))
    return multiply_add(u, like(u, high - low), like(u, low))


def _normal(shape: Shape, dtype: DType, mean: float, std: float) -> Tensor:
    z = generator.normal(shape, _drawn_as(dtype))
    return multiply_add(z, like(z, std), like(z, mean))


def _fans(shape: Shape) -> tuple[int, int]:
    """Inputs and outputs per unit: a matrix is [in, out], and a kernel is [out, in, ...]."""
    if len(shape) <= 2:
        return (shape[0], shape[-1]) if shape else (1, 1)
    field = math.prod(shape[2:])
    return shape[1] * field, shape[0] * field


class Constant(Initializer):
    """Every element is `value`."""

    def __init__(self, value: float = 0.0) -> None:
        if value is None:
            raise ValueError("Constant: value must not be None.")
        self._value = value

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        value = self._value
        return value if isinstance(value, Tensor) else constant(value, dtype)


class Uniform(Initializer):
    """Uniform in [low, high)."""

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        if low > high:
            raise ValueError(f"Uniform: low ({low}) must not exceed high ({high}).")
        self._low, self._high = float(low), float(high)

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return _uniform(shape, dtype, self._low, self._high)


class Normal(Initializer):
    """Normal, with the given mean and standard deviation."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        self._mean, self._std = float(mean), float(std)

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return _normal(shape, dtype, self._mean, self._std)


class TruncatedNormal(Initializer):
    """Normal, restricted to [a, b]. The bounds are values, not multiples of `std`."""

    def __init__(
        self,
        mean: float = 0.0,
        std: float = 1.0,
        a: float = -2.0,
        b: float = 2.0,
        name: str | None = None,
    ) -> None:
        if a > b:
            raise ValueError(f"TruncatedNormal: a ({a}) must not exceed b ({b}).")
        self._mean, self._std, self._bounds = float(mean), float(std), (float(a), float(b))

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        scale = self._std * math.sqrt(2)
        low, high = (math.erf((end - self._mean) / (scale or 1)) for end in self._bounds)
        u = _uniform(shape, dtype, low, high)
        limit = 1 - float(np.finfo(u.dtype._numpy).epsneg)  # The inverse is infinite at 1.
        z = erfinv(clip(u, like(u, -limit), like(u, limit)))
        values = multiply_add(z, like(z, scale), like(z, self._mean))
        return clip(values, *(like(z, end) for end in self._bounds))


class _Scaled(Initializer):
    """Centred values whose spread depends on the tensor's shape."""

    _is_uniform = False

    def _std(self, fan_in: int, fan_out: int) -> float:
        raise NotImplementedError

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        std = self._std(*_fans(shape)) if all(shape) else 0
        if self._is_uniform:
            return _uniform(shape, dtype, -math.sqrt(3) * std, math.sqrt(3) * std)
        return _normal(shape, dtype, 0, std)


class _Xavier(_Scaled):
    def __init__(
        self,
        fan_in: float | None = None,
        fan_out: float | None = None,
        gain: float = 1.0,
        name: str | None = None,
    ) -> None:
        self._fan_in, self._fan_out, self._gain = fan_in, fan_out, gain

    def _std(self, fan_in: int, fan_out: int) -> float:
        total = fan_in if self._fan_in is None else self._fan_in
        total += fan_out if self._fan_out is None else self._fan_out
        return self._gain * math.sqrt(2 / total)


class XavierNormal(_Xavier):
    """Normal, with variance `2 * gain**2 / (fan_in + fan_out)`."""


class XavierUniform(_Xavier):
    """Uniform, with variance `2 * gain**2 / (fan_in + fan_out)`."""

    _is_uniform = True


class _Kaiming(_Scaled):
    def __init__(
        self,
        fan_in: float | None = None,
        negative_slope: float = 0.0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        name = type(self).__name__
        if mode not in ("fan_in", "fan_out"):
            raise ValueError(f"{name}: mode must be 'fan_in' or 'fan_out', but got {mode!r}.")
        if mode == "fan_out" and fan_in is not None:
            raise ValueError(f"{name}: fan_in cannot be given with mode='fan_out'.")
        self._fan_in, self._mode = fan_in, mode
        self._gain = calculate_gain(nonlinearity, negative_slope)

    def _std(self, fan_in: int, fan_out: int) -> float:
        fan = self._fan_in or (fan_in if self._mode == "fan_in" else fan_out)
        return self._gain / math.sqrt(fan)


class KaimingNormal(_Kaiming):
    """Normal, with variance `gain**2 / fan`, where the gain is that of `nonlinearity`."""


class KaimingUniform(_Kaiming):
    """Uniform, with variance `gain**2 / fan`, where the gain is that of `nonlinearity`."""

    _is_uniform = True


class Assign(Initializer):
    """The given values. A tensor of another shape takes theirs."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        values = as_operand(np.array(value) if isinstance(value, (list, tuple)) else value)
        if not isinstance(values, Tensor):
            raise TypeError(
                f"Assign: expected a Tensor, an array or a list, but got {type(value).__name__}."
            )
        with recording(False):
            self._value = copy(values)

    def forward(self, param: Tensor, block: None = None) -> None:
        if tensor_argument("Assign", param)._shape == self._value._shape:
            super().forward(param, block)
        else:
            values = beside(copy(astype(self._value, param.dtype)), param)
            values._edge = param._edge
            param._become(values)

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return self._value


class Orthogonal(Initializer):
    """A random matrix with orthonormal rows or columns, times `gain`. Later axes are flattened."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        self._gain = gain

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        if len(shape) < 2:
            raise ShapeError(f"Orthogonal: needs 2 axes or more, but got shape {list(shape)}.")
        rows, columns = shape[0], math.prod(shape[1:])
        tall = generator.normal((max(rows, columns), min(rows, columns)), _drawn_as(dtype))
        q, r = np.linalg.qr(tall._array())
        q *= np.where(np.diagonal(r) < 0, -self._gain, self._gain)  # QR favours some signs.
        return literal(np.ascontiguousarray(q if rows >= columns else q.T).reshape(shape))


class Dirac(Initializer):
    """A convolution kernel that passes as many input channels through as it can."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        self._groups = groups

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        if len(shape) not in (3, 4, 5) or self._groups < 1 or shape[0] % self._groups:
            raise ShapeError(
                f"Dirac: needs a kernel of 3 to 5 axes whose first divides into {self._groups} "
                f"groups, but got shape {list(shape)}."
            )
        kernel = np.zeros(shape, np.float32)
        identity = np.eye(shape[0] // self._groups, shape[1])
        centre: list[Any] = [size // 2 for size in shape[2:]]
        kernel[(..., *centre)] = np.tile(identity, (self._groups, 1))
        return literal(kernel)


class Bilinear(Initializer):
    """A square kernel with which a transposed convolution interpolates."""

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        if len(shape) != 4 or shape[2] != shape[3]:
            raise ShapeError(f"Bilinear: needs a square kernel of 4 axes, but got {list(shape)}.")
        factor = (shape[3] + 1) // 2
        centre = factor - (1 if shape[3] % 2 else 0.5)
        tent = 1 - abs(np.arange(shape[3]) - centre) / factor
        return literal(np.outer(tent, tent))


# The names under which older programs know the initializers.
ConstantInitializer, NumpyArrayInitializer = Constant, Assign

_global: dict[str, Initializer | None] = {"weight": None, "bias": None}


def set_global_initializer(
    weight_init: Initializer | None, bias_init: Initializer | None = None
) -> None:
    """Override the default initializers of all later parameters. None restores them."""
    for given in (weight_init, bias_init):
        if given is not None and not isinstance(given, Initializer):
            raise TypeError(
                f"set_global_initializer: expected an Initializer, but got {type(given).__name__}."
            )
    _global.update(weight=weight_init, bias=bias_init)


def _choose(default: Initializer | None, is_bias: bool) -> Initializer:
    """The initializer of a parameter whose ParamAttr names none."""
    chosen = _global["bias" if is_bias else "weight"] or default
    return chosen or (Constant() if is_bias else XavierUniform())
