"""Convolution over any number of axes, and its two gradients. The three differentiate each other.

Activations are `[batch, channels, *positions]`, weights `[outputs, inputs // groups, *taps]`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.dtypes import FLOATING, accumulator
from .._core.primitive import Primitive
from .._core.shapes import Shape, Spec, are_sizes, common_dtype, require
from .._core.tensor import Tensor
from .movement import reshape
from .reduction import reduce_sum


class Geometry(NamedTuple):
    stride: Shape
    padding: tuple[tuple[int, int], ...]  # Zeros before and after each axis.
    dilation: Shape
    groups: int

    def result_shape(self, x: Shape, weight: Shape) -> Shape:
        rank = len(self.stride) + 2
        require(len(x) == len(weight) == rank > 2, f"input and weight must have {rank} axes")
        valid = len(self.padding) == len(self.dilation) == rank - 2
        valid &= min(*self.stride, *self.dilation, self.groups, *weight[2:]) > 0
        require(valid, "strides, dilations, groups and kernel sizes must be positive")
        require(are_sizes((*x, *weight, *sum(self.padding, ()))), "padding must not be negative")
        needed = weight[1] * self.groups
        require(x[1] == needed, f"the input must have the weight's {needed} channels")
        require(weight[0] % self.groups == 0, f"{self.groups} groups must divide the outputs")
        sizes = []
        for size, taps, stride, pads, dilation in zip(x[2:], weight[2:], *self[:3]):
            room = size + sum(pads) - (taps - 1) * dilation - 1
            require(room >= 0, "the padded input must be at least as large as the kernel")
            sizes.append(room // stride + 1)
        return (x[0], weight[0], *sizes)


def _infer(x: Spec, weight: Spec, *bias: Spec, geometry: Geometry) -> Spec:
    shape = geometry.result_shape(x.shape, weight.shape)
    require(all(b.shape == shape[1:2] for b in bias), f"the bias must have shape [{shape[1]}]")
    return Spec(shape, common_dtype(FLOATING, x, weight, *bias))


def _infer_input(g: Spec, weight: Spec, *, shape: Shape, geometry: Geometry) -> Spec:
    expected = geometry.result_shape(shape, weight.shape)
    require(g.shape == expected, f"the first operand must have shape {list(expected)}")
    return Spec(shape, common_dtype(FLOATING, g, weight))


def _infer_weight(x: Spec, g: Spec, *, shape: Shape, geometry: Geometry) -> Spec:
    expected = geometry.result_shape(x.shape, shape)
    require(g.shape == expected, f"the second operand must have shape {list(expected)}")
    return Spec(shape, common_dtype(FLOATING, x, g))


def _taps(taps: Shape, result: Shape, geometry: Geometry) -> Iterator[tuple[Any, Any]]:
    """For each tap, its index in the weight and the part of the padded input that it meets."""
    for tap in np.ndindex(*taps):
        axes = zip(tap, geometry.dilation, geometry.stride, result)
        window = (slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in axes)
        yield (..., *tap), (..., *window)


def _grouped(array: np.ndarray, axis: int, groups: int) -> np.ndarray:
    shape = array.shape
    return array.reshape(*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])


def _padded(x: np.ndarray, geometry: Geometry) -> np.ndarray:
    return _grouped(np.pad(x, [(0, 0), (0, 0), *geometry.padding]), 1, geometry.groups)


def _conv(x: np.ndarray, weight: np.ndarray, *bias: np.ndarray, geometry: Geometry) -> np.ndarray:
    shape = geometry.result_shape(x.shape, weight.shape)
    padded, filters = _padded(x, geometry), _grouped(weight, 0, geometry.groups)
    result = sum(
        np.einsum("ngi...,goi->ngo...", padded[window], filters[tap], optimize=True)
        for tap, window in _taps(weight.shape[2:], shape[2:], geometry)
    )
    return sum((b.reshape(b.shape + (1,) * (x.ndim - 2)) for b in bias), np.reshape(result, shape))


def _conv_input(
    g: np.ndarray, weight: np.ndarray, *, shape: Shape, geometry: Geometry
) -> np.ndarray:
    padded = _padded(np.zeros(shape, g.dtype), geometry)
    grads, filters = _grouped(g, 1, geometry.groups), _grouped(weight, 0, geometry.groups)
    for tap, window in _taps(weight.shape[2:], g.shape[2:], geometry):
        padded[window] += np.einsum("ngo...,goi->ngi...", grads, filters[tap], optimize=True)
    inner: Iterator[Any] = (
        slice(before, before + n) for (before, _), n in zip(geometry.padding, shape[2:])
    )
    return padded[(..., *inner)].reshape(shape)


def _conv_weight(x: np.ndarray, g: np.ndarray, *, shape: Shape, geometry: Geometry) -> np.ndarray:
    padded = _padded(x, geometry).astype(accumulator(x.dtype))
    grads = _grouped(g, 1, geometry.groups)
    result = _grouped(np.zeros(shape, g.dtype), 0, geometry.groups)
    axes = "uvwxyz"[: x.ndim - 2]
    for tap, window in _taps(shape[2:], g.shape[2:], geometry):
        result[tap] = np.einsum(f"ngi{axes},ngo{axes}->goi", padded[window], grads, optimize=True)
    return result.reshape(shape)


def _bias_vjp(g: Tensor, shapes: Sequence[Shape]) -> Tensor:
    return reshape(reduce_sum(g, axes=(0, *range(2, g.ndim))), shape=shapes[2])


conv: Primitive = Primitive(  # The bias is optional.
    "conv",
    "x weight bias -> out",
    infer=_infer,
    reference=_conv,
    vjp=[
        lambda g, weight, shapes, geometry: conv_input(
            g, weight, shape=shapes[0], geometry=geometry
        ),
        lambda g, x, shapes, geometry: conv_weight(x, g, shape=shapes[1], geometry=geometry),
        _bias_vjp,
    ],
)
conv_input: Primitive = Primitive(  # Also the transposed convolution.
    "conv_transpose",
    "y weight -> out",
    infer=_infer_input,
    reference=_conv_input,
    vjp=[
        lambda g, weight, geometry: conv(g, weight, geometry=geometry),
        lambda g, y, shapes, geometry: conv_weight(g, y, shape=shapes[1], geometry=geometry),
    ],
)
conv_weight: Primitive = Primitive(
    "conv_weight_grad",
    "x y -> out",
    infer=_infer_weight,
    reference=_conv_weight,
    vjp=[
        lambda g, y, shapes, geometry: conv_input(y, g, shape=shapes[0], geometry=geometry),
        lambda g, x, geometry: conv(x, g, geometry=geometry),
    ],
)
