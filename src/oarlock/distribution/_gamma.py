"""The distributions that are drawn by way of gamma variates.

Their log-gammas cancel when a concentration is large, so formulas with those work in float64.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .._core.dtypes import DType, float64
from .._core.shapes import Shape
from .._core.tensor import Tensor
from .._ops.joining import stack
from .._ops.variates import standard_gamma
from .._primitives.variates import gamma_following
from ..nn.functional import softmax
from ..nn.functional._operands import ensure_none
from ._base import Distribution, ExponentialFamily
from ._operands import (
    as_value,
    broadcast_parameters,
    expanded,
    in_dtype_of,
    log_beta,
    on_support,
    open_uniform,
    parameters,
    precision,
    standard_normal,
    times_log,
    times_log1p,
    where,
    wider,
)


def log_gamma_variates(concentration: Tensor, shape: Shape) -> Tensor:
    """The logarithms, in float64, of gamma variates of rate 1.

    A small concentration gives variates that underflow. Those of `a` are those of `a + 1`, scaled
    by a uniform number to the power `1 / a`.
    """
    a = expanded(concentration.astype(float64), shape)
    ensure_none(a <= 0, "sample: the concentration must be positive.")
    raised = gamma_following(a + 1, standard_gamma(a.detach() + 1))
    return raised.log() + open_uniform(shape, float64).log() / a


def _positive(x: Tensor, dtype: DType) -> Tensor:
    return x.astype(dtype).clip(min=precision(dtype).tiny)


class Gamma(ExponentialFamily):
    """A density in proportion to `x**(concentration - 1) * exp(-rate * x)`."""

    def __init__(self, concentration: Any, rate: Any) -> None:
        (self.concentration, self.rate), shape = parameters("Gamma", concentration, rate)
        self.dtype = self.rate.dtype
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        ensure_none(self.rate <= 0, "sample: the rate must be positive.")
        variates = log_gamma_variates(self.concentration, self._extend_shape(shape)).exp()
        return _positive(variates / self.rate.astype(float64), self.dtype)

    def _wide(self) -> tuple[Tensor, Tensor]:
        return self.concentration.astype(float64), self.rate.astype(float64)

    def log_prob(self, value: Tensor) -> Tensor:
        (a, rate), x = self._wide(), as_value(value, self.rate)
        kernel = on_support(lambda x: times_log(a - 1, x) - rate * x, x.astype(float64), x < 0)
        return (kernel + a * rate.log() - a.lgamma()).astype(x.dtype)

    def entropy(self) -> Tensor:
        a, rate = self._wide()
        return (a - rate.log() + a.lgamma() + (1 - a) * a.digamma()).astype(self.dtype)

    def _kl(self, other: Gamma) -> Tensor:
        (a, ours), (b, theirs) = self._wide(), other._wide()
        ratio = theirs / ours
        gap = (a - b) * a.digamma() - a.lgamma() + b.lgamma() - b * ratio.log() + a * (ratio - 1)
        return gap.astype(wider(self.dtype, other.dtype))


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal numbers."""

    def __init__(self, df: Any) -> None:
        (self.df,), _ = parameters("Chi2", df)
        ensure_none(self.df <= 0, "Chi2: df must be positive.")
        super().__init__(self.df / 2, expanded(as_value(0.5, self.df), self.df._shape))


def _log_multivariate_beta(a: Tensor) -> Tensor:
    return a.lgamma().sum(-1) - a.sum(-1).lgamma()


def _mean_log_shares(a: Tensor) -> Tensor:
    return a.digamma() - a.sum(-1, keepdim=True).digamma()


class Dirichlet(ExponentialFamily):
    """A distribution of vectors of probabilities, with one `concentration` for each."""

    def __init__(self, concentration: Any) -> None:
        (self.concentration,), shape = parameters("Dirichlet", concentration)
        if not shape:
            raise ValueError("Dirichlet: concentration must have at least one axis.")
        super().__init__(shape[:-1], shape[-1:])

    def _total(self) -> Tensor:
        return self.concentration.sum(-1, keepdim=True)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self._total()

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self._total() + 1)

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        dtype = self.concentration.dtype
        shares = softmax(log_gamma_variates(self.concentration, self._extend_shape(shape)))
        return _positive(shares, dtype).clip(max=1 - precision(dtype).eps / 2)

    def log_prob(self, value: Tensor) -> Tensor:
        a = self.concentration.astype(float64)
        x = self._as_events(as_value(value, self.concentration))
        terms = on_support(lambda x: times_log(a - 1, x), x.astype(float64), (x < 0) | (x > 1))
        return (terms.sum(-1) - _log_multivariate_beta(a)).astype(x.dtype)

    def entropy(self) -> Tensor:
        a = self.concentration.astype(float64)
        entropy = _log_multivariate_beta(a) - ((a - 1) * _mean_log_shares(a)).sum(-1)
        return entropy.astype(self.concentration.dtype)

    def _kl(self, other: Dirichlet) -> Tensor:
        a, b = self.concentration.astype(float64), other.concentration.astype(float64)
        gain = ((a - b) * _mean_log_shares(a)).sum(-1)
        gap = gain - _log_multivariate_beta(a) + _log_multivariate_beta(b)
        return gap.astype(wider(self.concentration.dtype, other.concentration.dtype))


class Beta(ExponentialFamily):
    """On [0, 1], a density in proportion to `x**(alpha - 1) * (1 - x)**(beta - 1)`."""

    def __init__(self, alpha: Any, beta: Any) -> None:
        (self.alpha, self.beta), shape = broadcast_parameters("Beta", alpha, beta)
        super().__init__(shape)

    def _pair(self) -> Dirichlet:
        return Dirichlet(stack([self.alpha, self.beta], -1))

    @property
    def mean(self) -> Tensor:
        return self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> Tensor:
        total = self.alpha + self.beta
        return self.alpha * self.beta / (total.square() * (total + 1))

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        return self._pair().rsample(shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        a, b, x = self.alpha.astype(float64), self.beta.astype(float64), as_value(value, self.alpha)

        def log_density(x: Tensor) -> Tensor:
            return times_log(a - 1, x) + times_log1p(b - 1, -x) - log_beta(a, b)

        return on_support(log_density, x.astype(float64), (x < 0) | (x > 1)).astype(x.dtype)

    def entropy(self) -> Tensor:
        return self._pair().entropy()

    def _kl(self, other: Beta) -> Tensor:
        return self._pair()._kl(other._pair())


class StudentT(Distribution):
    """Student's t distribution with `df` degrees of freedom, shifted and scaled."""

    def __init__(self, df: Any, loc: Any, scale: Any, name: str | None = None) -> None:
        (self.df, self.loc, self.scale), shape = broadcast_parameters("StudentT", df, loc, scale)
        ensure_none((self.df <= 0) | (self.scale <= 0), "StudentT: df and scale must be positive.")
        self.name, self.dtype = name or "StudentT", self.loc.dtype
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return where(self.df > 1, self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / where(self.df > 2, self.df - 2, 1.0)
        return where(self.df > 1, where(self.df > 2, finite, math.inf), math.nan)

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        size, half = self._extend_shape(shape), self.df.astype(float64) / 2
        spread = ((half.log() - log_gamma_variates(half, size)) / 2).exp()
        return self.loc + self.scale * (standard_normal(size, float64) * spread).astype(self.dtype)

    sample = rsample  # As in Paddle, it has gradients too.

    def _log_volume(self) -> Tensor:
        df = self.df.astype(float64)
        standard = df.log() / 2 + log_beta(df / 2, as_value(0.5, df))
        return self.scale.log() + standard.astype(self.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        z = (in_dtype_of(value, self.loc) - self.loc) / self.scale
        return -(self.df + 1) / 2 * (z.square() / self.df).log1p() - self._log_volume()

    def entropy(self) -> Tensor:
        half = self.df.astype(float64) / 2
        tails = (half + 0.5) * ((half + 0.5).digamma() - half.digamma())
        return self._log_volume() + tails.astype(self.dtype)
