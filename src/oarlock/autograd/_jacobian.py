"""Jacobians and Hessians, whose rows are computed when they are first read."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import autograd  # Its `grad` is the operator, which static mode hears of.
from .._core.errors import ShapeError
from .._core.tensor import Size, Tensor
from .._ops import public as ops
from .._ops.arguments import tensor_argument
from .._primitives.elementwise import astype
from .._primitives.movement import filled, iota
from ._modes import enable_grad


def variable(x: Tensor) -> Tensor:
    """A copy of `x` that takes gradients, even if `x` is a constant."""
    with enable_grad():
        x = x.clone()
    x.stop_gradient = False
    return x


def vector_jacobian(
    ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: Sequence[Any]
) -> list[Tensor]:
    """Gradients that can be differentiated again, with zeros where nothing depends on an input."""
    pairs = [(y, seed) for y, seed in zip(ys, seeds, strict=True) if not y.stop_gradient]
    found: list[Any] = [None] * len(xs)
    if pairs:
        outputs, weights = map(list, zip(*pairs))
        found = autograd.grad(outputs, list(xs), weights, create_graph=True, allow_unused=True)
    return [variable(ops.zeros_like(x) if g is None else g) for x, g in zip(xs, found)]


class Jacobian:
    """The derivative of each element of `ys` by each of `xs`, after any batch axis.

    An index computes only the rows that it needs. Otherwise it acts as the whole tensor.
    """

    def __init__(self, ys: Tensor, xs: Tensor, is_batched: bool = False) -> None:
        name, self._batch = type(self).__name__.lower(), ys._shape[:is_batched]
        ranks = {tensor_argument(name, x).ndim - is_batched for x in (ys, xs)}
        if not ranks <= {0, 1} or xs._shape[:is_batched] != self._batch:
            raise ShapeError(
                f"{name}: ys and xs may have one axis each, after a shared batch axis if there is "
                f"one, but got {list(ys._shape)} and {list(xs._shape)}."
            )
        self._ys, self._xs = ys, xs
        self._rows: dict[int, Tensor] = {}

    @property
    def shape(self) -> Size:
        return Size(self._ys._shape + self._xs._shape[len(self._batch) :])

    def _row(self, index: int) -> Tensor:
        if index not in self._rows:
            ys, seed = self._ys, None
            if ys.ndim > len(self._batch):
                seed = astype(iota(size=ys._shape[-1]) == index, ys.dtype).expand_as(ys)
            self._rows[index] = vector_jacobian([ys], [self._xs], [seed])[0]
        return self._rows[index]

    def __getitem__(self, index: Any) -> Tensor:
        axis, parts = len(self._batch), list(index) if isinstance(index, tuple) else [index]
        if self._ys.ndim == axis:
            return self._row(0)[index] if self._xs.ndim else self._row(0)
        rows: Any = range(self._ys._shape[axis])
        if len(parts) > axis and all(isinstance(part, (int, np.integer, slice)) for part in parts):
            if isinstance(parts[axis], slice):
                rows, parts[axis] = rows[parts[axis]], slice(None)
            else:
                rows, parts[axis] = [rows[parts[axis]]], 0
        if not rows:
            shape = (*self._batch, 0, *self._xs._shape[axis:])
            return filled(shape, 0, self._xs.dtype)[tuple(parts)]
        return ops.stack([self._row(row) for row in rows], axis)[tuple(parts)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self[...], name)


def _operator(name: str) -> Callable[..., Tensor]:
    def apply(self: Jacobian, *others: Any) -> Tensor:
        return getattr(self[...], name)(*(x[...] if isinstance(x, Jacobian) else x for x in others))

    return apply


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "neg")
for _name in (*_ARITHMETIC, "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Jacobian, f"__{_name}__", _operator(f"__{_name}__"))


class Hessian(Jacobian):
    """The Jacobian of a gradient."""


def _each(function: Callable[[Tensor], Any], tensors: Tensor | Sequence[Tensor]) -> Any:
    return tuple(map(function, tensors)) if isinstance(tensors, Sequence) else function(tensors)


def _is_batched(name: str, batch_axis: int | None) -> bool:
    if batch_axis not in (None, 0):
        raise ValueError(f"{name}: batch_axis must be None or 0, but got {batch_axis}.")
    return batch_axis == 0


def jacobian(
    ys: Tensor | Sequence[Tensor], xs: Tensor | Sequence[Tensor], batch_axis: int | None = None
) -> Any:
    """A `Jacobian`, or tuples of them nested by `ys` and then by `xs` where those are sequences."""
    batched = _is_batched("jacobian", batch_axis)
    return _each(lambda y: _each(lambda x: Jacobian(y, x, batched), xs), ys)


def hessian(ys: Tensor, xs: Tensor | Sequence[Tensor], batch_axis: int | None = None) -> Any:
    """The second derivatives of one number, or of one for each sample, nested twice by `xs`."""
    batched = _is_batched("hessian", batch_axis)
    if math.prod(tensor_argument("hessian", ys)._shape[batched:]) != 1:
        raise ShapeError(f"hessian: ys must be one number per sample, but got {list(ys._shape)}.")

    def blocks(first: Tensor) -> Any:
        (slope,) = vector_jacobian([ys], [first], [None])
        return _each(lambda second: Hessian(slope, second, batched), xs)

    return _each(blocks, xs)
