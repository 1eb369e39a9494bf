"""Rewriting a folded program's products so that a CPU's dot products can compute them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np

from .._core.dtypes import bfloat16
from .._ir.program import Operation
from .._operators import keywords_of

_FEWEST_TERMS = 32  # In a sum. With fewer, converting costs more than it saves.


class Folded(Protocol):
    constants: dict[int, np.ndarray]

    @property
    def units(self) -> Mapping[int, np.ndarray]:
        """Of quantised weights: what one level stands for, in a shape that broadcasts."""

    @property
    def levels(self) -> Mapping[int, tuple[int, float]]:
        """Of other quantised values: the levels, and what one stands for."""

    def new_value(self, constant: np.ndarray | None = None) -> int: ...


def _weight_of(operation: Operation, known: Folded) -> np.ndarray | None:
    """The weight of a convolution or a linear map, if it is a float32 constant."""
    name, operands, results, attributes, _ = operation
    if len(results) != 1 or not all(value in known.constants for value in operands[1:]):
        return None
    if name == "conv2d" and len(operands) == 3:  # As folding leaves it.
        return known.constants[operands[1]]
    is_linear = (name, len(operands)) in (("linear_v2", 3), ("matmul", 2))
    if not is_linear or any(keywords_of(attributes).values()):
        return None
    weight = known.constants[operands[1]]
    return weight if weight.ndim == 2 and weight.dtype == np.float32 else None


def _on_levels(operation: Operation, weight: np.ndarray, known: Folded) -> Iterator[Operation]:
    """The product of the levels themselves, which is scaled afterwards."""
    name, (x, stored, *bias), results, attributes, _ = operation
    (levels, unit), units = known.levels[x], known.units[stored]
    whole = np.rint(np.divide(weight, units, np.zeros_like(weight), where=units != 0))
    if name != "conv2d":
        name, attributes = "matmul", {"transpose_x": False, "transpose_y": False}
    trailing = [1] * (weight.ndim - 2)
    factors = known.new_value((units * unit).astype("f").reshape(-1, *trailing))
    sums, scaled = known.new_value(), known.new_value() if bias else results[0]
    yield Operation(name, (levels, known.new_value(whole)), (sums,), attributes)
    yield Operation("multiply", (sums, factors), (scaled,), {})
    for value in bias:
        shifts = known.new_value(known.constants[value].reshape(-1, *trailing))
        yield Operation("add", (scaled, shifts), results, {})


def _repays_bfloat16(operation: Operation, weight: np.ndarray) -> bool:
    if weight.ndim == 2:
        return len(weight) >= _FEWEST_TERMS and len(weight) % 2 == 0
    settings = [operation.attributes.get(key) for key in ("strides", "dilations", "groups")]
    if min(weight.shape[2:]) >= 3 and settings == [[1, 1], [1, 1], 1]:
        return min(weight.shape[:2]) > 256  # Winograd's method saves more.
    return weight[0].size >= _FEWEST_TERMS and weight.shape[1] % 2 == 0


def _in_bfloat16(operation: Operation, known: Folded) -> Iterator[Operation]:
    (x, *rest), narrow, result = operation.operands, known.new_value(), known.new_value()
    rest = [known.new_value(known.constants[value].astype(bfloat16._numpy)) for value in rest]
    yield Operation("cast", (x,), (narrow,), {"dtype": "bfloat16"})
    yield operation._replace(operands=(narrow, *rest), results=(result,))
    yield Operation("cast", (result,), operation.results, {"dtype": "float32"})


def narrowed(operation: Operation, known: Folded, allows_bfloat16: bool) -> Iterator[Operation]:
    """What takes the place of `operation`."""
    weight = _weight_of(operation, known)
    if weight is None:
        yield operation
    elif operation.operands[0] in known.levels and _is_by_output(operation, weight, known):
        yield from _on_levels(operation, weight, known)
    elif allows_bfloat16 and _repays_bfloat16(operation, weight):
        yield from _in_bfloat16(operation, known)
    else:
        yield operation


def _is_by_output(operation: Operation, weight: np.ndarray, known: Folded) -> bool:
    """Whether the weight is quantised with one scale for all the terms of a sum."""
    units = known.units.get(operation.operands[1])
    outputs = 1 if weight.ndim == 2 else 0
    return units is not None and units.size == units.shape[outputs]
