"""Sums over all the paths through a trellis, as the losses that align two sequences need.

At each step a path stays in its state or moves forward by a few. All numbers are logarithms.
"""

from __future__ import annotations

import math

from .._core.dtypes import FLOATING, widened
from .._core.shapes import Spec, common_dtype, require
from .._core.tensor import Tensor
from .._core.views import detach
from .composite import fused
from .elementwise import exp, keep, like, log, where
from .movement import concat, filled, narrow, reshape
from .reduction import reduce_max, reduce_sum


def _infer(start: Spec, weights: Spec) -> list[Spec]:
    fits = len(weights.shape) == 4 and start.shape == weights.shape[::3] and weights.shape[2] > 0
    require(fits, "the weights must be [batch, steps, moves, states], with a start for each state")
    batch, steps, moves, states = weights.shape
    dtype = common_dtype(FLOATING, start, weights)
    return [start, Spec((batch, steps + 1, moves - 1 + states), widened(dtype))]


def _log_sum(terms: Tensor) -> Tensor:
    """Over axis 1. Where every term is -inf, so is the result, and the gradient is 0."""
    peak = reduce_max(detach(terms), axes=(1,))
    reached = peak != -math.inf
    peak = keep(reached, peak)
    total = where(reached, reduce_sum(exp(terms - peak), axes=(1,)), like(peak, 1))
    return where(reached, log(total) + peak, like(peak, -math.inf))


def _path_sums(start: Tensor, weights: Tensor) -> list[Tensor]:
    batch, steps, moves, states = weights._shape
    margin = filled((batch, 1, moves - 1), -math.inf, start.dtype)
    sums = reshape(start, shape=(batch, 1, states))
    history = [concat(margin, sums, axis=2)]
    for step in range(steps):
        origins = [narrow(history[-1], 2, range(i, i + states)) for i in reversed(range(moves))]
        sums = _log_sum(concat(*origins, axis=1) + narrow(weights, 1, step))
        history.append(concat(margin, sums, axis=2))
    return [reshape(sums, shape=(batch, states)), concat(*history, axis=1)]


# `weights[b, t, k, s]` is for arriving in state `s` from `s - k` at step `t`. The results are the
# sum for each last state, and a residual: the sums at every step, after a margin of -inf.
path_sums, path_sums_grad = fused(
    "path_sums", infer=_infer, function=_path_sums, differentiable=1, keeps="extra", trainable=range
)
