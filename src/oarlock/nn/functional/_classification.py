"""Losses over classes. Each works on rows of scores, with one label for each row."""

from __future__ import annotations

import math

from ..._core.errors import ShapeError
from ..._core.shapes import Shape, collapsed
from ..._core.tensor import Tensor
from ..._ops.arguments import aliases, as_axis, tensor_argument
from ..._ops.operands import reshaped, widen
from ..._primitives import normalization
from ..._primitives.composite import Formula
from ..._primitives.elementwise import astype, binary, equal, keep, like, log, not_equal, where
from ..._primitives.indexing import gather
from ..._primitives.movement import iota, reshape, transpose
from ..._primitives.reduction import reduce_sum
from ._activation import log_softmax, softmax
from ._common import label_smooth
from ._loss import reduced, total
from ._operands import floating, in_range, integers

__all__ = ["cross_entropy", "nll_loss", "softmax_with_cross_entropy"]

_finite_log = Formula(
    "finite_log", lambda p: where(p == 0, like(p, -1e20), log(where(p == 0, like(p, 1), p)))
)
_surprise = Formula(  # A class that is masked out, and has no share of the label, costs nothing.
    "surprise", lambda log_p, share: -share * keep((share != 0) | (log_p != -math.inf), log_p)
)


def _rows(x: Tensor, axis: int) -> Tensor:
    """`x` as a matrix with a column for each class."""
    if axis != x.ndim - 1:
        x = transpose(x, axes=(*range(axis), *range(axis + 1, x.ndim), axis))
    return reshaped(x, (math.prod(x._shape[:-1]), x._shape[-1]))


def _row_sums(x: Tensor) -> Tensor:
    return reshape(reduce_sum(x, axes=(1,)), shape=x._shape[:1])


def _class_axis(name: str, input: Tensor, axis: int) -> int:
    axis = as_axis(name, axis, floating(name, input).ndim)
    if not input.ndim or not input._shape[axis]:
        raise ShapeError(
            f"{name}: the input needs an axis of classes, but got {list(input._shape)}."
        )
    return axis


def hard_labels(name: str, shape: Shape, label: Tensor, axis: int) -> Tensor:
    wanted = shape[:axis] + shape[axis + 1 :]
    if label._shape != (wanted if label.ndim < len(shape) else collapsed(shape, [axis])):
        raise ShapeError(
            f"{name}: an input of shape {list(shape)}, with classes on axis {axis}, needs labels "
            f"of shape {list(wanted)}, but got {list(label._shape)}."
        )
    return reshaped(integers(name, "label", label), (math.prod(wanted),))


def sample_rows(name: str, x: Tensor) -> Tensor:
    if floating(name, x).ndim != 2:
        raise ShapeError(f"{name}: expected a row for each sample, but got {list(x._shape)}.")
    return x


def row_labels(name: str, x: Tensor, label: Tensor, classes: int | None = None) -> Tensor:
    """One checked label for each row of `x`, whose columns by default are the classes."""
    labels = hard_labels(name, sample_rows(name, x)._shape, tensor_argument(name, label), 1)
    return in_range(name, "label", labels, x._shape[1] if classes is None else classes)


def class_weights(name: str, weight: Tensor, rows: Tensor) -> Tensor:
    if tensor_argument(name, weight)._shape != rows._shape[1:]:
        raise ShapeError(
            f"{name}: the weight needs one element for each of the {rows._shape[1]} classes, but "
            f"got shape {list(weight._shape)}."
        )
    return astype(weight, rows.dtype)


def _at_labels(
    name: str, values: Tensor, labels: Tensor, ignore_index: int, smoothing: float = 0
) -> Tensor:
    """The value for each label, or 0 if it is ignored, from one row or from a row for each."""
    counted, classes = binary(not_equal, labels, ignore_index), values._shape[-1]
    columns = in_range(name, "label", keep(counted, labels), classes)
    if values.ndim == 1:
        chosen = gather(values, columns)
    else:
        chosen = gather(values, iota(size=labels._shape[0]), columns)
    if smoothing:
        sums = total(values) if values.ndim == 1 else _row_sums(widen(values))
        chosen = astype(
            widen(chosen) * (1 - smoothing) + sums * (smoothing / classes), values.dtype
        )
    return keep(counted, chosen)


def _finish(
    name: str, losses: Tensor, shares: Tensor | None, reduction: str, shape: Shape
) -> Tensor:
    """Reduce the losses of the rows. The mean divides by the sum of their `shares`, if given."""
    if reduction == "none":
        return reshaped(losses, shape)
    if reduction != "mean" or shares is None:
        return reduced(name, losses, reduction)
    numerator = total(losses)
    divisor = total(astype(shares, numerator.dtype))
    return astype(
        numerator / where(binary(equal, divisor, 0), like(divisor, 1), divisor), losses.dtype
    )


@aliases(target="label")
def cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """The cross-entropy of logits or, without `use_softmax`, of probabilities.

    A label is a class or, with `soft_label`, a distribution over them. The mean divides by the
    labels' summed `weight`. Without one it divides by their count, from which, as in Paddle, the
    ignored labels are left out only if `ignore_index` is not negative.
    """
    name = "cross_entropy"
    axis, shape = _class_axis(name, input, axis), input._shape
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"{name}: label_smoothing must be in [0, 1], but got {label_smoothing}.")
    rows, shares = _rows(input, axis), None
    weight = None if weight is None else class_weights(name, weight, rows)
    may_be_soft = tensor_argument(name, label).ndim == input.ndim and (
        soft_label or label_smoothing
    )
    fills_input = bool(may_be_soft) and label._shape == shape

    def log_probabilities() -> Tensor:
        return log_softmax(rows) if use_softmax else _finite_log(rows)

    if label_smoothing:  # Then the label's shape and dtype say which kind it is.
        soft_label = fills_input and (label.dtype._kind == "float" or shape[axis] > 1)
    if soft_label:
        if not fills_input:
            raise ShapeError(
                f"{name}: soft labels must have the input's shape {list(shape)}, but got "
                f"{list(label._shape)}."
            )
        if ignore_index != -100:
            raise ValueError(f"{name}: ignore_index cannot be used with soft labels.")
        targets = _rows(astype(label, input.dtype), axis)
        targets = label_smooth(targets, epsilon=label_smoothing) if label_smoothing else targets
        losses = _row_sums(_surprise(log_probabilities(), targets))
        if weight is not None:
            shares = _row_sums(targets * weight)
            losses = losses * shares
        return _finish(name, losses, shares, reduction, collapsed(shape, [axis]))

    labels = hard_labels(name, shape, label, axis)
    if use_softmax and not label_smoothing:
        losses = normalization.cross_entropy(rows, labels, ignore_index=int(ignore_index))[0]
    else:
        losses = 0 - _at_labels(name, log_probabilities(), labels, ignore_index, label_smoothing)
    if weight is not None:
        shares = _at_labels(name, weight, labels, ignore_index, label_smoothing)
        losses = losses * shares
    elif ignore_index >= 0:
        shares = binary(not_equal, labels, ignore_index)
    kept = collapsed(shape, [axis]) if label_smoothing else label._shape
    return _finish(name, losses, shares, reduction, kept)


def softmax_with_cross_entropy(
    logits: Tensor,
    label: Tensor,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Tensor | tuple[Tensor, Tensor]:
    """Unreduced `cross_entropy`, with the axis of classes kept at size 1. It is always stable."""
    axis = _class_axis("softmax_with_cross_entropy", logits, axis)
    ignored = -100 if soft_label else ignore_index
    losses = cross_entropy(logits, label, None, ignored, "none", soft_label, axis)
    losses = reshaped(losses, collapsed(logits._shape, [axis]))
    return (losses, softmax(logits, axis)) if return_softmax else losses


def nll_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Minus the log-probability of each label, with classes on axis 1. Ignored ones never count."""
    name = "nll_loss"
    axis, shape = _class_axis(name, input, 1), input._shape
    rows, labels = _rows(input, axis), hard_labels(name, shape, tensor_argument(name, label), axis)
    losses = 0 - _at_labels(name, rows, labels, ignore_index)
    shares = binary(not_equal, labels, ignore_index)
    if weight is not None:
        shares = _at_labels(name, class_weights(name, weight, rows), labels, ignore_index)
        losses = losses * shares
    return _finish(name, losses, shares, reduction, shape[:1] + shape[2:])
