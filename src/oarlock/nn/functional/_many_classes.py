"""Losses for very many classes: hierarchical, adaptive, sampled, and with an angular margin."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from ..._core import job
from ..._core.dtypes import bool_, float64, int64
from ..._core.errors import ShapeError
from ..._core.shapes import describe
from ..._core.tensor import Tensor
from ..._ops.arguments import as_int, as_ints, tensor_argument
from ..._ops.operands import flattened, widen
from ..._ops.reductions import mean, sum
from ..._primitives.activation import softplus
from ..._primitives.elementwise import acos, astype, cos, keep, like, right_shift, where
from ..._primitives.indexing import gather, lookup, scatter
from ..._primitives.movement import filled, iota, narrow, reshape
from ..._primitives.random import generator
from ..._primitives.reduction import argsort, cumsum, nonzero
from ._activation import softmax
from ._classification import cross_entropy, row_labels
from ._common import as_column, linear
from ._loss import reduced
from ._operands import floating, in_range, integers, number

__all__ = [
    "adaptive_log_softmax_with_loss",
    "class_center_sample",
    "hsigmoid_loss",
    "margin_cross_entropy",
]


def _require_all_classes(name: str, group: Any) -> None:
    alone = group is None and job.position().size == 1
    if not (alone or group is False or getattr(group, "nranks", None) == 1):
        raise NotImplementedError(
            f"{name}: classes cannot be shared out among processes. Pass group=False to keep all "
            "of them in each."
        )


def hsigmoid_loss(
    input: Tensor,
    label: Tensor,
    num_classes: int,
    weight: Tensor,
    bias: Tensor | None = None,
    path_table: Tensor | None = None,
    path_code: Tensor | None = None,
    is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The logistic losses of the turns on the way to each label in a binary tree, as `[batch, 1]`.

    `weight` has a row for each node. The tree is balanced, unless `path_table` lists each sample's
    nodes up to the first negative one, and `path_code` its turns. As in Paddle, every turn by
    which a path is shorter than the longest adds the constant `log(2)`.
    """
    name, classes = "hsigmoid_loss", as_int("hsigmoid_loss", num_classes)
    if (path_table is None) != (path_code is None):
        raise ValueError(f"{name}: give both path_table and path_code, or neither.")
    if path_table is None or path_code is None:
        if classes < 2:
            raise ValueError(f"{name}: num_classes must be at least 2, but got {classes}.")
        leaves = as_column(row_labels(name, input, label, classes) + classes)
        heights = iota(size=(classes - 1).bit_length())
        path_table, path_code = (
            right_shift(leaves, heights + 1) - 1,
            right_shift(leaves, heights) % 2,
        )
    nodes, shape = integers(name, "node", path_table), floating(name, input)._shape
    fits = len(shape) == nodes.ndim == 2 and nodes._shape[0] == shape[0]
    if not fits or nodes._shape != path_code._shape or weight._shape[1:] != shape[1:]:
        raise ShapeError(
            f"{name}: an input of [batch, features] needs a weight of [nodes, features] and paths "
            f"of [batch, depth], but got {describe(input._spec, weight._spec, nodes._spec)} "
            f"and {describe(path_code._spec)}."
        )
    on_path = cumsum(astype(nodes < 0, int64), axis=1) == 0
    nodes = in_range(name, "node", keep(on_path, nodes), weight._shape[0])
    rows = lookup(weight, nodes, sparse=bool(is_sparse))
    scores = sum(rows * reshape(input, shape=(shape[0], 1, shape[1])), 2)
    scores = keep(on_path, scores if bias is None else scores + gather(flattened(bias), nodes))
    signed = where(astype(path_code, bool_), -scores, scores)
    return sum(softplus(signed, number(signed, 1), number(signed, 40)), 1, keepdim=True)


def adaptive_log_softmax_with_loss(
    input: Tensor,
    label: Tensor,
    head_weight: Tensor,
    tail_weights: Sequence[Sequence[Tensor]],
    cutoffs: Sequence[int],
    head_bias: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Each label's log-probability, and minus their mean, without scoring every class.

    The head scores the classes below `cutoffs[0]` and one cluster for each later range. A cluster
    scores its classes through its two `tail_weights`, for only the samples that are in it.
    """
    name, bounds = "adaptive_log_softmax_with_loss", as_ints("adaptive_log_softmax", cutoffs)
    shape = tensor_argument(name, label)._shape
    if not shape and tensor_argument(name, input).ndim == 1:
        input, label = reshape(input, shape=(1, *input._shape)), flattened(label)
    in_head = labels = row_labels(name, input, label, bounds[-1])
    losses = filled(labels._shape, 0, input.dtype)
    for cluster, (low, high) in enumerate(itertools.pairwise(bounds)):
        is_member = (labels >= low) & (labels < high)
        in_head = where(is_member, like(labels, bounds[0] + cluster), in_head)
        members = flattened(nonzero(is_member))
        if members._shape[0]:
            projection, output = tail_weights[cluster]
            scores = linear(linear(gather(input, members), projection), output)
            within = cross_entropy(scores, gather(labels, members) - low, reduction="none")
            losses = scatter(losses, within, members, add=True)
    losses = losses + cross_entropy(
        linear(input, head_weight, head_bias), in_head, reduction="none"
    )
    return reshape(-losses, shape=shape[:1]), mean(losses)


def margin_cross_entropy(
    logits: Tensor,
    label: Tensor,
    margin1: float = 1.0,
    margin2: float = 0.5,
    margin3: float = 0.0,
    scale: float = 64.0,
    group: Any = None,
    return_softmax: bool = False,
    reduction: str | None = "mean",
) -> Tensor | tuple[Tensor, Tensor]:
    """The cross-entropy of cosines times `scale`, as in ArcFace.

    The cosine of the label's angle first becomes `cos(margin1 * angle + margin2) - margin3`.
    """
    name = "margin_cross_entropy"
    _require_all_classes(name, group)
    labels = row_labels(name, logits, label)
    cosines, rows = widen(logits), iota(size=labels._shape[0])
    own = gather(cosines, rows, labels)
    if (margin1, margin2) != (1, 0):
        at_end = abs(own) >= 1  # The angle has no derivative there.
        angle = where(at_end, keep(own < 0, like(own, math.pi)), acos(keep(~at_end, own)))
        own = cos(margin1 * angle + margin2)
    scores = scatter(cosines, own - margin3, rows, labels, add=False) * scale
    losses = as_column(cross_entropy(scores, labels, reduction="none"))
    loss = astype(reduced(name, losses, reduction or "none"), logits.dtype)
    return (loss, astype(softmax(scores), logits.dtype)) if return_softmax else loss


def class_center_sample(
    label: Tensor, num_classes: int, num_samples: int, group: Any = None
) -> tuple[Tensor, Tensor]:
    """Each label's place among sampled classes, and those classes.

    They are the classes that occur, in order, then random others to make up `num_samples`.
    """
    name = "class_center_sample"
    _require_all_classes(name, group)
    if integers(name, "label", label).ndim != 1:
        raise ShapeError(f"{name}: the labels must have one axis, but got {list(label._shape)}.")
    if not 0 < num_samples <= num_classes:
        raise ValueError(f"{name}: num_samples must be 1 to {num_classes}, but got {num_samples}.")
    labels, keys = (
        in_range(name, "label", label, num_classes),
        generator.uniform((num_classes,), float64),
    )
    keys = scatter(keys, like(keys, -1), labels, add=False)
    order, ranks = argsort(keys, axis=0, descending=False), cumsum(astype(keys < 0, int64), axis=0)
    count = max(nonzero(keys < 0)._shape[0], num_samples)
    places, sampled = gather(ranks, labels) - 1, narrow(order, 0, range(count))
    return astype(places, label.dtype), astype(sampled, label.dtype)
