"""Functions as layers, so that a quantiser finds them in a model."""

from __future__ import annotations

from typing import Any

from ..._core.tensor import Tensor
from ..._ops import public as ops
from .._layer import Layer

__all__ = [
    "FloatFunctionalLayer", "add", "concat", "divide", "flatten", "matmul", "multiply", "reshape",
    "subtract", "transpose",
]  # fmt: skip


class FloatFunctionalLayer(Layer):
    """The base of the layers that only call the function of their name."""


def _layer_for(name: str) -> type[FloatFunctionalLayer]:
    def forward(self: Layer, *args: Any, **kwargs: Any) -> Tensor:
        return getattr(ops, name)(*args, **kwargs)

    members = {"forward": forward, "__doc__": f"`paddle.{name}`.", "__module__": __name__}
    return type(name, (FloatFunctionalLayer,), members)


add, subtract, multiply, divide = map(_layer_for, ("add", "subtract", "multiply", "divide"))
concat, flatten, matmul = map(_layer_for, ("concat", "flatten", "matmul"))
reshape, transpose = map(_layer_for, ("reshape", "transpose"))
