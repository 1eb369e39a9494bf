"""Gradient clipping, for an optimizer's `grad_clip`."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TypeAlias

from .._core.composite import Formula
from .._core.dtypes import widened
from .._core.primitives.activation import clip
from .._core.primitives.elementwise import add, astype, binary, like, maximum, multiply, sqrt, where
from .._core.primitives.indexing import SelectedRows
from .._core.primitives.movement import reshape
from .._core.primitives.reduction import reduce_sum
from .._core.sparse_rows import summed
from .._core.state import exactly
from .._core.tensor import Tensor, constant
from .._core.writes import update

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]

Pairs: TypeAlias = list[tuple[Tensor, Tensor]]

_rescale = Formula("rescale", lambda grad, factor: grad * factor, overwrites=(0,))


def _wants_clipping(parameter: Tensor) -> bool:
    return getattr(parameter, "need_clip", True)


def _limit(name: str, clip_norm: float) -> float:
    if not float(clip_norm) >= 0:
        raise ValueError(f"{name}: clip_norm must not be negative, but it is {clip_norm}.")
    return float(clip_norm)


def _square_norm(grad: Tensor) -> Tensor:
    wide = astype(summed(grad) if isinstance(grad, SelectedRows) else grad, widened(grad.dtype))
    total = reduce_sum(multiply(wide, wide), axes=tuple(range(wide.ndim)))
    return reshape(total, shape=())


def _shrinkage(square_norm: Tensor, limit: float) -> Tensor:
    """The factor, at most 1, that brings a norm within `limit`."""
    norm = sqrt(square_norm)
    return where(norm <= limit, like(norm, 1), limit / maximum(norm, like(norm, limit)))


class ClipGradBase:
    """Maps (parameter, gradient) pairs to clipped ones, sparing `need_clip=False` parameters."""

    def __call__(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> Pairs:
        with exactly(False):
            return self._dygraph_clip([(p, grad) for p, grad in params_grads if grad is not None])

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:  # Libraries override it by this name.
        return [(p, self._clip(grad) if _wants_clipping(p) else grad) for p, grad in params_grads]

    def _clip(self, grad: Tensor) -> Tensor:
        if not isinstance(grad, SelectedRows):
            return self._clip_values(grad)
        grad = summed(grad)
        return SelectedRows._of(self._clip_values(grad), grad._rows, grad._height)

    def _clip_values(self, values: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _dygraph_clip.")


class ClipGradByValue(ClipGradBase):
    """Limits each element of a gradient to `[min, max]`, where `min` is `-max` unless given."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max = float(max)
        self.min = -self.max if min is None else float(min)
        if not self.min <= self.max:
            raise ValueError(f"ClipGradByValue: min {self.min} exceeds max {self.max}.")

    def _clip(self, grad: Tensor) -> Tensor:
        if isinstance(grad, SelectedRows) and not self.min <= 0 <= self.max:
            grad = grad._dense()  # The absent rows are out of range too.
        return super()._clip(grad)

    def _clip_values(self, values: Tensor) -> Tensor:
        dtype = widened(values.dtype)
        return clip(values, constant(self.min, dtype), constant(self.max, dtype))

    def __str__(self) -> str:
        return f"ClipGradByValue(max={self.max}, min={self.min})"


class ClipGradByNorm(ClipGradBase):
    """Scales each gradient down until its own L2 norm is at most `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = _limit("ClipGradByNorm", clip_norm)

    def _clip_values(self, values: Tensor) -> Tensor:
        wide = astype(values, widened(values.dtype))
        return astype(multiply(wide, _shrinkage(_square_norm(wide), self.clip_norm)), values.dtype)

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
            total = functools.reduce(functools.partial(binary, add), map(_square_norm, grads))
            factor = _shrinkage(total, self.clip_norm)
            for grad in grads:
                update(_rescale, grad, astype(factor, widened(grad.dtype)))
        return params_grads

    def __str__(self) -> str:
        return f"ClipGradByGlobalNorm(clip_norm={self.clip_norm})"
