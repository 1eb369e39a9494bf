"""Padding, as layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from .._core.tensor import Tensor
from .._ops.arguments import as_ints
from . import functional as F
from ._layer import Layer

__all__ = [
    "CircularPad1D", "CircularPad1d", "CircularPad2D", "CircularPad2d", "CircularPad3D",
    "CircularPad3d", "ConstantPad1D", "ConstantPad1d", "ConstantPad2D", "ConstantPad2d",
    "ConstantPad3D", "ConstantPad3d", "Pad1D", "Pad2D", "Pad3D", "ReflectionPad1D",
    "ReflectionPad1d", "ReflectionPad2D", "ReflectionPad2d", "ReflectionPad3D", "ReflectionPad3d",
    "ReplicationPad1D", "ReplicationPad1d", "ReplicationPad2D", "ReplicationPad2d",
    "ReplicationPad3D", "ReplicationPad3d", "ZeroPad1D", "ZeroPad1d", "ZeroPad2D", "ZeroPad2d",
    "ZeroPad3D", "ZeroPad3d",
]  # fmt: skip

Amounts: TypeAlias = "Tensor | Sequence[int] | int"


def _pad_layers(layout: str) -> list[Any]:
    """The padding layers for the position axes of `layout`, which is their default format."""
    axes = len(layout) - 2

    class Pad(Layer):
        """Pads the position axes, from the last, by (before, after) pairs or all by one number."""

        def __init__(
            self,
            padding: Amounts,
            mode: str = "constant",
            value: float = 0.0,
            data_format: str = layout,
            name: str | None = None,
        ) -> None:
            super().__init__()
            amounts = list(as_ints(type(self).__name__, padding))
            self.padding = amounts * 2 * axes if len(amounts) == 1 else amounts
            self._mode, self.value, self._data_format = mode, value, data_format

        def forward(self, x: Tensor) -> Tensor:
            return F.pad(x, self.padding, self._mode, self.value, self._data_format)

        def extra_repr(self) -> str:
            return (
                f"padding={self.padding}, mode={self._mode}, value={self.value}, "
                f"data_format={self._data_format}"
            )

    class ConstantPad(Pad):
        """Pads the position axes with `value`."""

        def __init__(
            self, padding: Amounts, value: float, data_format: str = layout, name: str | None = None
        ) -> None:
            super().__init__(padding, "constant", value, data_format, name)

    def in_mode(title: str, mode: str) -> type:
        def __init__(
            self: Pad, padding: Amounts, data_format: str = layout, name: str | None = None
        ) -> None:
            Pad.__init__(self, padding, mode, 0.0, data_format, name)

        summary = f"Pads the position axes in the mode {mode!r}."
        return type(title, (Pad,), {"__init__": __init__, "__doc__": summary})

    classes = [
        Pad,
        ConstantPad,
        in_mode("ZeroPad", "constant"),
        in_mode("ReflectionPad", "reflect"),
        in_mode("ReplicationPad", "replicate"),
        in_mode("CircularPad", "circular"),
    ]
    for cls in classes:
        cls.__name__ = cls.__qualname__ = f"{cls.__name__}{axes}D"
    return classes


_1D, _2D, _3D = map(_pad_layers, ("NCL", "NCHW", "NCDHW"))
Pad1D, ConstantPad1D, ZeroPad1D, ReflectionPad1D, ReplicationPad1D, CircularPad1D = _1D
Pad2D, ConstantPad2D, ZeroPad2D, ReflectionPad2D, ReplicationPad2D, CircularPad2D = _2D
Pad3D, ConstantPad3D, ZeroPad3D, ReflectionPad3D, ReplicationPad3D, CircularPad3D = _3D
ConstantPad1d, ZeroPad1d, ReflectionPad1d, ReplicationPad1d, CircularPad1d = _1D[1:]
ConstantPad2d, ZeroPad2d, ReflectionPad2d, ReplicationPad2d, CircularPad2d = _2D[1:]
ConstantPad3d, ZeroPad3d, ReflectionPad3d, ReplicationPad3d, CircularPad3d = _3D[1:]
