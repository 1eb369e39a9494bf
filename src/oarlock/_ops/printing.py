"""Tensors as text, laid out as Paddle lays them out."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.tensor import Tensor

__all__ = ["set_printoptions"]
__uncast__ = __all__

_PREFIX = "Tensor("


@dataclass
class _Options:
    precision: int = 8
    threshold: int = 1000
    edgeitems: int = 3
    sci_mode: bool = False
    linewidth: int = 80


_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Choose how tensors print. Above `threshold` elements, each axis shows only its ends."""
    counts = {"precision": precision, "threshold": threshold}
    counts |= {"edgeitems": edgeitems, "linewidth": linewidth}
    chosen = {name: value for name, value in counts.items() if value is not None}
    for name, value in chosen.items():
        if not isinstance(value, int):
            raise TypeError(f"set_printoptions: {name} must be an int, but got {value!r}.")
        if value < 0:
            raise ValueError(f"set_printoptions: {name} must not be negative, but got {value}.")
    if sci_mode is not None:
        chosen["sci_mode"] = bool(sci_mode)
    vars(_options).update(chosen)


def _number(value: Any) -> str:
    style = f".{_options.precision}{'e' if _options.sci_mode else 'f'}"
    if isinstance(value, complex):
        return f"({value.real:{style}}{value.imag:+{style}}j)"
    if not isinstance(value, float):
        return str(value)
    if not _options.sci_mode and (value.is_integer() or math.isinf(value)):
        return f"{value:.0f}."
    return format(value, style)


def _nested(
    array: np.ndarray, gaps: list[bool], show: Callable[[Any], str], width: int, indent: int
) -> str:
    """`array` in brackets, with an ellipsis in the middle of each axis that has a gap."""
    if array.ndim == 1:
        parts = [show(value) for value in array.tolist()]
    else:
        parts = [_nested(row, gaps[1:], show, width, indent + 1) for row in array]
    if gaps[0]:
        parts.insert(len(parts) // 2, "...")
    if array.ndim == 1:
        count = max(1, (_options.linewidth - indent) // (width + 2))
        parts = [", ".join(parts[i : i + count]) for i in range(0, len(parts), count)]
    separator = "," + "\n" * max(array.ndim - 1, 1) + " " * (indent + 1)
    return f"[{separator.join(parts)}]"


def _ends(array: np.ndarray) -> np.ndarray:
    """`array` without the middle of its long axes."""
    edge = _options.edgeitems
    kept = [np.r_[:edge, -edge:0] if size > 2 * edge else range(size) for size in array.shape]
    return array[np.ix_(*kept)]


def _values(array: np.ndarray) -> str:
    if not array.ndim:
        return _number(array.item())
    ends = _ends(array)  # As in Paddle, these set the column width even where all is shown.
    shown = ends if array.size > _options.threshold else array
    gaps = [part < whole for part, whole in zip(shown.shape, array.shape)]
    texts = [_number(value) for value in ends.ravel().tolist()]
    width, signed = max(map(len, texts), default=0), any(text[0] == "-" for text in texts)

    def show(value: Any) -> str:
        text = _number(value)
        return (f" {text}" if signed and text[0] != "-" and len(text) < width else text).ljust(
            width
        )

    return _nested(shown, gaps, show, width, len(_PREFIX))


def _describe(self: Tensor) -> str:
    return (
        f"{_PREFIX}shape={list(self._shape)}, dtype={self.dtype._label}, place={self.place}, "
        f"stop_gradient={self.stop_gradient},\n{' ' * len(_PREFIX)}{_values(self._array())})"
    )


Tensor.__repr__ = _describe  # type: ignore[assignment,method-assign]
