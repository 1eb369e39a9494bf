"""Accuracy, precision, recall and the area under a curve."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.dtypes import float32, int32, int64
from .._core.errors import ShapeError
from .._core.tensor import Tensor, constant
from .._ops.arguments import as_ints, tensor_argument
from .._ops.results import deliver
from .._primitives.elementwise import astype
from ..nn.functional._operands import check_choice

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]


def _hits(name: str, scores: Tensor, label: Tensor, k: int) -> Tensor:
    """Whether each of the `k` best classes is the label, which may be one-hot."""
    if k < 1:
        raise ValueError(f"{name}: k must be at least 1, but it is {k}.")
    rows, given = tensor_argument(name, scores)._shape[:-1], tensor_argument(name, label)._shape
    if given not in (rows, (*rows, 1), scores._shape):
        raise ShapeError(
            f"{name}: labels of shape {list(given)} do not go with scores of shape "
            f"{list(scores._shape)}."
        )
    if given not in (rows, (*rows, 1)):
        label = label.argmax(-1)
    best = scores.detach().topk(min(k, scores._shape[-1]))[1]
    return best == astype(label, int64).reshape([*rows, 1])


def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The share of rows whose label is among the `k` best. `correct` and `total` get the counts."""
    hits = _hits("accuracy", input, label, k).any(-1)
    count = deliver(astype(hits.sum(), int32), correct)
    if total is not None:
        deliver(constant(hits.size, int32).clone(), total)
    return astype(count, float32) / max(hits.size, 1)


class Metric(abc.ABC):
    """A measure over many batches. `Model` calls `update(*compute(*outputs, *labels))` on each."""

    @abc.abstractmethod
    def reset(self) -> None:
        """Forget every batch."""

    @abc.abstractmethod
    def update(self, *args: Any) -> Any:
        """Take in one batch, as arrays."""

    @abc.abstractmethod
    def accumulate(self) -> Any:
        """The value, or a list of them, over the batches since `reset`."""

    @abc.abstractmethod
    def name(self) -> Any:
        """The name of the value, or a list of them."""

    def compute(self, *args: Any) -> Any:
        """The part of the work that is done on tensors."""
        return args


class Accuracy(Metric):
    """The share of samples whose label is among the best k classes, for each k of `topk`."""

    def __init__(self, topk: Sequence[int] = (1,), name: str | None = None) -> None:
        self.topk = as_ints("Accuracy", topk)
        self.maxk = max(self.topk)
        stem = name or "acc"
        self._name = [stem] if self.maxk == 1 else [f"{stem}_top{k}" for k in self.topk]
        self.reset()

    def reset(self) -> None:
        self.total, self.count = [0.0] * len(self.topk), [0] * len(self.topk)

    def compute(self, pred: Tensor, label: Tensor, *args: Any) -> Tensor:
        """For each sample, a 1 at the rank of its label and a 0 at the other `maxk` best ranks."""
        return astype(_hits("Accuracy", pred, label, self.maxk), float32)

    def update(self, correct: Any, *args: Any) -> Any:
        """Take in the result of `compute`, and return the accuracy of that batch."""
        hits = np.asarray(correct)
        samples = hits[..., 0].size
        found = [hits[..., :k].sum(dtype=np.float64) for k in self.topk]
        self.total = [total + more for total, more in zip(self.total, found)]
        self.count = [count + samples for count in self.count]
        return _shares(found, [samples] * len(found))

    def accumulate(self) -> Any:
        return _shares(self.total, self.count)

    def name(self) -> list[str]:
        return self._name


def _shares(parts: Sequence[float], wholes: Sequence[int]) -> Any:
    shares = [part / whole if whole else 0.0 for part, whole in zip(parts, wholes)]
    return shares[0] if len(shares) == 1 else shares


class _Binary(Metric):
    """A measure of a classifier with two classes, whose labels are 0 and 1."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.reset()

    def name(self) -> str:
        return self._name

    def _columns(self, preds: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
        """The probability of class 1, and whether it is the true class, for each sample."""
        scores, truth = np.asarray(preds), np.asarray(labels)
        if scores.size != truth.size:
            raise ShapeError(
                f"{type(self).__name__}: predictions of shape {list(scores.shape)} do not go with "
                f"labels of shape {list(truth.shape)}."
            )
        return scores.ravel(), truth.ravel() == 1


class Precision(_Binary):
    """The share of the samples with a probability of at least a half that are positive."""

    def __init__(self, name: str = "precision") -> None:
        super().__init__(name)

    def reset(self) -> None:
        self.tp = self.fp = 0

    def update(self, preds: Any, labels: Any) -> None:
        scores, truth = self._columns(preds, labels)
        self.tp += int(np.sum((scores >= 0.5) & truth))
        self.fp += int(np.sum((scores >= 0.5) & ~truth))

    def accumulate(self) -> float:
        return _shares([self.tp], [self.tp + self.fp])


class Recall(_Binary):
    """The share of the positive samples that have a probability above a half."""

    def __init__(self, name: str = "recall") -> None:
        super().__init__(name)

    def reset(self) -> None:
        self.tp = self.fn = 0

    def update(self, preds: Any, labels: Any) -> None:
        scores, truth = self._columns(preds, labels)
        found = int(np.sum((scores > 0.5) & truth))
        self.tp += found
        self.fn += int(truth.sum()) - found

    def accumulate(self) -> float:
        return _shares([self.tp], [self.tp + self.fn])


class Auc(_Binary):
    """The area under the ROC or the precision-recall curve, from histograms of probabilities."""

    def __init__(self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc") -> None:
        check_choice("Auc", "curve", curve, "ROC", "PR")
        self._curve, self._num_thresholds = curve, num_thresholds
        super().__init__(name)

    def reset(self) -> None:
        self._stat_pos, self._stat_neg = np.zeros((2, self._num_thresholds + 1))

    def update(self, preds: Any, labels: Any) -> None:
        """`preds` has a row for each sample, with the probabilities of the two classes."""
        table = np.asarray(preds)
        if table.ndim != 2 or table.shape[1] < 2:
            raise ShapeError(f"Auc: preds must be [samples, 2], but got {list(table.shape)}.")
        scores, truth = self._columns(table[:, 1], np.asarray(labels) != 0)
        if not np.all((scores >= 0) & (scores <= 1)):
            raise ValueError("Auc: the probabilities must be between 0 and 1.")
        bins = (scores * self._num_thresholds).astype(np.int64)
        self._stat_pos += np.bincount(bins[truth], minlength=len(self._stat_pos))
        self._stat_neg += np.bincount(bins[~truth], minlength=len(self._stat_neg))

    @staticmethod
    def trapezoid_area(x1: Any, x2: Any, y1: Any, y2: Any) -> Any:
        return abs(x1 - x2) * (y1 + y2) / 2

    def accumulate(self) -> float:
        # The counts above each threshold, as it falls.
        true, false = (np.r_[0, stat[::-1].cumsum()] for stat in (self._stat_pos, self._stat_neg))
        if self._curve == "PR":  # Average precision: a straight line would overstate the area.
            area, whole = np.diff(true) @ (true / np.maximum(true + false, 1))[1:], true[-1]
        else:
            area = self.trapezoid_area(false[:-1], false[1:], true[:-1], true[1:]).sum()
            whole = true[-1] * false[-1]
        return _shares([float(area)], [int(whole)])
