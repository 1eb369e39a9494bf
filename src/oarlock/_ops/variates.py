"""Random numbers from distributions other than the uniform and the normal."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._autograd.writes import write
from .._core import dtypes
from .._core.dtypes import FLOATING, DType, float64, int64
from .._core.errors import ShapeError
from .._core.tensor import Tensor
from .._core.views import detach
from .._primitives.checks import ensure_all
from .._primitives.composite import zeros_like
from .._primitives.elementwise import astype, exp, floor, keep, log1p, tan
from .._primitives.indexing import take_along
from .._primitives.linalg.notation import as_column
from .._primitives.random import generator, to_normal
from .._primitives.reduction import argsort, cumsum
from .._primitives.variates import variate
from .arguments import aliases, as_int, method, tensor_argument
from .hints import ScalarLike, ShapeLike
from .indexing import as_value
from .operands import flattened, require_kind
from .sampling import Generator, multinomial, normal, randint_like

__all__ = [
    "binomial", "cauchy_", "geometric_", "log_normal", "log_normal_", "poisson", "standard_gamma",
]  # fmt: skip
__uncast__ = __all__


def _drawn(family: str, dtype: DType, *parameters: Tensor) -> Tensor:
    return variate(generator.uniform((2,), float64), *parameters, family=family, dtype=dtype)


def _floating(name: str, x: Tensor) -> DType:
    return require_kind(name, tensor_argument(name, x).dtype, FLOATING)


@aliases(input="x")
def poisson(x: Tensor, name: str | None = None) -> Tensor:
    """Counts with the means `x`, in its dtype. The gradient is zero."""
    counts = _drawn("poisson", _floating("poisson", x), x)
    return counts if x.stop_gradient else counts + keep(zeros_like(x) > 0, x)


def standard_gamma(x: Tensor, name: str | None = None) -> Tensor:
    """Gamma-distributed numbers with the shapes `x` and scale 1."""
    return _drawn("standard_gamma", _floating("standard_gamma", x), x)


def binomial(count: Tensor, prob: Tensor, name: str | None = None) -> Tensor:
    """The successes, as int64, in `count` trials with probability `prob`."""
    _floating("binomial", prob)
    return _drawn("binomial", int64, astype(tensor_argument("binomial", count), int64), prob)


def log_normal(
    mean: float | Tensor = 1.0,
    std: ScalarLike = 2.0,
    shape: ShapeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """The exponential of `normal`."""
    return exp(normal(mean, std, shape))


def _fill(name: str, x: Tensor, quantile: Any) -> Tensor:
    """Fill `x` with `quantile` of uniform numbers."""
    wide = dtypes.widened(_floating(name, x))
    write(x, astype(quantile(generator.uniform(x._shape, wide)), x.dtype))
    return x


@method
def log_normal_(x: Tensor, mean: float = 1.0, std: float = 2.0, name: str | None = None) -> Tensor:
    """Fill `x` with the exponentials of normal numbers."""
    return _fill("log_normal_", x, lambda u: exp(to_normal(u) * std + mean))


@method
@aliases(median="loc", sigma="scale")
def cauchy_(
    x: Tensor, loc: ScalarLike = 0, scale: ScalarLike = 1, name: str | None = None
) -> Tensor:
    """Fill `x` with numbers from the Cauchy distribution."""
    return _fill("cauchy_", x, lambda u: tan((u - 0.5) * math.pi) * scale + loc)


@method
@aliases(p="probs")
def geometric_(x: Tensor, probs: ScalarLike, name: str | None = None) -> Tensor:
    """Fill `x` with the numbers of trials up to and including a first success."""

    def trials(u: Tensor) -> Tensor:
        chance = detach(as_value("geometric_", probs, u))
        ensure_all((chance > 0) & (chance <= 1), "geometric_: probs must lie in (0, 1].")
        return floor(log1p(-u) / log1p(-chance)) + 1

    return _fill("geometric_", x, trials)


def _whole_numbers(dtype: DType) -> int:
    """How many of the numbers from 0 upwards `dtype` holds with no gap."""
    if dtype._kind == "int":
        return min(np.iinfo(dtype._numpy).max + 1, 2**63)
    return 2 ** {"float64": 53, "float32": 24, "float16": 11, "bfloat16": 8}.get(dtype._label, 1)


@method
@aliases(**{"from": "from_"})
def random_(x: Tensor, from_: int = 0, to: int | None = None, *, generator: Any = None) -> Tensor:
    """Fill `x` with integers in [from_, to), below a lone `from_`, or up to the dtype's limit."""
    if generator is not None and not isinstance(generator, Generator):
        raise TypeError(f"random_: expected a paddle.Generator, but got {generator!r}.")
    if to is None:
        from_, to = 0, from_ or _whole_numbers(x.dtype)
    write(x, randint_like(x, from_, to))
    return x


@method
def top_p_sampling(
    x: Tensor,
    ps: Tensor,
    threshold: Tensor | None = None,
    topp_seed: Tensor | None = None,
    seed: int = -1,
    k: int = 0,
    mode: str = "truncated",
    return_top: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """From each row of probabilities, one drawn among the largest that together reach `ps`.

    It gives columns of probabilities and positions, and with `return_top` the `k` largest as well.
    """
    if topp_seed is not None or seed != -1 or mode != "truncated":
        raise NotImplementedError("top_p_sampling: topp_seed, seed and mode are not supported.")
    if tensor_argument("top_p_sampling", x).ndim != 2:
        raise ShapeError(f"top_p_sampling: expected a matrix, but got shape {list(x._shape)}.")
    order = argsort(x, axis=1, descending=True)
    ordered = take_along(detach(x), order, 1)
    wide = astype(ordered, float64)
    before = cumsum(wide, axis=1) - wide
    allowed = before < as_column(flattened(astype(ps, float64)))
    if threshold is not None:
        allowed = allowed & (wide >= as_column(flattened(astype(threshold, float64))))
    rank = multinomial(keep(allowed | (before <= 0), wide))
    drawn = take_along(ordered, rank, 1), take_along(order, rank, 1)
    k = as_int("top_p_sampling", k)
    return (*drawn, ordered[:, :k], order[:, :k]) if return_top else drawn
