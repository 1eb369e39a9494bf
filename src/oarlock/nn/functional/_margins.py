"""Losses that ask for a margin between scores, or between the distances of embeddings."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from ..._core.dtypes import int64
from ..._core.errors import ShapeError
from ..._core.tensor import Tensor
from ..._ops.arguments import tensor_argument
from ..._ops.reductions import mean, sum
from ..._primitives.activation import relu
from ..._primitives.composite import Formula
from ..._primitives.elementwise import astype, binary, equal, keep, minimum, not_equal, sqrt
from ..._primitives.indexing import gather, scatter
from ..._primitives.matmul import matmul
from ..._primitives.movement import filled, iota, reshape
from ..._primitives.reduction import cumsum, reduce_sum
from ._activation import log_sigmoid
from ._classification import class_weights, cross_entropy, row_labels, sample_rows
from ._common import as_column, pairwise_distance
from ._loss import matching, reduced
from ._operands import ensure_none, floating, in_range, integers

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "multi_label_margin_loss",
    "multi_label_soft_margin_loss",
    "multi_margin_loss",
    "npair_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]

_pull_or_push = Formula(  # A label that is neither 1 nor -1 costs nothing.
    "pull_or_push", lambda pull, push, y: keep(y == 1, pull) + keep(y == -1, relu(push))
)


def _signs(name: str, label: Tensor, x: Tensor) -> Tensor:
    return astype(tensor_argument(name, label), x.dtype)


def soft_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """`log(1 + exp(-label * input))`, where a label is 1 or -1."""
    name = "soft_margin_loss"
    x, y = matching(name, input, _signs(name, label, floating(name, input)))
    return reduced(name, -log_sigmoid(x * y), reduction)


def multi_label_soft_margin_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The binary cross-entropy of logits, averaged over the classes on the last axis."""
    name = "multi_label_soft_margin_loss"
    x, y = matching(name, input, _signs(name, label, floating(name, input)))
    losses = -(y * log_sigmoid(x) + (1 - y) * log_sigmoid(-x))
    return reduced(name, mean(losses if weight is None else losses * weight, -1), reduction)


def hinge_embedding_loss(
    input: Tensor,
    label: Tensor,
    margin: float = 1.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """A distance where the label is 1, and what it lacks of `margin` where the label is -1."""
    name = "hinge_embedding_loss"
    x = floating(name, input)
    return reduced(name, _pull_or_push(x, margin - x, _signs(name, label, x)), reduction)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    label: Tensor,
    margin: float = 0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """`1 - cosine` where the label is 1, and the cosine's excess over `margin` where it is -1."""
    name = "cosine_embedding_loss"
    a, b = matching(name, input1, input2)
    if a.ndim not in (1, 2) or tensor_argument(name, label).ndim != 1:
        raise ShapeError(
            f"{name}: expected one or two axes in the inputs and one in the labels, but got "
            f"{list(a._shape)} and {list(label._shape)}."
        )
    cosine = sum(a * b, -1) / sqrt((sum(a * a, -1) + 1e-11) * (sum(b * b, -1) + 1e-11))
    losses = _pull_or_push(1 - cosine, cosine - margin, _signs(name, label, a))
    return reduced(name, losses, reduction)


def _triplets(
    name: str,
    distance: Callable[[Tensor, Tensor], Tensor],
    triplet: tuple[Tensor, Tensor, Tensor],
    margin: float,
    swap: bool,
) -> Tensor:
    if margin < 0:
        raise ValueError(f"{name}: margin must not be negative, but got {margin}.")
    anchor, positive, negative = triplet
    near = distance(*matching(name, anchor, positive))
    far = distance(*matching(name, anchor, negative))
    if swap:
        far = minimum(far, distance(positive, negative))
    ensure_none((near < 0) | (far < 0), f"{name}: a distance must not be negative.")
    return relu(near - far + margin)


def triplet_margin_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-06,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """`max(0, margin + |input - positive| - |input - negative|)`, in the `p`-norm.

    With `swap`, the negative's distance from the positive counts instead if that is smaller.
    """
    name, distance = (
        "triplet_margin_loss",
        functools.partial(pairwise_distance, p=p, epsilon=epsilon),
    )
    losses = _triplets(name, distance, (input, positive, negative), margin, swap)
    return reduced(name, losses, reduction)


def triplet_margin_with_distance_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """`triplet_margin_loss` with any distance; by default the Euclidean one."""
    name, distance = "triplet_margin_with_distance_loss", distance_function or pairwise_distance
    losses = _triplets(name, distance, (input, positive, negative), margin, swap)
    return reduced(name, losses, reduction)


def multi_margin_loss(
    input: Tensor,
    label: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """`max(0, margin - input[label] + input[i]) ** p` over the wrong classes `i`, per class."""
    name = "multi_margin_loss"
    labels = as_column(row_labels(name, input, label))
    rows, classes = input._shape
    shortfalls = relu(input - gather(input, as_column(iota(size=rows)), labels) + margin) ** p
    if weight is not None:
        shortfalls = shortfalls * gather(class_weights(name, weight, input), labels)
    return reduced(
        name, mean(keep(not_equal(iota(size=classes), labels), shortfalls), 1), reduction
    )


def multi_label_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """`multi_margin_loss` for each of a row's classes, which its labels list up to the first -1."""
    name = "multi_label_margin_loss"
    rows, classes = sample_rows(name, input)._shape
    labels = astype(integers(name, "label", label), int64)
    if labels._shape != input._shape:
        raise ShapeError(f"{name}: labels must be {[rows, classes]}, but got {[*labels._shape]}.")
    listed = cumsum(astype(binary(equal, labels, -1), int64), axis=1) < 1
    picks = as_column(iota(size=rows)), in_range(name, "label", keep(listed, labels), classes)
    zeros = filled(input._shape, 0, input.dtype)
    counts = scatter(zeros, astype(listed, input.dtype), *picks, add=True)
    others = reshape(input, shape=(rows, 1, classes))
    is_wrong = reshape(counts < 1, shape=(rows, 1, classes))
    shortfalls = keep(is_wrong, relu(1 - as_column(input) + others))
    return reduced(name, mean(sum(shortfalls, 2) * counts, 1), reduction)


def npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, l2_reg: float = 0.002) -> Tensor:
    """The cross-entropy of finding an anchor's class among the positives, plus a norm penalty."""
    anchor, positive = matching("npair_loss", sample_rows("npair_loss", anchor), positive)
    rows = anchor._shape[0]
    if math.prod(tensor_argument("npair_loss", labels)._shape) != rows:
        raise ShapeError(f"npair_loss: expected {rows} labels, but got {list(labels._shape)}.")
    same = astype(
        equal(reshape(labels, shape=(rows, 1)), reshape(labels, shape=(rows,))), anchor.dtype
    )
    scores = matmul(anchor, positive, transpose_x=False, transpose_y=True)
    loss = cross_entropy(scores, same / reduce_sum(same, axes=(1,)), soft_label=True)
    return loss + mean(sum(anchor * anchor + positive * positive, 1)) * (l2_reg / 4)
