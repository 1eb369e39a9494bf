"""Losses that compare two tensors element by element."""

from __future__ import annotations

import math

from ..._core.errors import ShapeError
from ..._core.tensor import Tensor
from ..._ops.arguments import tensor_argument
from ..._ops.operands import widen
from ..._primitives.activation import relu, sigmoid
from ..._primitives.composite import Formula
from ..._primitives.elementwise import (
    absolute,
    astype,
    exp,
    keep,
    like,
    log,
    log1p,
    not_equal,
    promoted,
    where,
)
from ..._primitives.movement import reshape
from ..._primitives.reduction import overall_mean, reduce_sum
from ._common import one_hot
from ._operands import check_choice, ensure_none, floating, number

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "dice_loss", "gaussian_nll_loss",
    "kl_div", "l1_loss", "log_loss", "margin_ranking_loss", "mse_loss", "poisson_nll_loss",
    "sigmoid_focal_loss", "smooth_l1_loss", "square_error_cost",
]  # fmt: skip


def total(x: Tensor) -> Tensor:
    """The sum of all elements, in at least float32."""
    return reshape(reduce_sum(widen(x), axes=tuple(range(x.ndim))), shape=()) if x.ndim else x


def reduced(name: str, losses: Tensor, reduction: str) -> Tensor:
    check_choice(name, "reduction", reduction, "mean", "sum", "none")
    if reduction == "none":
        return losses
    if reduction == "sum":
        return astype(total(losses), losses.dtype)
    return astype(overall_mean(widen(floating(name, losses))), losses.dtype)


def matching(name: str, x: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
    x, label = promoted(name, floating(name, x), floating(name, label))
    if x._shape != label._shape:
        raise ShapeError(
            f"{name}: the input and the label must have one shape, but got {list(x._shape)} and "
            f"{list(label._shape)}."
        )
    return x, label


def _huber(x: Tensor, y: Tensor, delta: Tensor, scale: Tensor) -> Tensor:
    error = x - y
    size = absolute(error)
    return scale * where(size <= delta, 0.5 * error * error, delta * (size - 0.5 * delta))


def _at_least(x: Tensor, least: float) -> Tensor:
    return where(x < least, like(x, least), x)


def _logistic(z: Tensor, y: Tensor, positive: Tensor | int = 1) -> Tensor:
    # Two terms, so that a small loss is not the difference of two large numbers.
    shared = log1p(exp(where(z < 0, z, -z)))
    loss = (1 - y) * (keep(~(z < 0), z) + shared) + positive * y * (shared - keep(z < 0, z))
    return keep(not_equal(y, like(y, -100)), loss)  # As in Paddle, this label is ignored.


def _focal_loss(z: Tensor, y: Tensor, alpha: Tensor, divisor: Tensor, *, gamma: float) -> Tensor:
    miss = y * sigmoid(-z) + (1 - y) * sigmoid(z)
    focus = where(miss == 0, like(z, gamma == 0), where(miss == 0, like(z, 1), miss) ** gamma)
    return (alpha * y + (1 - alpha) * (1 - y)) * focus * _logistic(z, y) / divisor


def _divergence(x: Tensor, y: Tensor, *, log_target: bool) -> Tensor:
    if log_target:
        return exp(y) * (y - x)
    return keep(~(y <= 0), y * (log(where(y <= 0, like(y, 1), y)) - x))


def _poisson_loss(x: Tensor, y: Tensor, epsilon: Tensor, *, log_input: bool, full: bool) -> Tensor:
    loss = exp(x) - y * x if log_input else x - y * log(x + epsilon)
    count = _at_least(y, 1)
    stirling = count * log(count) - count + log(2 * math.pi * count) / 2
    return loss + keep(y > 1, stirling) if full else loss


_poisson = Formula("poisson_nll_loss", _poisson_loss)
_gaussian = Formula("gaussian_nll_loss", lambda x, y, v, c: (log(v) + (x - y) ** 2 / v) / 2 + c)
_floored = Formula(  # The gradient passes, so that a variance below the floor can still recover.
    "floored",
    lambda x, least: where(x < least, least, x),
    "x least -> out",
    vjp=[lambda g: g, None],
)
_squared_error = Formula("mse_loss", lambda x, y: (x - y) ** 2)
_absolute_error = Formula("l1_loss", lambda x, y: absolute(x - y))
_smooth_error = Formula("smooth_l1_loss", _huber)
_logistic_loss = Formula("binary_cross_entropy_with_logits", _logistic)
_focal = Formula("sigmoid_focal_loss", _focal_loss)
_kl_div = Formula("kl_div", _divergence)
_ranking = Formula("margin_ranking_loss", lambda x, y, sign, margin: relu(margin - sign * (x - y)))
_log_loss = Formula("log_loss", lambda p, y, e: -y * log(p + e) - (1 - y) * log(1 - p + e))
_binary_slope = Formula(
    "binary_cross_entropy_grad", lambda g, p, y: g * (p - y) / _at_least(p * (1 - p), 1e-12)
)
_binary = Formula(
    "binary_cross_entropy",
    lambda p, y: (y - 1) * _at_least(log1p(-p), -100) - y * _at_least(log(p), -100),
    "p y -> out",
    vjp=[
        lambda g, p, y: _binary_slope(g, p, y),
        lambda g, p: g * (_at_least(log1p(-p), -100) - _at_least(log(p), -100)),
    ],
)


def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    """`(input - label) ** 2`."""
    return mse_loss(input, label, "none")


def mse_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """The squared error."""
    x, y = promoted("mse_loss", input, label)
    losses = _squared_error(x, y) if x.dtype._kind == "float" else (x - y) ** 2
    return reduced("mse_loss", losses, reduction)


def l1_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """The absolute error."""
    x, y = promoted("l1_loss", input, label)
    losses = _absolute_error(x, y) if x.dtype._kind == "float" else absolute(x - y)
    return reduced("l1_loss", losses, reduction)


def smooth_l1_loss(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> Tensor:
    """Half the squared error up to `delta`, then linear. Unless `is_huber`, divided by `delta`."""
    x, y = matching("smooth_l1_loss", input, label)
    if delta == 0 and not is_huber:
        return l1_loss(x, y, reduction)
    losses = _smooth_error(x, y, number(x, delta), number(x, 1 if is_huber else 1 / delta))
    return reduced("smooth_l1_loss", losses, reduction)


def binary_cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The cross-entropy of the probabilities `input`, whose logarithms stop at -100."""
    name = "binary_cross_entropy"
    p, y = matching(name, input, label)
    ensure_none(
        (p < 0) | (p > 1),
        f"{name}: the input must be between 0 and 1. For raw scores, use {name}_with_logits.",
    )
    losses = _binary(p, y)
    return reduced(name, losses if weight is None else losses * weight, reduction)


def binary_cross_entropy_with_logits(
    logit: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The cross-entropy of `sigmoid(logit)`. `pos_weight` scales the term of the positive class."""
    name = "binary_cross_entropy_with_logits"
    z, y = matching(name, logit, label)
    losses = _logistic_loss(z, y, number(z, 1 if pos_weight is None else pos_weight))
    return reduced(name, losses if weight is None else losses * weight, reduction)


def sigmoid_focal_loss(
    logit: Tensor,
    label: Tensor,
    normalizer: Tensor | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    name: str | None = None,
) -> Tensor:
    """Binary cross-entropy that discounts easy examples, by the chance of a miss to the `gamma`."""
    z, y = matching("sigmoid_focal_loss", logit, label)
    divisor = number(z, 1 if normalizer is None else normalizer)
    losses = _focal(z, y, number(z, alpha), divisor, gamma=float(gamma))
    return reduced("sigmoid_focal_loss", losses, reduction)


def log_loss(
    input: Tensor, label: Tensor, epsilon: float = 1e-4, name: str | None = None
) -> Tensor:
    """Binary cross-entropy, with `epsilon` added inside the logarithms."""
    p, y = matching("log_loss", input, label)
    return _log_loss(p, y, number(p, epsilon))


def kl_div(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    log_target: bool = False,
    name: str | None = None,
) -> Tensor:
    """`label * (log(label) - input)`. The reduction 'batchmean' sums, and divides by the batch."""
    check_choice("kl_div", "reduction", reduction, "mean", "batchmean", "sum", "none")
    losses = _kl_div(*matching("kl_div", input, label), log_target=bool(log_target))
    if reduction == "batchmean":
        return astype(total(losses) / math.prod(losses._shape[:1]), losses.dtype)
    return reduced("kl_div", losses, reduction)


def margin_ranking_loss(
    input: Tensor,
    other: Tensor,
    label: Tensor,
    margin: float = 0.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """`max(0, margin - label * (input - other))`, where a label is 1 or -1."""
    name = "margin_ranking_loss"
    x, y = promoted(name, floating(name, input), other)
    return reduced(name, _ranking(x, y, number(x, label), number(x, margin)), reduction)


def poisson_nll_loss(
    input: Tensor,
    label: Tensor,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-08,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Minus the log-likelihood of counts. `full` adds Stirling's estimate of `log(label!)`."""
    name = "poisson_nll_loss"
    if epsilon <= 0:
        raise ValueError(f"{name}: epsilon must be positive, but got {epsilon}.")
    x, y = matching(name, input, label)
    losses = _poisson(x, y, number(x, epsilon), log_input=bool(log_input), full=bool(full))
    return reduced(name, losses, reduction)


def gaussian_nll_loss(
    input: Tensor,
    label: Tensor,
    variance: Tensor,
    full: bool = False,
    epsilon: float = 1e-06,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Minus the normal log-likelihood, with its constant if `full`.

    A variance counts as at least `epsilon`. There may be one for each row.
    """
    name = "gaussian_nll_loss"
    x, y = promoted(name, floating(name, input), label)
    shape, rows = floating(name, variance)._shape, x._shape[:-1]
    if shape not in (x._shape, rows, (*rows, 1)):
        raise ShapeError(
            f"{name}: the variance must have shape {list(x._shape)}, or one element for each row, "
            f"but got {list(shape)}."
        )
    ensure_none(variance < 0, f"{name}: a variance must not be negative.")
    variance = number(x, variance if shape == x._shape else reshape(variance, shape=(*rows, 1)))
    constant = number(x, math.log(2 * math.pi) / 2 if full else 0)
    losses = _gaussian(x, y, _floored(variance, number(x, epsilon)), constant)
    return reduced(name, losses, reduction)


def dice_loss(
    input: Tensor, label: Tensor, epsilon: float = 1e-05, name: str | None = None
) -> Tensor:
    """One minus the overlap of probabilities with labels of `[..., 1]`, averaged over the batch."""
    shape = floating("dice_loss", input)._shape
    if len(shape) < 2 or tensor_argument("dice_loss", label)._shape != (*shape[:-1], 1):
        raise ShapeError(
            "dice_loss: an input of [batch, ..., classes] needs labels of [batch, ..., 1], but got "
            f"{list(shape)} and {list(label._shape)}."
        )
    p, axes = widen(input), tuple(range(1, len(shape)))
    y = astype(one_hot(reshape(label, shape=shape[:-1]), shape[-1]), p.dtype)
    overlap = 2 * reduce_sum(p * y, axes=axes) / (reduce_sum(p + y, axes=axes) + epsilon)
    return astype(reduced("dice_loss", 1 - overlap, "mean"), input.dtype)
