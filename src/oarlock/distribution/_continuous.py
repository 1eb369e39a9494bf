"""Distributions of one real number that are drawn by transforming uniform noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.dtypes import float64
from .._core.tensor import Tensor
from .._ops.creation import complex as make_complex
from .._ops.creation import ones_like
from .._ops.results import LOOSE
from .._ops.sampling import uniform
from ._base import Distribution, ExponentialFamily
from ._operands import (
    as_value,
    broadcast_parameters,
    in_dtype_of,
    inside,
    on_support,
    open_uniform,
    parameters,
    standard_normal,
    where,
)


class Normal(Distribution):
    """The Gaussian with mean `loc` and standard deviation `scale`. `loc` may be complex."""

    def __init__(self, loc: Any, scale: Any, name: str | None = None) -> None:
        (self.loc, self.scale), shape = parameters("Normal", loc, scale)
        self.name, self.dtype = name or "Normal", self.loc.dtype
        self._parts = 2 if self.loc.is_complex() else 1  # Real numbers in one draw.
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return self._whole(self.loc)

    @property
    def variance(self) -> Tensor:
        return self._whole(self.scale.square())

    def sample(self, shape: Sequence[int] = (), seed: int = 0) -> Tensor:
        """As in Paddle, these draws have gradients too. A `seed` other than 0 fixes them."""
        if self._parts == 1:
            noise = standard_normal(self._extend_shape(shape), self.dtype, seed)
        else:
            pair = standard_normal((2, *self._extend_shape(shape)), self.scale.dtype, seed)
            noise = make_complex(pair[0], pair[1]) * math.sqrt(0.5)
        return self.loc + self.scale * noise

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        return Normal.sample(self, shape)

    def _distance(self, value: Tensor) -> Tensor:
        """The squared distance from the mean, in standard deviations."""
        gap = (value - self.loc) / self.scale
        return gap.square() if self._parts == 1 else gap * gap.conj()

    def _log_volume(self) -> Tensor:
        return self._parts * (self.scale.log() + math.log(2 * math.pi / self._parts) / 2)

    def log_prob(self, value: Tensor) -> Tensor:
        return (
            self._distance(in_dtype_of(value, self.loc)) * (-self._parts / 2) - self._log_volume()
        )

    probs = Distribution.prob

    def entropy(self) -> Tensor:
        return self._whole(self._log_volume() + self._parts / 2)

    def _kl(self, other: Normal) -> Tensor:
        if self._parts != other._parts:
            raise ValueError("kl_divergence: one Normal is complex, and the other is real.")
        ratio = (self.scale / other.scale).square()
        return (ratio + other._distance(self.loc) - 1 - ratio.log()) * (self._parts / 2)


class Uniform(Distribution):
    """Equal density between `low` and `high`."""

    def __init__(self, low: Any, high: Any, name: str | None = None) -> None:
        (self.low, self.high), shape = parameters("Uniform", low, high)
        self.name, self.dtype = name or "Uniform", self.low.dtype
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def sample(self, shape: Sequence[int] = (), seed: int = 0) -> Tensor:
        """As in Paddle, these draws have gradients too. A `seed` other than 0 fixes them."""
        noise = uniform(self._extend_shape(shape), self.dtype, seed=seed, device=LOOSE)
        return self.low + noise * (self.high - self.low)

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        return Uniform.sample(self, shape)

    def _holds(self, value: Tensor) -> Tensor:
        value = in_dtype_of(value, self.low)
        return ((self.low < value) & (value < self.high)).astype(self.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._holds(value).log() - self.entropy()

    def prob(self, value: Tensor) -> Tensor:
        return self._holds(value) / (self.high - self.low)

    probs = prob

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()

    def _kl(self, other: Uniform) -> Tensor:
        covered = (other.low <= self.low) & (self.high <= other.high)
        return where(covered, other.entropy() - self.entropy(), math.inf)


class _LocationScale(Distribution):
    """`loc + scale * z`. A subclass describes z."""

    _entropy: float
    _log_density: Callable[[Tensor], Tensor]
    _cdf: Callable[[Tensor], Tensor]
    _quantile: Callable[[Tensor], Tensor]

    def __init__(self, loc: Any, scale: Any) -> None:
        (self.loc, self.scale), shape = broadcast_parameters(type(self).__name__, loc, scale)
        self.dtype = self.loc.dtype
        super().__init__(shape)

    def _standardized(self, value: Tensor) -> Tensor:
        return (in_dtype_of(value, self.loc) - self.loc) / self.scale

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        noise = self._quantile(open_uniform(self._extend_shape(shape), self.dtype))
        return self.loc + self.scale * noise.astype(self.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_density(self._standardized(value)) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return self._cdf(self._standardized(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._quantile(in_dtype_of(value, self.loc))

    def entropy(self) -> Tensor:
        return self.scale.log() + self._entropy


class Laplace(_LocationScale):
    """The two-sided exponential distribution."""

    _entropy = 1 + math.log(2)
    _log_density = staticmethod(lambda z: -z.abs() - math.log(2))

    @staticmethod
    def _cdf(z: Tensor) -> Tensor:
        tail = where(z < 0, z, -z).exp() / 2
        return where(z < 0, tail, 1 - tail)

    @staticmethod
    def _quantile(u: Tensor) -> Tensor:
        below = (2 * where(u < 0.5, u, 1 - u)).log()
        return where(u < 0.5, below, -below)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def _kl(self, other: Laplace) -> Tensor:
        gap, ratio = (self.loc - other.loc).abs(), self.scale / other.scale
        return ratio * (-gap / self.scale).exp() + gap / other.scale - ratio.log() - 1


class Cauchy(_LocationScale):
    """The distribution with median `loc` whose tails are too heavy for a mean."""

    _entropy = math.log(4 * math.pi)
    _log_density = staticmethod(lambda z: -z.square().log1p() - math.log(math.pi))
    _cdf = staticmethod(lambda z: ones_like(z).atan2(-z) / math.pi)  # Exact in the left tail.
    _quantile = staticmethod(lambda u: ((u - 0.5) * math.pi).tan())

    def __init__(self, loc: Any, scale: Any, name: str | None = None) -> None:
        self.name = name or "Cauchy"
        super().__init__(loc, scale)

    @property
    def mean(self) -> Tensor:
        raise ValueError("The Cauchy distribution has no mean and no variance.")

    variance = mean

    def sample(self, shape: Sequence[int] = (), name: str | None = None) -> Tensor:
        return super().sample(shape)

    def rsample(self, shape: Sequence[int] = (), name: str | None = None) -> Tensor:
        return super().rsample(shape)

    def _kl(self, other: Cauchy) -> Tensor:
        spread = (self.scale + other.scale).square() + (self.loc - other.loc).square()
        return (spread / (4 * self.scale * other.scale)).log()


class Gumbel(_LocationScale):
    """The limit of the largest of many draws, with mode `loc`."""

    _entropy = 1 + np.euler_gamma
    _log_density = staticmethod(lambda z: -z - (-z).exp())
    _cdf = staticmethod(lambda z: (-(-z).exp()).exp())
    _quantile = staticmethod(lambda u: -(-u.log()).log())

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Tensor:
        return (self.scale * math.pi).square() / 6


class Exponential(ExponentialFamily):
    """The wait for an event that happens at `rate`."""

    def __init__(self, rate: Any) -> None:
        (self.rate,), shape = parameters("Exponential", rate)
        self.dtype = self.rate.dtype
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return self.rate.reciprocal()

    @property
    def variance(self) -> Tensor:
        return self.mean.square()

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        return (
            -open_uniform(self._extend_shape(shape), self.dtype).log().astype(self.dtype)
            / self.rate
        )

    def log_prob(self, value: Tensor) -> Tensor:
        x = as_value(value, self.rate)
        return on_support(lambda x: self.rate.log() - self.rate * x, x, x < 0)

    def cdf(self, value: Tensor) -> Tensor:
        x = as_value(value, self.rate)
        return -(-self.rate * where(x < 0, 0.0, x)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return -(-as_value(value, self.rate)).log1p() / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()

    def _kl(self, other: Exponential) -> Tensor:
        ratio = other.rate / self.rate
        return ratio - ratio.log() - 1


class ContinuousBernoulli(Distribution):
    """On [0, 1], a density in proportion to `probs**x * (1 - probs)**(1 - x)`.

    Its formulas cancel near `probs=0.5`. They are computed in float64 and replaced by series there,
    so `lims`, where Paddle would approximate, is only a hint.
    """

    def __init__(self, probs: Any, lims: Sequence[float] = (0.499, 0.501)) -> None:
        (given,), _ = parameters("ContinuousBernoulli", [probs] if np.isscalar(probs) else probs)
        self.probs, self.lims, self.dtype = inside(given), as_value(lims, given), given.dtype
        super().__init__(given._shape)

    def _slope(self) -> Tensor:
        """The density is in proportion to `exp(slope * x)`."""
        return self.probs.astype(float64).logit()

    def _either(self, exact: Callable[[Tensor], Any], series: Callable[[Tensor], Any]) -> Tensor:
        t = self._slope()
        is_small = t.abs() < 1e-3
        return where(is_small, series(t), exact(where(is_small, 1.0, t)))

    def _log_area(self) -> Tensor:
        return self._either(lambda t: (t.expm1() / t).log(), lambda t: t / 2 + t * t / 24)

    def _mean(self) -> Tensor:
        return self._either(
            lambda t: -1 / (-t).expm1() - 1 / t, lambda t: 0.5 + t / 12 - t**3 / 720
        )

    @property
    def mean(self) -> Tensor:
        return self._mean().astype(self.dtype)

    @property
    def variance(self) -> Tensor:
        return self._either(
            lambda t: t**-2 - (2 * (t / 2).sinh()) ** -2, lambda t: 1 / 12 - t * t / 240
        ).astype(self.dtype)

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(open_uniform(self._extend_shape(shape), self.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        t = self._slope()
        x = as_value(value, t)
        log_prob = on_support(lambda x: t * x - self._log_area(), x, (x < 0) | (x > 1))
        return log_prob.astype(self.dtype)

    def cdf(self, value: Tensor) -> Tensor:
        x = as_value(value, self._slope()).clip(0, 1)
        return self._either(
            lambda t: (t * x).expm1() / t.expm1(),
            lambda t: x + t * x * (x - 1) * (6 + t * (2 * x - 1)) / 12,
        ).astype(self.dtype)

    def icdf(self, value: Tensor) -> Tensor:
        u = as_value(value, self._slope())
        return self._either(
            lambda t: (u * t.expm1()).log1p() / t,
            lambda t: u + t * u * (1 - u) * (3 + t * (1 - 2 * u)) / 6,
        ).astype(self.dtype)

    def entropy(self) -> Tensor:
        return (self._log_area() - self._slope() * self._mean()).astype(self.dtype)

    def _kl(self, other: ContinuousBernoulli) -> Tensor:
        gain = (self._slope() - other._slope()) * self._mean()
        return (gain - self._log_area() + other._log_area()).astype(self.dtype)
