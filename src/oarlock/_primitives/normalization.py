"""Softmax, cross-entropy, and the one normalisation behind batch, layer and group norm."""

from __future__ import annotations

import numpy as np

from .._core.dtypes import FLOATING, int32, int64, widened
from .._core.errors import DTypeError
from .._core.primitive import Primitive
from .._core.shapes import (
    Shape,
    Spec,
    broadcast_shapes,
    collapsed,
    common_dtype,
    require,
    require_axes,
)
from .._core.tensor import Tensor
from .._core.views import detach
from .composite import decomposed, fused
from .elementwise import binary, exp, keep, log, not_equal, sqrt
from .indexing import check_range, gather
from .movement import iota, reshape
from .reduction import mean, reduce_max, reduce_sum


def _infer_softmax(*specs: Spec, axis: int, logarithm: bool) -> Spec:
    require_axes([axis], len(specs[0].shape))
    require(all(spec.shape == specs[0].shape for spec in specs), "the shapes must be equal")
    return Spec(specs[0].shape, common_dtype(FLOATING, *specs))


def _softmax(x: np.ndarray, *, axis: int, logarithm: bool) -> np.ndarray:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    total = np.exp(shifted).sum(axis, keepdims=True)
    return shifted - np.log(total) if logarithm else np.exp(shifted) / total


def _softmax_grad(g: Tensor, out: Tensor, *, axis: int, logarithm: bool) -> Tensor:
    if logarithm:
        return g - exp(out) * reduce_sum(g, axes=(axis,))
    return out * (g - reduce_sum(g * out, axes=(axis,)))


softmax = Primitive(
    "softmax",
    infer=_infer_softmax,
    reference=_softmax,
    vjp=[lambda g, out, settings: softmax_grad(g, out, **settings)],
)
softmax_grad: Primitive = decomposed(
    "softmax_grad", "*operands -> out", infer=_infer_softmax, function=_softmax_grad
)


def _infer_cross_entropy(logits: Spec, labels: Spec, *, ignore_index: int) -> list[Spec]:
    fits = len(logits.shape) == 2 and logits.shape[1] > 0 and labels.shape == logits.shape[:1]
    require(fits, "there must be one label for each row of class scores")
    if labels.dtype not in (int32, int64):
        raise DTypeError("labels must be int32 or int64")
    statistic = Spec(labels.shape, widened(logits.dtype))
    return [Spec(labels.shape, common_dtype(FLOATING, logits)), statistic, statistic]


def _screen_labels(logits: np.ndarray, labels: np.ndarray, *, ignore_index: int) -> None:
    labels = np.asarray(labels)
    check_range("cross_entropy", labels[labels != ignore_index], 0, logits.shape[1], "label")


def _cross_entropy_reference(
    logits: np.ndarray, labels: np.ndarray, *, ignore_index: int
) -> list[np.ndarray]:
    _screen_labels(logits, labels, ignore_index=ignore_index)
    counted = labels != ignore_index
    peak = logits.max(1)
    log_total = np.log(np.exp(logits - peak[:, None]).sum(1))
    chosen = logits[np.arange(len(labels)), labels * counted]
    return [np.where(counted, log_total - (chosen - peak), 0), peak, log_total]


def _cross_entropy(logits: Tensor, labels: Tensor, *, ignore_index: int) -> list[Tensor]:
    counted = binary(not_equal, labels, ignore_index)
    peak = detach(reduce_max(logits, axes=(1,)))
    shifted = logits - peak
    log_total = reshape(log(reduce_sum(exp(shifted), axes=(1,))), shape=labels._shape)
    chosen = gather(shifted, iota(size=labels._shape[0]), keep(counted, labels))
    return [keep(counted, log_total - chosen), reshape(peak, shape=labels._shape), log_total]


# Logits [rows, classes] and labels [rows] give the loss per row, then two residuals.
cross_entropy, cross_entropy_grad = fused(
    "cross_entropy",
    infer=_infer_cross_entropy,
    function=_cross_entropy,
    reference=_cross_entropy_reference,
    screen=_screen_labels,
    differentiable=1,
    keeps="extra",
    trainable=lambda _: [0],
)


def _infer_normalize(
    x: Spec, weight: Spec, bias: Spec, *, axes: Shape, epsilon: float
) -> list[Spec]:
    require_axes(axes, len(x.shape))
    fits = weight.shape == bias.shape and broadcast_shapes(x.shape, weight.shape) == x.shape
    require(fits, "weight and bias must have one shape, which broadcasts to the input's")
    wide = common_dtype(FLOATING, *(Spec((), widened(spec.dtype)) for spec in (x, weight, bias)))
    statistic = Spec(collapsed(x.shape, axes), wide)
    return [x, statistic, statistic]


def _normalize(
    x: Tensor, weight: Tensor, bias: Tensor, *, axes: Shape, epsilon: float
) -> list[Tensor]:
    centre = mean(x, axes)
    centred = x - centre
    variance = mean(centred * centred, axes)
    return [centred / sqrt(variance + epsilon) * weight + bias, centre, variance]


# The result, then the mean and the biased variance over `axes`, which carry no gradient.
normalize, normalize_grad = fused(
    "normalize",
    infer=_infer_normalize,
    function=_normalize,
    differentiable=1,
    keeps="extra",
    trainable=range,
)
