"""Random tensors, and the seed that they follow."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import Unpack

from .._autograd.writes import write
from .._core import dtypes
from .._core.devices import beside, placed
from .._core.dims import surely
from .._core.dtypes import FLOATING, INEXACT, DType, DTypeLike, float64, int64
from .._core.errors import OutOfRangeError, ShapeError
from .._core.shapes import Shape, broadcast_shapes
from .._core.spans import sliced, span
from .._core.tensor import Tensor
from .._core.views import detach
from .._primitives import random
from .._primitives.activation import multiply_add
from .._primitives.checks import ensure_all
from .._primitives.composite import Formula
from .._primitives.elementwise import astype, equal, like, log1p, make_complex, promoted, where
from .._primitives.movement import copy, narrow, reshape
from .._primitives.random import generator, to_normal
from .._primitives.reduction import argsort, cumsum, reduce_sum
from .arguments import aliases, as_int, method, tensor_argument
from .bisection import count_before
from .hints import DeviceLike, ScalarLike, ShapeLike
from .operands import as_number, as_scalar, as_shape, dtype_or, loose_sizes, require_kind
from .places import as_device
from .results import Options, created, deliver, near

__all__ = [
    "Generator", "bernoulli", "bernoulli_", "get_cuda_rng_state", "get_rng_state", "manual_seed",
    "multinomial", "normal", "normal_", "rand", "rand_like", "randint", "randint_like", "randn",
    "randn_like", "randperm", "seed", "set_cuda_rng_state", "set_rng_state", "standard_normal",
    "uniform",
]  # fmt: skip
__uncast__ = __all__

_scaled_normal = Formula("scaled_normal", lambda u, std, mean: to_normal(u) * std + mean)


class GeneratorState(NamedTuple):
    """A point in the stream of random numbers."""

    seed: int
    draws: int

    def current_seed(self) -> int:
        return self.seed


class GlobalGenerator:
    """A handle on the generator that every random function draws from."""

    def __init__(self, device: Any = None) -> None:
        if device is not None:  # Or a seed would open the GPU before the script can decline it.
            as_device("Generator", device)

    def seed(self) -> int:
        """Restart from a seed that the operating system chooses, and return it."""
        return self.manual_seed(int.from_bytes(os.urandom(7), "big")).initial_seed()

    def manual_seed(self, seed: int) -> GlobalGenerator:
        generator.set_state(as_int("seed", seed), 0)
        return self

    def initial_seed(self) -> int:
        return self.get_state().seed

    def get_state(self) -> GeneratorState:
        return GeneratorState(*generator.get_state())

    def set_state(self, state: GeneratorState) -> None:
        generator.set_state(*state)


Generator = GlobalGenerator


def seed(seed: int) -> GlobalGenerator:
    """Restart the random numbers from `seed`."""
    return GlobalGenerator().manual_seed(seed)


manual_seed = seed


def get_rng_state(device: DeviceLike | None = None) -> list[GeneratorState]:
    """The state of the random numbers."""
    as_device("get_rng_state", device)
    return [GlobalGenerator().get_state()]


def set_rng_state(state_list: Sequence[GeneratorState], device: DeviceLike | None = None) -> None:
    """Return to a state that `get_rng_state` gave."""
    as_device("set_rng_state", device)
    if len(state_list) != 1 or not isinstance(state_list[0], (tuple, list)):
        raise ValueError(f"set_rng_state: expected what get_rng_state returns, not {state_list!r}.")
    GlobalGenerator().set_state(state_list[0])


def get_cuda_rng_state() -> list[GeneratorState]:
    """No states: every device draws from the generator of `get_rng_state`."""
    return []


def set_cuda_rng_state(state_list: Sequence[GeneratorState]) -> None:
    if state_list:
        raise ValueError(
            f"set_cuda_rng_state: got {len(state_list)} states, but no GPU has its own."
        )


def _source(name: str, seed: int) -> random.Generator:
    """The global generator for a seed of 0, and otherwise a new one."""
    return random.Seeded(as_int(name, seed)) if seed else generator


def _uniform(name: str, shape: Shape, dtype: DType, low: Any, high: Any, seed: int = 0) -> Tensor:
    wide = dtypes.widened(dtypes.real_part(require_kind(name, dtype, INEXACT)))
    low, high = as_number(name, low), as_number(name, high)
    source = _source(name, seed)

    def draw() -> Tensor:
        u = source.uniform(shape, wide)
        return u if (low, high) == (0, 1) else multiply_add(u, like(u, high - low), like(u, low))

    if dtype._kind == "complex":
        return make_complex(draw(), draw())
    result = astype(draw(), dtype)
    if dtype._narrow:  # Rounding reaches the excluded bound often enough to matter.
        return where(equal(result, like(result, high)), like(result, low), result)
    return result


def _normal(
    name: str,
    shape: Shape,
    dtype: DType,
    mean: Any = 0,
    std: Any = 1,
    source: random.Generator = generator,
) -> Tensor:
    mean, std = as_number(name, mean), as_number(name, std)
    if require_kind(name, dtype, INEXACT)._kind == "complex":
        part, spread = dtypes.real_part(dtype), std.real * math.sqrt(0.5)
        return make_complex(
            *(_normal(name, shape, part, m, spread, source) for m in (mean.real, mean.imag))
        )
    u = source.uniform(shape, dtypes.widened(dtype))
    return astype(_scaled_normal(u, like(u, std), like(u, mean)), dtype)


def _integers(name: str, shape: Shape, dtype: DType, low: Any, high: Any) -> Tensor:
    low, high = (0, low) if high is None else (low, high)
    low, high = as_int(name, low), as_int(name, high)
    holder = dtype if dtype._kind == "int" else int64
    limits = np.iinfo(holder._numpy)
    if not limits.min <= low < high <= min(limits.max + 1, 2**63):
        raise ValueError(
            f"{name}: expected {holder._label} bounds with low < high, but got {low} and {high}."
        )
    count, u = high - low, generator.uniform(shape, float64)
    if not surely(count > 2**32):
        return astype(astype(u * count, int64) + low, dtype)
    # A float64 has too few bits, so one draw picks among 2**32 stretches and another within it.
    stretch, (length, excess) = astype(u * 2**32, int64), divmod(count, 2**32)
    within = astype(stretch, float64) * excess + generator.uniform(shape, float64) * float(count)
    return astype(stretch * length + astype(within / 2**32, int64) + low, dtype)


def uniform(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    min: ScalarLike = 0.0,
    max: ScalarLike = 1.0,
    seed: int = 0,
    name: str | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Uniform numbers in [min, max). A `seed` other than 0 gives the same ones on every call."""
    result = _uniform("uniform", as_shape("uniform", shape), dtype_or(dtype), min, max, seed)
    return created("uniform", result, options)


@loose_sizes
def rand(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Uniform numbers in [0, 1)."""
    result = _uniform("rand", as_shape("rand", shape), dtype_or(dtype), 0, 1)
    return created("rand", result, options)


@loose_sizes
def randn(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal numbers with mean 0 and variance 1."""
    return created("randn", _normal("randn", as_shape("randn", shape), dtype_or(dtype)), options)


standard_normal = randn


def gaussian(
    shape: Any,
    mean: Any = 0.0,
    std: Any = 1.0,
    seed: int = 0,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal numbers. A `seed` other than 0 gives the same ones on every call."""
    sizes, source = as_shape("gaussian", shape), _source("gaussian", seed)
    return created(
        "gaussian", _normal("gaussian", sizes, dtype_or(dtype), mean, std, source), options
    )


def _pairs_up(a: Shape, b: Shape) -> bool:
    """Whether two shapes have equally many elements, and broadcasting might not pair those."""
    is_aligned = len(b) <= len(a) and all(
        surely((n == 1) | (n == m)) for n, m in zip(b[::-1], a[::-1])
    )
    return not is_aligned and math.prod(a) == math.prod(b)


@aliases(size="shape")
def normal(
    mean: complex | Tensor = 0.0,
    std: ScalarLike = 1.0,
    shape: ShapeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Normal numbers. A tensor for `mean` or `std` decides the shape, and gets a gradient."""
    if isinstance(mean, Tensor) or isinstance(std, Tensor):
        mean, std = promoted("normal", mean, std)
        if mean.ndim and _pairs_up(mean._shape, std._shape):
            std = reshape(std, shape=mean._shape)
        noise = _normal("normal", broadcast_shapes(mean._shape, std._shape), mean.dtype)
        return deliver(noise * std + mean, out)
    if shape is None:
        raise TypeError("normal: a shape is needed unless mean or std is a tensor.")
    dtype = dtypes.promote_scalar(dtypes.default_float(), mean)
    return created(
        "normal", _normal("normal", as_shape("normal", shape), dtype, mean, std), {"out": out}
    )


@aliases(size="shape")
def randint(
    low: int = 0,
    high: int | None = None,
    shape: ShapeLike = (1,),
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Uniform integers in [low, high), or in [0, low) without `high`."""
    sizes = as_shape("randint", shape)
    return placed(_integers("randint", sizes, dtype_or(dtype, int64), low, high))


def rand_like(
    input: Tensor,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`rand` with the shape, and by default the dtype, of `input`."""
    shape = tensor_argument("rand_like", input)._shape
    return rand(shape, dtype_or(dtype, input.dtype), **near(input, options))


@aliases(input="x")
def randn_like(
    x: Tensor, dtype: DTypeLike | None = None, name: str | None = None, **options: Unpack[Options]
) -> Tensor:
    """`randn` with the shape, and by default the dtype, of `x`."""
    shape = tensor_argument("randn_like", x)._shape
    return randn(shape, dtype_or(dtype, x.dtype), **near(x, options))


def randint_like(
    x: Tensor,
    low: int = 0,
    high: int | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`randint` with the shape, and by default the dtype, of `x`."""
    shape = tensor_argument("randint_like", x)._shape
    return beside(_integers("randint_like", shape, dtype_or(dtype, x.dtype), low, high), x)


def randperm(
    n: int, dtype: DTypeLike = "int64", name: str | None = None, **options: Unpack[Options]
) -> Tensor:
    """The numbers from 0 to `n - 1` in a random order."""
    keys = generator.uniform(as_shape("randperm", as_int("randperm", n)), float64)
    order = argsort(keys, axis=0, descending=False)
    return created("randperm", astype(order, dtype_or(dtype, int64)), options)


def _coins(name: str, x: Tensor, p: Any) -> Tensor:
    """Ones with probability `p`, with the shape and dtype of `x`."""
    wide = float64 if tensor_argument(name, x).dtype is float64 else dtypes.float32
    p = astype(detach(p), wide) if isinstance(p, Tensor) else as_scalar(name, p, wide)
    return astype(generator.uniform(x._shape, wide) < p, x.dtype)


def bernoulli(x: Tensor, p: float | None = None, name: str | None = None) -> Tensor:
    """Ones with the probabilities in `x`, or with probability `p`, and zeros otherwise."""
    chance = tensor_argument("bernoulli", x) if p is None else as_scalar("bernoulli", p, float64)
    message = "bernoulli: the probabilities must lie between 0 and 1."
    ensure_all((chance >= 0) & (chance <= 1), message, OutOfRangeError)
    return _coins("bernoulli", x, chance)


@method
@aliases(input="x")
def multinomial(
    x: Tensor,
    num_samples: int = 1,
    replacement: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Positions drawn from each row of `x`, in proportion to the weights there."""
    require_kind("multinomial", tensor_argument("multinomial", x).dtype, FLOATING)
    if x.ndim not in (1, 2):
        raise ShapeError(f"multinomial: expected 1 or 2 axes, but got shape {list(x._shape)}.")
    (count,), axis = as_shape("multinomial", as_int("multinomial", num_samples)), x.ndim - 1
    weights = astype(detach(x), float64)
    message = "multinomial: the weights must be finite and not negative."
    ensure_all((weights >= 0) & (weights < math.inf), message)
    needed = 1 if replacement else max(count, 1)
    message = f"multinomial: each row needs at least {needed} weights above zero."
    ensure_all(reduce_sum(astype(weights > 0, int64), axes=(axis,)) >= needed, message)
    if needed == 1:
        bounds = cumsum(weights, axis=axis)
        total = narrow(bounds, axis, sliced(x._shape[axis], slice(-1, None)))
        points = generator.uniform((*x._shape[:axis], count), float64) * total
        return deliver(count_before(bounds, points, inclusive=True), out)
    # The order in which independent exponential clocks ring is a draw without replacement.
    times = -log1p(-generator.uniform(x._shape, float64)) / weights
    order = argsort(times, axis=axis, descending=False)
    return deliver(copy(narrow(order, axis, span(count))), out)


@method
@aliases(**{"from": "min", "to": "max"})
def uniform_(
    x: Tensor, min: float = 0.0, max: float = 1.0, seed: int = 0, name: str | None = None
) -> Tensor:
    """Fill `x` with uniform numbers in [min, max)."""
    write(x, _uniform("uniform_", x._shape, x.dtype, min, max, seed))
    return x


@method
def normal_(
    x: Tensor, mean: ScalarLike = 0.0, std: ScalarLike = 1.0, name: str | None = None
) -> Tensor:
    """Fill `x` with normal numbers."""
    write(x, _normal("normal_", tensor_argument("normal_", x)._shape, x.dtype, mean, std))
    return x


@method
def bernoulli_(x: Tensor, p: ScalarLike = 0.5, name: str | None = None) -> Tensor:
    """Fill `x` with ones with probability `p`, limited to [0, 1], and zeros otherwise."""
    write(x, _coins("bernoulli_", x, p))
    return x


@method
@aliases(lambd="lam")
def exponential_(x: Tensor, lam: float = 1.0, name: str | None = None) -> Tensor:
    """Fill `x` with exponentially distributed numbers of rate `lam`."""
    if not lam > 0:
        raise ValueError(f"exponential_: the rate must be positive, but got {lam}.")
    wide = dtypes.widened(require_kind("exponential_", x.dtype, FLOATING))
    write(x, astype(log1p(-generator.uniform(x._shape, wide)) / -lam, x.dtype))
    return x
