"""Shapes, strides, and the checks that shape rules share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from .dims import Condition, Dim, expressions_in
from .dtypes import DType, Kind
from .errors import DTypeError, ShapeError

Shape: TypeAlias = tuple[int, ...]


class Spec(NamedTuple):
    """All that a shape rule may know of a tensor."""

    shape: Shape
    dtype: DType


def describe(*specs: Spec) -> str:
    return " and ".join(f"{spec.dtype._label} {list(spec.shape)}" for spec in specs)


def require(condition: object, problem: str) -> None:
    """For shape rules: the primitive's name and its operands' shapes are added to `problem`."""
    if not (condition.sizes.require(condition) if type(condition) is Condition else condition):
        raise ShapeError(problem)


def are_sizes(numbers: Iterable[int]) -> Any:
    """Whether none is negative."""
    result: Any = True
    for number in numbers:
        result &= number >= 0
    return result


def common_dtype(kinds: Sequence[Kind], *specs: Spec) -> DType:
    """The one dtype of `specs`, which must be of one of `kinds`."""
    dtype = specs[0].dtype
    if any(spec.dtype is not dtype for spec in specs):
        raise DTypeError("the operands must have the same dtype")
    if dtype._kind not in kinds:
        raise DTypeError(f"the dtype must be {' or '.join(kinds)}")
    return dtype


def broadcast_shapes(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if type(size) is Dim or type(result[axis]) is Dim:
                sizes = next(expressions_in((size, result[axis]))).sizes
                result[axis] = sizes.broadcast(result[axis], size)
                require(result[axis] is not None, "the shapes do not broadcast")
            elif size != 1:
                require(result[axis] in (1, size), "the shapes do not broadcast")
                result[axis] = size
    return tuple(result)


def broadcasts_to(shape: Shape, target: Shape) -> Any:
    result: Any = len(shape) <= len(target)
    for size, goal in zip(shape[::-1], target[::-1]):
        result &= (size == 1) | (size == goal)
    return result


def require_axes(axes: Sequence[int], rank: int) -> None:
    valid = len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)
    require(valid, f"{list(axes)} are not distinct axes of the input")


def reach(shape: Shape, strides: Shape) -> tuple[int, int]:
    """The lowest and the highest offset of any element."""
    low = high = 0
    for size, stride in zip(shape, strides, strict=True):
        if stride < 0:
            low += (size - 1) * stride
        else:
            high += (size - 1) * stride
    return low, high


def collapsed(shape: Shape, axes: Sequence[int]) -> Shape:
    """`shape` with each of `axes` reduced to size 1."""
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """Strides, in elements, that store the axes from outermost to innermost in `order`."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """Strides that show the same elements as `new_shape`, or None where that takes a copy."""
    if math.prod(shape) == 0:
        return dense_strides(new_shape)
    old = [(size, stride) for size, stride in zip(shape, strides) if size != 1]
    result: list[int] = []
    run, step = 1, 1  # The part of the old axes not yet handed out is `run` elements `step` apart.
    for wanted in reversed(new_shape):
        while run % wanted:
            size, stride = old.pop()
            if run == 1:
                step = stride
            elif stride != run * step:
                return None
            run *= size
        result.append(step)
        run //= wanted
        step *= wanted
    return tuple(reversed(result))


def estimated(size: Any) -> int:
    """A likely value of a size, for choosing the cheapest of several ways to one result."""
    return size if type(size) is not Dim else 64 if size.example is None else size.example
