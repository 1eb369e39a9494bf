"""Factories for the many functions that differ only in what they compute."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from .._core.primitive import Primitive
from .._core.tensor import Tensor
from .._primitives.elementwise import binary, promoted
from .arguments import Function, aliases, in_place, method, tensor_argument
from .hints import Axes, TensorLike
from .results import deliver

Operation = Callable[..., Tensor]


class Unary(Protocol):
    def __call__(
        self, x: Tensor, name: str | None = None, *, out: Tensor | None = None
    ) -> Tensor: ...


class Binary(Protocol):
    def __call__(
        self, x: TensorLike, y: TensorLike, name: str | None = None, *, out: Tensor | None = None
    ) -> Tensor: ...


class Reduction(Protocol):
    def __call__(
        self,
        x: Tensor,
        axis: Axes | None = None,
        keepdim: bool = False,
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor: ...


def published(function: Function, label: str, doc: str, **other_names: str) -> Function:
    """`function` under the name `label`, as a method too, with the aliases `other_names`."""
    function.__name__ = function.__qualname__ = label
    function.__doc__ = doc
    return method(aliases(**other_names)(function))


def unary_function(
    label: str, compute: Operation, read: Callable[[str, Any], Tensor] = tensor_argument
) -> Unary:
    """The function and method `label`, which applies `compute` to what `read` makes of `x`."""

    def function(x: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
        return deliver(compute(read(label, x)), out)

    return published(function, label, f"Apply `{label}` to each element of `x`.", input="x")


def binary_function(label: str, compute: Operation) -> Binary:
    """The function and method `label`, which applies `compute` to its promoted operands."""

    def function(
        x: TensorLike, y: TensorLike, name: str | None = None, *, out: Tensor | None = None
    ) -> Tensor:
        if isinstance(compute, Primitive):
            return deliver(binary(compute, x, y), out)
        return deliver(compute(*promoted(label, x, y)), out)

    doc = f"Apply `{label}` to each pair of elements of `x` and `y`, which broadcast."
    return published(function, label, doc, input="x", other="y")


def with_in_place(function: Function) -> tuple[Function, Function]:
    """`function` and its in-place form, which becomes a method too."""
    return function, method(in_place(function))
