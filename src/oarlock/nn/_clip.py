"""Gradient clipping, for an optimizer's `grad_clip`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from .._autograd.sparse_rows import summed
from .._autograd.writes import update
from .._core.dtypes import DType, widened
from .._core.repeating import depend_on, supplied
from .._core.state import exactly
from .._core.tensor import Tensor
from .._primitives.activation import clip
from .._primitives.composite import Formula
from .._primitives.elementwise import astype, like, maximum, multiply, sqrt, where
from .._primitives.indexing import SelectedRows
from .._primitives.totals import square_term, total_of

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]

Pairs: TypeAlias = list[tuple[Tensor, Tensor]]
Limits: TypeAlias = Callable[[str, DType], Tensor]  # An attribute of a clipper, as an operand.

_rescale = Formula("rescale", lambda grad, factor: grad * factor, overwrites=(0,))


def _wants_clipping(parameter: Tensor) -> bool:
    return getattr(parameter, "need_clip", True)


def _limit(name: str, clip_norm: float) -> float:
    if not float(clip_norm) >= 0:
        raise ValueError(f"{name}: clip_norm must not be negative, but it is {clip_norm}.")
    return float(clip_norm)


def _square_norm(*grads: Tensor) -> Tensor:
    return total_of(square_term, [summed(x) if type(x) is SelectedRows else x for x in grads])


def _shrinkage(square_norm: Tensor, limit: Tensor) -> Tensor:
    """The factor, at most 1, that brings a norm within `limit`."""
    norm = sqrt(square_norm)
    return where(norm <= limit, like(norm, 1), limit / maximum(norm, limit))


class ClipGradBase:
    """Maps (parameter, gradient) pairs to clipped ones, sparing `need_clip=False` parameters."""

    def __call__(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> Pairs:
        pairs = [(parameter, grad) for parameter, grad in params_grads if grad is not None]
        parameters = [parameter for parameter, _ in pairs]  # A replay must not keep gradients.
        depend_on(lambda: [getattr(parameter, "need_clip", True) for parameter in parameters])
        with exactly(False):
            return self._dygraph_clip(pairs)

    def _operand(self, attribute: str, dtype: DType) -> Tensor:
        """A limit, which a replayed step reads afresh."""

        def supply() -> np.ndarray:
            value = float(getattr(self, attribute))
            if abs(value) < 1e38:
                return np.array(value, dtype._numpy)
            with np.errstate(over="ignore"):
                return np.array(value).astype(dtype._numpy)

        return supplied(supply)

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:  # Libraries override it by this name.
        limits = functools.cache(self._operand)
        return [(p, self._clip(g, limits) if _wants_clipping(p) else g) for p, g in params_grads]

    def _clip(self, grad: Tensor, limits: Limits | None = None) -> Tensor:
        limits = limits or self._operand
        if not isinstance(grad, SelectedRows):
            return self._clip_values(grad, limits)
        grad = summed(grad)
        return SelectedRows._of(self._clip_values(grad, limits), grad._rows, grad._height)

    def _clip_values(self, values: Tensor, limits: Limits) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _dygraph_clip.")


class ClipGradByValue(ClipGradBase):
    """Limits each element of a gradient to `[min, max]`, where `min` is `-max` unless given."""

    def __init__(self, max: float, min: float | None = None) -> None:
        if isinstance(max, str) or isinstance(min, str):
            raise TypeError(
                f"ClipGradByValue: the limits must be numbers, not {max!r} and {min!r}."
            )
        self.max = float(max)
        self.min = -self.max if min is None else float(min)
        if not self.min <= self.max:
            raise ValueError(f"ClipGradByValue: min {self.min} exceeds max {self.max}.")

    def _spares_zero(self) -> bool:
        return self.min <= 0 <= self.max

    def _clip(self, grad: Tensor, limits: Limits | None = None) -> Tensor:
        if isinstance(grad, SelectedRows):
            depend_on(self._spares_zero)
            grad = grad if self._spares_zero() else grad._dense()  # Absent rows are clipped too.
        return super()._clip(grad, limits)

    def _clip_values(self, values: Tensor, limits: Limits) -> Tensor:
        dtype = widened(values.dtype)
        return clip(values, limits("min", dtype), limits("max", dtype))

    def __str__(self) -> str:
        return f"ClipGradByValue(max={self.max}, min={self.min})"


class ClipGradByNorm(ClipGradBase):
    """Scales each gradient down until its own L2 norm is at most `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = _limit("ClipGradByNorm", clip_norm)

    def _clip_values(self, values: Tensor, limits: Limits) -> Tensor:
        wide = astype(values, widened(values.dtype))
        factor = _shrinkage(_square_norm(wide), limits("clip_norm", wide.dtype))
        return astype(multiply(wide, factor), values.dtype)

    def __str__(self) -> str:
        return f"ClipGradByNorm(clip_norm={self.clip_norm})"


class ClipGradByGlobalNorm(ClipGradBase):
    """Scales all gradients, in place, until their joint L2 norm is at most `clip_norm`."""

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False
    ) -> None:
        self.clip_norm = _limit("ClipGradByGlobalNorm", clip_norm)
        self.group_name = group_name
        self.auto_skip_clip = auto_skip_clip

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        grads = [grad for parameter, grad in params_grads if _wants_clipping(parameter)]
        if grads:
            total = _square_norm(*grads)
            factor = _shrinkage(total, self._operand("clip_norm", total.dtype))
            factors = functools.cache(lambda dtype: astype(factor, widened(dtype)))
            for grad in grads:
                update(_rescale, grad, factors(grad.dtype))
        return params_grads

    def __str__(self) -> str:
        return f"ClipGradByGlobalNorm(clip_norm={self.clip_norm})"
