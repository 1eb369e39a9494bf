"""Measures and messages inside a program."""

from __future__ import annotations

import itertools
from typing import Any

from .._core.dtypes import float64
from .._core.repeating import unrepeatable
from .._core.shapes import Spec
from .._core.tensor import Tensor
from .._ops import public as ops
from ._building import add_call, create_global_var, require_static
from ._typing import Typed


def _area(positives: Tensor, negatives: Tensor) -> Tensor:
    """Under the ROC curve, from counts by rising score. It is 0 until both classes are seen."""
    positives, negatives = positives.astype(float64), negatives.astype(float64)
    pairs = (positives.sum() * negatives.sum()).clip(1)
    return (positives * (negatives.cumsum() - negatives / 2)).sum() / pairs


def _slide(stored: Tensor, counts: Tensor, steps: int) -> Tensor:
    """`stored` has the counts of the last `steps` batches, their sum, and the number of batches."""
    if not steps:
        return stored.add_(counts).flatten()
    size = counts.shape[0]
    is_oldest = ops.arange(steps)[:, None] == stored[-1] % steps
    window = ops.where(is_oldest, counts, stored[: steps * size].reshape([steps, size]))
    ops.assign(ops.concat([window.flatten(), window.sum(0), stored[-1:] + 1]), stored)
    return window.sum(0)


def _auc(x: Tensor, label: Tensor, weight: Any, stored: list[Tensor], steps: int) -> list[Tensor]:
    size = stored[2].shape[1]
    bins = (x.detach()[:, -1] * (size - 1)).astype("int64").clip(0, size - 1)
    label, counts = label.flatten(), []
    for hits in (label > 0, label == 0):
        hits = hits if weight is None else hits & (weight.flatten()[0] != 0)
        counts.append(ops.index_add(ops.zeros([size], "int64"), bins, 0, hits.astype("int64")))
    recent = [_slide(each, new, steps) for each, new in zip(stored[:2], counts)]
    return [_area(*(_slide(each, new, 0) for each, new in zip(stored[2:], counts))), _area(*recent)]


def auc(
    input: Tensor,
    label: Tensor,
    curve: str = "ROC",
    num_thresholds: int = 4095,
    topk: int = 1,
    slide_steps: int = 1,
    ins_tag_weight: Tensor | None = None,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The area under the ROC curve over all runs, that over the last `slide_steps`, and the counts.

    The last column of `input` is the chance of the positive class.
    """
    require_static("static.auc")
    if curve != "ROC" or topk != 1:
        raise NotImplementedError("static.auc: Oarlock has only curve='ROC' with topk=1.")
    size = num_thresholds + 1
    recent = [(slide_steps + 1) * size + 1] if slide_steps else [1, size]
    stored = [
        create_global_var(shape, 0, "int64", True) for shape in (recent, recent, *[[1, size]] * 2)
    ]
    arguments = input, label, ins_tag_weight, stored, slide_steps
    total, latest = add_call(
        "auc", _auc, arguments, typed=[Typed(Spec((), float64))] * 2, writes=stored
    )
    return total, latest, stored


def _add_click_sums(x: Tensor, label: Tensor, weight: Tensor | None, sums: list[Tensor]) -> None:
    x, label = x.detach().astype("float32"), label.astype("float32")
    scale = 1 if weight is None else weight.flatten()[0].astype("float32")
    error, rows = x - label, ops.ones_like(label[:, 0]) * scale
    terms = error * error, error.abs(), x, x.sigmoid() * scale, label, rows
    for total, term in zip(sums, terms):
        total.add_(term.sum())


def ctr_metric_bundle(
    input: Tensor, label: Tensor, ins_tag_weight: Tensor | None = None
) -> tuple[Tensor, ...]:
    """Sums over all runs: of squared and absolute errors, `input`, its sigmoid, `label`, and rows.

    The first element of `ins_tag_weight` scales the fourth and the last.
    """
    require_static("static.ctr_metric_bundle")
    if input.shape != label.shape or input.ndim != 2:
        raise ValueError(
            f"ctr_metric_bundle: {input!r} and {label!r} must be matrices of one shape."
        )
    sums = [create_global_var([1], 0, "float32") for _ in range(6)]
    arguments = input, label, ins_tag_weight, sums
    add_call("ctr_metric_bundle", _add_click_sums, arguments, typed=(), writes=sums)
    return tuple(sums)


def Print(
    input: Tensor,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_layout: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Tensor:
    """`input`, which the first `first_n` runs print. Its gradient is not printed."""
    require_static("static.Print")
    if print_phase not in ("forward", "both"):
        raise NotImplementedError("static.Print: Oarlock prints only in the forward pass.")
    runs = itertools.count()

    def show(x: Tensor) -> Tensor:
        unrepeatable("it prints")
        values = x.numpy().ravel()[: summarize if summarize >= 0 else None].tolist()
        if first_n < 0 or next(runs) < first_n:
            parts: list[Any] = [(message, message), (print_tensor_name, input.name)]
            parts += [(print_tensor_type, x.dtype._label), (print_tensor_shape, [*x._shape])]
            print(*(part for is_wanted, part in parts if is_wanted), values)
        return x

    return add_call("print", show, [input], typed=Typed(input._spec))
