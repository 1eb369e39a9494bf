"""The quantizers of `ImperativePTQ`: ways to choose the magnitude at which to clip."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import nn
from .._core.tensor import Tensor
from ..nn.quant._levels import abs_max, highest_level

__all__ = [
    "SUPPORT_ACT_QUANTIZERS", "SUPPORT_WT_QUANTIZERS", "AbsmaxQuantizer", "BaseQuantizer",
    "HistQuantizer", "KLQuantizer", "PerChannelAbsmaxQuantizer",
]  # fmt: skip


def output_axis(layer: nn.Layer) -> int:
    """Of the layer's weight."""
    return int(isinstance(layer, (nn.Linear, nn.Conv2DTranspose)))


class BaseQuantizer(abc.ABC):
    """Its lists have an item for each of the tensors that it is shown together."""

    def __init__(self, quant_bits: int = 8) -> None:
        highest_level(quant_bits)
        self.quant_bits = quant_bits
        self.abs_max_vals: list[Any] = []
        self.thresholds: list[Any] = []

    @abc.abstractmethod
    def sample_data(self, layer: nn.Layer, tensors: Sequence[Tensor]) -> None:
        """Take note of tensors of `layer`."""

    @abc.abstractmethod
    def cal_thresholds(self) -> None:
        """Set `thresholds`."""


class _Unclipped(BaseQuantizer):
    def _note(self, maxima: list[Any]) -> None:
        pairs = zip(self.abs_max_vals or maxima, maxima, strict=True)
        self.abs_max_vals = [np.maximum(old, new).tolist() for old, new in pairs]

    def cal_thresholds(self) -> None:
        self.thresholds = self.abs_max_vals


class AbsmaxQuantizer(_Unclipped):
    """The largest magnitude."""

    def sample_data(self, layer: nn.Layer, tensors: Sequence[Tensor]) -> None:
        self._note([abs_max(x).item() for x in tensors])


class PerChannelAbsmaxQuantizer(_Unclipped):
    """The largest magnitude in each output channel of a weight."""

    def sample_data(self, layer: nn.Layer, tensors: Sequence[Tensor]) -> None:
        self._note([abs_max(x, output_axis(layer)).tolist() for x in tensors])


class BaseHistQuantizer(BaseQuantizer):
    """Counts magnitudes in `bins`, whose range grows by `upsample_bins`-ths of itself."""

    def __init__(self, quant_bits: int = 8, bins: int = 1024, upsample_bins: int = 64) -> None:
        super().__init__(quant_bits)
        self.bins, self.upsample_bins = bins, upsample_bins
        self.hists: list[np.ndarray] = []

    def sample_data(self, layer: nn.Layer, tensors: Sequence[Tensor]) -> None:
        if not self.hists:
            self.abs_max_vals = [0.0] * len(tensors)
            self.hists = [np.zeros(self.bins) for _ in tensors]
        for i, x in enumerate(tensors):
            sizes = x.detach().abs().astype("float32").numpy()
            top, largest = self.abs_max_vals[i], float(sizes.max(initial=0))
            if not math.isfinite(largest):
                raise ValueError(f"{type(self).__name__}: a sample holds {largest}.")
            if 0 < top < largest:
                growth = math.ceil(largest / top * self.upsample_bins) / self.upsample_bins
                edges, below = np.arange(self.bins + 1), np.cumsum([0, *self.hists[i]])
                self.hists[i], top = np.diff(np.interp(edges * growth, edges, below)), top * growth
            if largest:
                self.abs_max_vals[i] = top = top or largest
                self.hists[i] += np.histogram(sizes, self.bins, (0, top))[0]

    @abc.abstractmethod
    def _cut(self, counts: np.ndarray) -> float:
        """The threshold, in bins."""

    def cal_thresholds(self) -> None:
        pairs = zip(self.abs_max_vals, self.hists)
        self.thresholds = [top and self._cut(counts) * top / self.bins for top, counts in pairs]


class HistQuantizer(BaseHistQuantizer):
    """The magnitude below which the share `hist_percent` of the values lie."""

    def __init__(
        self,
        quant_bits: int = 8,
        bins: int = 1024,
        upsample_bins: int = 64,
        hist_percent: float = 0.99999,
    ) -> None:
        super().__init__(quant_bits, bins, upsample_bins)
        if not 0 < hist_percent < 1:
            raise ValueError(f"HistQuantizer: hist_percent must be in (0, 1), not {hist_percent}.")
        self.hist_percent = hist_percent

    def _cut(self, counts: np.ndarray) -> float:
        reached = np.searchsorted(np.cumsum(counts) / counts.sum(), self.hist_percent)
        return max(int(reached), 1) - 0.5


class KLQuantizer(BaseHistQuantizer):
    """The threshold in the upper half of the range at which quantising loses least information."""

    def _divergence(self, counts: np.ndarray, kept: int) -> float:
        """Of the first `kept` bins as the levels blur them, from all of them, clipped there."""
        inside, levels = counts[:kept], highest_level(self.quant_bits)
        level = np.minimum(np.arange(kept) // max(kept // levels, 1), levels - 1)
        clipped, is_used = np.append(inside[:-1], counts[kept - 1 :].sum()), inside > 0
        mass, used = (np.bincount(level, each)[level][is_used] for each in (inside, is_used))
        p, q = clipped[is_used] / counts.sum(), mass / used / inside.sum()
        return float(p @ np.log(p / q))

    def _cut(self, counts: np.ndarray) -> float:
        half = (len(counts) - 1) // 2
        ends = [kept for kept in range(max(half, 1), len(counts)) if counts[kept - 1]]
        if ends:
            return min(ends, key=lambda kept: self._divergence(counts, kept)) + 0.5
        last = int(np.flatnonzero(counts[: half + 1]).max(initial=0))  # The rest are outliers,
        return last + 0.5 if last else len(counts)  # unless there is nothing else but zeros.


SUPPORT_ACT_QUANTIZERS: list[type] = [AbsmaxQuantizer, HistQuantizer, KLQuantizer]
SUPPORT_WT_QUANTIZERS: list[type] = [AbsmaxQuantizer, PerChannelAbsmaxQuantizer]
