"""Derivatives of functions, rather than of results that were recorded already."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from .._core.errors import ShapeError
from .._core.tensor import Tensor
from .._ops import public as ops
from ..autograd import _jacobian, enable_grad
from ..autograd._gradients import _listed
from ..autograd._jacobian import variable, vector_jacobian

__all__ = ["Hessian", "Jacobian", "disable_prim", "enable_prim", "jvp", "vjp"]

Tensors = Tensor | Sequence[Tensor]

_hints = {"prim": False}


def enable_prim() -> None:
    """A hint. Paddle then differentiates through primitives, as Oarlock always does."""
    _hints["prim"] = True


def disable_prim() -> None:
    _hints["prim"] = False


def prim_enabled() -> bool:
    return _hints["prim"]


def _like(results: list[Tensor], model: Tensors) -> Any:
    return results[0] if isinstance(model, Tensor) else tuple(results)


def _seeds(name: str, v: Tensors | None, tensors: list[Tensor]) -> list[Tensor]:
    seeds = list(map(ops.ones_like, tensors)) if v is None else _listed(name, v)
    found, wanted = ([list(x._shape) for x in each] for each in (seeds, tensors))
    if found != wanted:
        raise ShapeError(f"{name}: v must have the shapes {wanted}, but got {found}.")
    return seeds


def vjp(func: Callable[..., Any], xs: Tensors, v: Tensors | None = None) -> tuple[Any, Any]:
    """`func(*xs)`, and `v`, by default ones, times its Jacobian."""
    with enable_grad():
        inputs = list(map(variable, _listed("vjp", xs)))
        ys = func(*inputs)
        outputs = _listed("vjp", ys)
        return ys, _like(vector_jacobian(outputs, inputs, _seeds("vjp", v, outputs)), xs)


def jvp(func: Callable[..., Any], xs: Tensors, v: Tensors | None = None) -> tuple[Any, Any]:
    """`func(*xs)`, and its Jacobian times `v`, by default ones."""
    with enable_grad():
        inputs = list(map(variable, _listed("jvp", xs)))
        ys = func(*inputs)
        outputs = _listed("jvp", ys)
        # The gradient is linear in its seeds, so its own gradient by them is the transposed map.
        seeds = [variable(ops.zeros_like(y)) for y in outputs]
        grads = vector_jacobian(outputs, inputs, seeds)
        return ys, _like(vector_jacobian(grads, seeds, _seeds("jvp", v, inputs)), ys)


def _joined(tensors: list[Tensor], is_batched: bool) -> Tensor:
    batch = [0] * is_batched  # It keeps its size.
    rows = [x.reshape([*batch, math.prod(x._shape[is_batched:])]) for x in tensors]
    return ops.concat(rows, int(is_batched))


def _flat_call(
    name: str, func: Callable[..., Any], xs: Tensors, is_batched: bool
) -> tuple[Tensor, Tensor]:
    """All the results as one vector, or one for each sample, and likewise the arguments."""
    inputs = _listed(name, xs)
    flat, shapes = variable(_joined(inputs, is_batched)), [x._shape for x in inputs]
    parts = ops.split(flat, [math.prod(shape[is_batched:]) for shape in shapes], -1)
    ys = func(*(part.reshape(shape) for part, shape in zip(parts, shapes)))
    return _joined(_listed(name, ys), is_batched), flat


class Jacobian(_jacobian.Jacobian):
    """The Jacobian of `func`, with all its results, and all of `xs`, flattened and joined."""

    def __init__(self, func: Callable[..., Any], xs: Tensors, is_batched: bool = False) -> None:
        with enable_grad():
            super().__init__(*_flat_call("Jacobian", func, xs, is_batched), is_batched)


class Hessian(_jacobian.Hessian):
    """The Hessian of a `func` that gives one number, by all of `xs` flattened and joined."""

    def __init__(self, func: Callable[..., Any], xs: Tensors, is_batched: bool = False) -> None:
        with enable_grad():
            y, flat = _flat_call("Hessian", func, xs, is_batched)
            if y._shape[-1] != 1:
                raise ShapeError(f"Hessian: func must give one number, but gave {y._shape[-1]}.")
            super().__init__(vector_jacobian([y], [flat], [None])[0], flat, is_batched)
