"""Distributions of counts and of choices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.dtypes import float64
from .._core.shapes import Shape
from .._core.tensor import Tensor
from .._ops.arguments import tensor_argument
from .._ops.broadcasting import common_shape
from .._ops.creation import arange, ones_like, zeros
from .._ops.results import LOOSE
from .._ops.sampling import multinomial
from .._ops.variates import binomial, poisson
from ..nn.functional import log_softmax, softmax
from ._base import Distribution, ExponentialFamily
from ._operands import (
    as_value,
    broadcast_parameters,
    expanded,
    inside,
    log_factorial,
    on_support,
    open_uniform,
    parameters,
    times_log,
    times_log1p,
    where,
    wider,
)


def _counts(limit: Any, rank: int) -> Tensor:
    """0 to `limit` in float64, along an axis that comes before `rank` others."""
    return arange(limit + 1, dtype=float64, device=LOOSE).reshape([-1] + [1] * rank)


def _expectation(log_probs: Tensor, values: Tensor, axis: int) -> Tensor:
    """The weighted sum of `values`, which may be infinite where they have no weight."""
    return (log_probs.exp() * where(log_probs.isneginf(), 0.0, values)).sum(axis)


def _divergence(ours: Tensor, theirs: Tensor, axis: int) -> Tensor:
    """From log-probabilities. It is infinite if only ours allows an outcome, however rare."""
    is_ruled_out = theirs.isneginf()
    finite = _expectation(ours, ours - where(is_ruled_out, 0.0, theirs), axis)
    return where((is_ruled_out & ours.isfinite()).any(axis), math.inf, finite)


def _choices(weights: Tensor, count: int) -> Tensor:
    """`count` positions along the last axis, drawn for each row of `weights`."""
    drawn = multinomial(weights.reshape([-1, weights._shape[-1]]), count, replacement=True)
    return drawn.reshape([*weights._shape[:-1], count])


class Bernoulli(ExponentialFamily):
    """One with probability `probs`, and otherwise zero."""

    def __init__(self, probs: Any, name: str | None = None) -> None:
        (given,), shape = parameters("Bernoulli", probs)
        self.name, self.dtype, self.probs = name or "Bernoulli", given.dtype, inside(given)
        self.logits = self.probs.logit()
        self._unclipped = given  # For draws, which are certain at 0 and 1.
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, shape: Sequence[int] = ()) -> Tensor:
        noise = open_uniform(self._extend_shape(shape), self.dtype)
        return (noise < self._unclipped).astype(self.dtype)

    def rsample(self, shape: Sequence[int] = (), temperature: float = 1.0) -> Tensor:
        """Logits whose sigmoid is a smooth stand-in for a draw, sharper at a lower temperature."""
        noise = open_uniform(self._extend_shape(shape), self.dtype).logit()
        return (self.logits + noise.astype(self.dtype)) / temperature

    def log_prob(self, value: Tensor) -> Tensor:
        x = as_value(value, self.probs)
        return x * self.probs.log() + (1 - x) * (-self.probs).log1p()

    def cdf(self, value: Tensor) -> Tensor:
        x = as_value(value, self.probs)
        return where(x < 0, 0.0, where(x < 1, 1 - self.probs, 1.0))

    def entropy(self) -> Tensor:
        return -self.log_prob(self.probs)

    def _kl(self, other: Bernoulli) -> Tensor:
        return self.log_prob(self.probs) - other.log_prob(self.probs)


class Categorical(Distribution):
    """A position along the last axis of `logits`.

    As in Paddle, `sample`, `entropy` and the divergence take the softmax of `logits`, whereas
    `probs` and `log_prob` divide them by their sum.
    """

    def __init__(self, logits: Any, name: str | None = None) -> None:
        (self.logits,), shape = parameters("Categorical", logits)
        if not shape:
            raise ValueError("Categorical: logits must have at least one axis.")
        self.name, self.dtype = name or "Categorical", self.logits.dtype
        super().__init__(shape[:-1])

    def sample(self, shape: Sequence[int] = ()) -> Tensor:
        size = self._extend_shape(shape)
        drawn = _choices(softmax(self.logits), math.prod(size[: len(size) - len(self.batch_shape)]))
        return drawn.moveaxis(-1, 0).reshape(size)

    def probs(self, value: Tensor) -> Tensor:
        """The shares at `value`, whose last axis lists positions and whose others broadcast."""
        shares = self.logits / self.logits.sum(-1, keepdim=True)
        if tensor_argument("Categorical", value).ndim <= 1 or shares.ndim == 1:
            found = shares.index_select(value.flatten(), -1)
            return found.reshape([*self.batch_shape, *value._shape])
        rows = common_shape("Categorical", self.batch_shape, value._shape[:-1])
        shares, value = (expanded(x, rows + x._shape[-1:]) for x in (shares, value))
        return shares.take_along_axis(value, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.probs(value).log()

    def entropy(self) -> Tensor:
        log_probs = log_softmax(self.logits)
        return -_expectation(log_probs, log_probs, -1)

    def _outcome_shape(self) -> Shape:
        return self.logits._shape[-1:]

    def _kl(self, other: Categorical) -> Tensor:
        return _divergence(log_softmax(self.logits), log_softmax(other.logits), -1).unsqueeze(-1)


class Geometric(Distribution):
    """The number of failures before a first success of probability `probs`."""

    def __init__(self, probs: Any) -> None:
        (self.probs,), shape = parameters("Geometric", probs)
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        """Draws. They are whole numbers, so their gradient is zero."""
        noise = open_uniform(self._extend_shape(shape), self.probs.dtype)
        return (noise.log() / (-self.probs).log1p()).floor().astype(self.probs.dtype)

    def log_prob(self, value: Any) -> Tensor:
        k = as_value(value, self.probs)
        return on_support(lambda k: times_log1p(k, -self.probs) + self.probs.log(), k, k < 0, 0.0)

    def log_pmf(self, k: Any) -> Tensor:
        return self.log_prob(k)

    def pmf(self, k: Any) -> Tensor:
        return self.prob(k)

    def cdf(self, k: Any) -> Tensor:
        trials = (as_value(k, self.probs).floor() + 1).clip(min=0)
        return -times_log1p(trials, -self.probs).expm1()

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)

    def _kl(self, other: Geometric) -> Tensor:
        return self.log_prob(self.mean) - other.log_prob(self.mean)


class Poisson(Distribution):
    """The number of events that happen independently, `rate` of them on average."""

    def __init__(self, rate: Any) -> None:
        (self.rate,), shape = parameters("Poisson", [rate] if np.isscalar(rate) else rate)
        self.dtype = self.rate.dtype
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return self.rate

    variance = mean

    def sample(self, shape: Sequence[int] = ()) -> Tensor:
        return poisson(expanded(self.rate.detach(), self._extend_shape(shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        rate = self.rate.astype(float64)  # The terms cancel when the rate is large.
        k = as_value(value, rate)
        log_prob = on_support(lambda k: times_log(k, rate) - rate - log_factorial(k), k, k < 0, 0.0)
        return log_prob.astype(self.dtype)

    def entropy(self) -> Tensor:
        # Below a rate of 50, 150 terms complete the sum. Above it, the series is within 1e-8.
        rate = self.rate.astype(float64)
        is_small = rate < 50
        log_probs = Poisson(where(is_small & (rate > 0), rate, 1.0)).log_prob(
            _counts(150, rate.ndim)
        )
        summed = where(rate.equal(0), 0.0, -_expectation(log_probs, log_probs, 0))
        r = 1 / where(is_small, 50.0, rate)
        series = (2 * math.pi * math.e / r).log() / 2
        series = series - r * (1 / 12 + r * (1 / 24 + r * (19 / 360 + r * 9 / 80)))
        return where(is_small, summed, series).astype(self.dtype)

    def _kl(self, other: Poisson) -> Tensor:
        ours, theirs = self.rate.astype(float64), other.rate.astype(float64)
        gap = times_log(ours, ours) - times_log(ours, theirs) - ours + theirs
        return gap.astype(wider(self.dtype, other.dtype))


class Binomial(Distribution):
    """The number of successes in `total_count` trials of probability `probs`."""

    def __init__(self, total_count: Any, probs: Any) -> None:
        (self.total_count, self.probs), shape = broadcast_parameters("Binomial", total_count, probs)
        self.dtype = self.probs.dtype
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: Sequence[int] = ()) -> Tensor:
        size = self._extend_shape(shape)
        count, probs = (expanded(x.detach(), size) for x in (self.total_count, self.probs))
        return binomial(count, probs).astype(self.dtype)

    def _log_prob(self, value: Any) -> Tensor:
        """In float64, because the terms cancel when the count is large."""
        n, p = self.total_count.astype(float64), self.probs.astype(float64)

        def log_mass(k: Tensor) -> Tensor:
            ways = log_factorial(n) - log_factorial(k) - log_factorial(n - k)
            return ways + times_log(k, p) + times_log1p(n - k, -p)

        k = as_value(value, p)
        return on_support(log_mass, k, (k < 0) | (k > n), 0.0)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob(value).astype(self.dtype)

    def _support(self, rank: int) -> Tensor:
        return _counts(self.total_count.detach().max(), rank)

    def entropy(self) -> Tensor:
        log_probs = self._log_prob(self._support(self.probs.ndim))
        return -_expectation(log_probs, log_probs, 0).astype(self.dtype)

    def _kl(self, other: Binomial) -> Tensor:
        k = self._support(max(self.probs.ndim, other.probs.ndim))
        return _divergence(self._log_prob(k), other._log_prob(k), 0).astype(self.dtype)


class Multinomial(Distribution):
    """How often each outcome occurs in `total_count` trials. `probs` are divided by their sum."""

    def __init__(self, total_count: int, probs: Any) -> None:
        (weights,), shape = parameters("Multinomial", probs)
        if not isinstance(total_count, (int, np.integer)) or total_count < 1:
            raise ValueError(
                f"Multinomial: total_count must be a positive int, not {total_count!r}."
            )
        if not shape:
            raise ValueError("Multinomial: probs must have at least one axis.")
        self.total_count, self.probs = int(total_count), weights / weights.sum(-1, keepdim=True)
        super().__init__(shape[:-1], shape[-1:])

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: Sequence[int] = ()) -> Tensor:
        size = self._extend_shape(shape)
        drawn = _choices(expanded(self.probs.detach(), size), self.total_count)
        counts = zeros(size, drawn.dtype, device=LOOSE).put_along_axis(
            drawn, ones_like(drawn), -1, "add", broadcast=False
        )
        return counts.astype(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        p = self.probs.astype(float64)
        k = self._as_events(as_value(value, p))
        terms = on_support(lambda k: times_log(k, p) - log_factorial(k), k, k < 0, 0.0).sum(-1)
        return (log_factorial(where(k < 0, 0.0, k).sum(-1)) + terms).astype(self.probs.dtype)

    def entropy(self) -> Tensor:
        n, p = self.total_count, self.probs.astype(float64)
        k = _counts(n, p.ndim)
        each = _expectation(Binomial(n, p)._log_prob(k), log_factorial(k), 0) - n * times_log(p, p)
        return (each.sum(-1) - math.lgamma(n + 1)).astype(self.probs.dtype)
