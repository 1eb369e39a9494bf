"""Quantisation whose step `s` is learnt (LSQ and LSQ+).

For the first `batch_init` batches of training, the step also follows the statistics of the input.
"""

from __future__ import annotations

import math

from ..._core.dtypes import DTypeLike
from ..._core.state import state
from ..._core.tensor import Tensor
from ..._ops import public as ops
from .._layer import Layer
from .._parameter import Parameter
from ..functional._operands import refuse
from ._levels import highest_level
from ._scales import statistic

__all__ = ["FakeQuantActLSQPlus", "FakeQuantWeightLSQPlus"]

_RATE = 0.9  # Of the moving averages.


def _learnt(name: str | None, role: str, start: Tensor, dtype: DTypeLike) -> Parameter:
    parameter = statistic(f"{name or 'quant_dequant'}.{role}", start, dtype)
    parameter.trainable = True
    return parameter


def _with_slope(value: Tensor, x: Tensor, slope: float = 1) -> Tensor:
    """`value`, whose gradient goes to `x` instead, times `slope`."""
    return value.detach() + (x - x.detach()) * slope


class _Learning(Layer):
    def __init__(
        self, bits: int, all_positive: bool, batch_init: int, reduce_type: str | None
    ) -> None:
        super().__init__()
        refuse(type(self).__name__, reduce_type=reduce_type)
        self.bits, self.all_positive, self.batch_init = bits, all_positive, batch_init
        half = highest_level(bits) + 1
        self.Qn, self.Qp = (0, 2 * half - 1) if all_positive else (-half, half - 1)
        self.init_state, self.g = 0, 0.0

    def _calibrate(self, x: Tensor) -> None:
        raise NotImplementedError

    def _follow(self, parameter: Tensor, estimate: Tensor) -> None:
        rate = _RATE if self.init_state else 0
        estimate = estimate.reshape(parameter.shape).astype(parameter.dtype)
        parameter.set_value(rate * parameter.detach() + (1 - rate) * estimate)

    def _observe(self, x: Tensor) -> None:
        if not self.g and state.recording and state.sizes is None:
            self.g = 1 / math.sqrt(max(x.size, 1) * self.Qp)  # It scales the step's gradient.
        if self.training and self.init_state < max(self.batch_init, 1):
            self._calibrate(x.detach())
            self.init_state += 1

    def _rounded(self, x: Tensor, step: Tensor) -> Tensor:
        step = _with_slope(ops.where(step == 0, ops.ones_like(step) * 1e-12, step), step, self.g)
        exact = x / step
        clipped = exact.detach().clip(self.Qn, self.Qp)
        levels = clipped.sign() * (clipped.abs() + 0.5).floor()
        return _with_slope(levels, ops.where(exact == clipped, exact, clipped)) * step


class FakeQuantActLSQPlus(_Learning):
    """For activations. Unless it is `symmetric`, it also learns the offset `beta` of its levels."""

    def __init__(
        self,
        quant_bits: int,
        all_positive: bool = False,
        symmetric: bool = False,
        batch_init: int = 20,
        dtype: DTypeLike = "float32",
        name: str | None = None,
        reduce_type: str | None = None,
    ) -> None:
        super().__init__(quant_bits, all_positive, batch_init, reduce_type)
        self.symmetric, self.s = symmetric, _learnt(name, "scale", ops.ones([]), dtype)
        if not symmetric:
            self.beta = _learnt(name, "beta", ops.zeros([]), dtype)

    def _calibrate(self, x: Tensor) -> None:
        self._follow(self.s, (x.max() - x.min()) / (self.Qp - self.Qn))
        if not self.symmetric:
            self._follow(self.beta, x.min() - self.s.detach() * self.Qn)

    def forward(self, activation: Tensor) -> Tensor:
        self._observe(activation)
        if self.symmetric:
            return self._rounded(activation, self.s)
        offset = _with_slope(self.beta, self.beta, self.g)
        return self._rounded(activation - offset, self.s) + offset


class FakeQuantWeightLSQPlus(_Learning):
    """For weights. With `per_channel`, each row has a step, or if `quant_linear` each column."""

    def __init__(
        self,
        quant_bits: int,
        all_positive: bool = False,
        per_channel: bool = False,
        batch_init: int = 20,
        channel_num: int | None = None,
        quant_linear: bool = False,
        dtype: DTypeLike = "float32",
        name: str | None = None,
        reduce_type: str | None = None,
    ) -> None:
        super().__init__(quant_bits, all_positive, batch_init, reduce_type)
        if per_channel == (channel_num is None) and (per_channel or channel_num != 1):
            raise ValueError("FakeQuantWeightLSQPlus: give channel_num if and only if per_channel.")
        self.per_channel, self.quant_axis = per_channel, int(quant_linear)
        self.s = _learnt(name, "scale", ops.ones([channel_num or 1]), dtype)

    def _calibrate(self, x: Tensor) -> None:
        rows = x.moveaxis(self.quant_axis, 0).flatten(1) if self.per_channel else x.reshape([1, -1])
        reach = rows.mean(1).abs() + 3 * rows.std(1, unbiased=rows.shape[1] > 1)
        self._follow(self.s, reach / (self.Qp - self.Qn))

    def forward(self, weight: Tensor) -> Tensor:
        self._observe(weight)
        trailing = [1] * (weight.ndim - self.quant_axis - 1)
        return self._rounded(weight, self.s.reshape([-1, *trailing] if self.per_channel else []))
