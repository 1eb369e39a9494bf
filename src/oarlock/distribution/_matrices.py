"""Distributions that are described by a Cholesky factor, or that describe one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .._core.dtypes import float64
from .._core.errors import ShapeError
from .._core.tensor import Tensor
from .._ops.broadcasting import common_shape
from .._ops.creation import arange, eye
from .._ops.joining import concat
from .._ops.matrices.factors import cholesky
from .._ops.matrices.solving import triangular_solve
from .._ops.results import LOOSE
from ..nn.functional._operands import check_choice, ensure_none
from ._base import Distribution
from ._gamma import Beta
from ._operands import (
    as_value,
    expanded,
    in_dtype_of,
    in_one_precision,
    log_beta,
    parameters,
    standard_normal,
)


def _diagonal(x: Tensor) -> Tensor:
    return x.diagonal(axis1=-2, axis2=-1)


class MultivariateNormal(Distribution):
    """The Gaussian over vectors, given its covariance, the inverse of that, or a lower factor."""

    def __init__(
        self,
        loc: Any,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
    ) -> None:
        name = "MultivariateNormal"
        given = [x for x in (covariance_matrix, precision_matrix, scale_tril) if x is not None]
        if len(given) != 1:
            raise ValueError(
                f"{name}: give one of covariance_matrix, precision_matrix and scale_tril."
            )
        loc, matrix = in_one_precision(name, loc, *given)
        shape, self.dtype = matrix._shape, matrix.dtype
        if (
            len(shape) < 2
            or shape[-1] != shape[-2]
            or loc._shape[-1:] not in ((), (1,), shape[-1:])
        ):
            raise ShapeError(
                f"{name}: expected square matrices as wide as loc, but got shapes {list(shape)} "
                f"and {list(loc._shape)}."
            )
        batch = common_shape(name, shape[:-2], loc._shape[:-1])
        self.loc = expanded(loc, batch + shape[-1:])
        self.covariance_matrix, self.precision_matrix, self.scale_tril = (
            None if x is None else expanded(matrix, batch + shape[-2:])
            for x in (covariance_matrix, precision_matrix, scale_tril)
        )
        if precision_matrix is not None:  # Reversed, its lower factor is the inverse of ours.
            inverse = cholesky(matrix.flip([-2, -1])).flip([-2, -1]).mT
            self._factor = triangular_solve(
                inverse, eye(shape[-1], dtype=self.dtype, device=LOOSE), upper=False
            )
        else:
            self._factor = cholesky(matrix) if scale_tril is None else matrix.tril()
        super().__init__(batch, shape[-1:])

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return expanded(self._factor.square().sum(-1), self.loc._shape)

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        noise = standard_normal((*self._extend_shape(shape), 1), self.dtype)
        return self.loc + (self._factor @ noise).squeeze(-1)

    def _whitened_square(self, columns: Tensor) -> Tensor:
        return triangular_solve(self._factor, columns, upper=False).square().sum([-2, -1])

    def _log_volume(self) -> Tensor:
        half_log_det = _diagonal(self._factor).abs().log().sum(-1)
        return half_log_det + self.event_shape[0] * math.log(2 * math.pi) / 2

    def log_prob(self, value: Tensor) -> Tensor:
        gap = self._as_events(in_dtype_of(value, self.loc)) - self.loc
        return -self._whitened_square(gap.unsqueeze(-1)) / 2 - self._log_volume()

    def entropy(self) -> Tensor:
        return self._whole(self._log_volume() + self.event_shape[0] / 2)

    def _kl(self, other: MultivariateNormal) -> Tensor:
        return other._whitened_square(self._factor) / 2 - other.log_prob(self.loc) - self.entropy()


class LKJCholesky(Distribution):
    """Lower factors of correlation matrices, whose density goes as `det**(concentration - 1)`.

    Both of Paddle's values of `sample_method` draw from one distribution. This uses the vine of
    Lewandowski, Kurowicka and Joe (2009) for either.
    """

    def __init__(
        self, dim: int = 2, concentration: Any = 1.0, sample_method: str = "onion"
    ) -> None:
        if not isinstance(dim, int) or dim < 2:
            raise ValueError(f"LKJCholesky: dim must be an int of at least 2, but got {dim!r}.")
        check_choice("LKJCholesky", "sample_method", sample_method, "onion", "cvine")
        (self.concentration,), shape = parameters("LKJCholesky", concentration)
        ensure_none(self.concentration <= 0, "LKJCholesky: concentration must be positive.")
        self.dim, self.sample_method, self.dtype = dim, sample_method, self.concentration.dtype
        super().__init__(shape, (dim, dim))

    def _columns(self) -> tuple[Tensor, Tensor]:
        """For all columns but the last: how many entries are free, and their beta parameter."""
        counts = arange(self.dim - 1, 0, -1, float64, device=LOOSE)
        return counts, self.concentration.astype(float64).unsqueeze(-1) + (counts - 1) / 2

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        size = self._extend_shape(sample_shape)
        b = expanded(self._columns()[1].detach().unsqueeze(-2), (*size[:-1], self.dim - 1))
        partial = (2 * Beta(b, b).sample() - 1).tril(-1)
        left = (1 - partial.square()).sqrt().cumprod(-1)  # Of each row's length, after each column.
        edge = expanded(as_value(1, b), (*size[:-1], 1))
        shares = concat([partial, 0 * edge], -1) + eye(self.dim, dtype=float64, device=LOOSE)
        return (shares * concat([edge, left], -1)).astype(self.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        counts, b = self._columns()
        log_volume = (counts * ((2 * b - 1) * math.log(2) + log_beta(b, b))).sum(-1)
        powers = (2 * b - 2) * _diagonal(self._as_events(as_value(value, b)))[..., 1:].log()
        return (powers.sum(-1) - log_volume).astype(self.dtype)
