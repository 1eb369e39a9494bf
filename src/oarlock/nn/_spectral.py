"""Dividing a weight by its largest singular value, which power iteration estimates."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .._autograd.writes import update
from .._core.dtypes import DTypeLike
from .._core.errors import ShapeError
from .._core.state import recording
from .._core.tensor import Tensor
from .._ops.arguments import as_axis, as_ints, tensor_argument
from .._primitives.assignment import store
from .._primitives.movement import copy, reshape, transpose
from ._layer import Layer
from .functional import normalize
from .initializer import Normal

__all__ = ["SpectralNorm"]


def as_matrix(weight: Tensor, axis: int) -> Tensor:
    """`weight` with a row for each position along `axis`."""
    moved = transpose(weight, axes=(axis, *(i for i in range(weight.ndim) if i != axis)))
    return reshape(moved, shape=(moved._shape[0], math.prod(moved._shape[1:])))


def over_singular_value(
    weight: Tensor, axis: int, u: Tensor, v: Tensor, iterations: int, eps: float
) -> Tensor:
    """`weight / (u @ weight @ v)`, after improving the singular vectors `u` and `v` in place."""
    matrix = as_matrix(weight, axis)
    with recording(False):
        for _ in range(iterations):
            update(store, v, normalize(u @ matrix, axis=0, epsilon=eps))
            update(store, u, normalize(matrix @ v, axis=0, epsilon=eps))
    # Copies, because another forward pass may move the vectors before this one's backward.
    return weight / (copy(u) @ (matrix @ copy(v)))


class SpectralNorm(Layer):
    """Divides its input, a weight whose outputs lie along `dim`, by its largest singular value.

    As in Paddle, each call starts its `power_iters` iterations from the same random vectors.
    """

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        shape = self._weight_shape = as_ints("SpectralNorm", weight_shape)
        if len(shape) < 2 or min(shape) < 1:
            raise ShapeError(f"SpectralNorm: needs 2 or more positive sizes, but got {[*shape]}.")
        self._dim = as_axis("SpectralNorm", dim, len(shape))
        self._power_iters, self._eps = power_iters, eps
        self.weight_u, self.weight_v = (
            self.create_parameter([size], None, dtype, default_initializer=Normal())
            for size in (shape[self._dim], math.prod(shape) // shape[self._dim])
        )
        self.weight_u.trainable = self.weight_v.trainable = False

    def forward(self, x: Tensor) -> Tensor:
        if tensor_argument("SpectralNorm", x)._shape != self._weight_shape:
            raise ShapeError(
                f"SpectralNorm: expected shape {[*self._weight_shape]}, but got {[*x._shape]}."
            )
        u, v = copy(self.weight_u), copy(self.weight_v)
        return over_singular_value(x, self._dim, u, v, self._power_iters, self._eps)
