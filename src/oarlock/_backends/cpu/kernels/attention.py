"""Attention as products around a softmax, a few heads at a time.

The weights are never kept: the backward pass computes them again, so memory grows with the
square of the length only for the heads in hand. Causal attention goes in *bands* of queries, each
of which stops at the last key that it sees.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...._core.dtypes import bfloat16, float16, float32
from ...._core.shapes import Spec
from ...._primitives.attention import attention, attention_grad
from ..buffers import Buffer
from ..codegen.ir import Builder, Value
from ..codegen.memory import Pointer, Span
from ..lowering import expect, lowers
from ..plan import Plan
from .gemm import tile_for
from .loops import along
from .matmul import Panels, contract, pack
from .precision import can_pair
from .softmax import emit_softmax_grad, exponentiate, peak_of, rescale, rowwise, spans

_SCORES_PER_THREAD = 1 << 16  # So that the weights and their gradient stay in its cache.
_BAND, _MOST_BANDS = 64, 8


def _emit_attention_weights(
    b: Builder,
    mask_is_run: bool,
    *,
    count: Value,
    scores: Pointer,
    scale: Pointer,
    visible: Pointer,
    mask: Pointer,
    out: Pointer,
) -> None:
    seen, factor, shift = visible[0].at_most(count), scale[0], mask[0]

    def masked(span: Span) -> Value:
        value = span.load(scores).multiply_add(factor, span.load(mask) if mask_is_run else shift)
        span.store(scores, value)
        return value

    peak = peak_of(b, seen, masked)
    total = exponentiate(b, seen, scores, peak.equals(-math.inf).select(0.0, peak), scores)
    rescale(b, seen, scores, total.equals(0.0).select(0.0, 1.0 / total), out)
    for span in spans(b, count - seen):
        span.store(out + seen, 0.0)


def _parts(plan: Plan, scores: int, buffers: Sequence[Buffer]) -> Iterator[list[Buffer]]:
    """The buffers, a few heads at a time, where each head has `scores` scores."""
    batch, heads = buffers[0].shape[:2]
    fitting = max(_SCORES_PER_THREAD // scores, 1) * plan.threads
    samples, group = max(fitting // heads, 1), min(fitting, heads)
    for sample in range(0, batch, samples):
        for head in range(0, heads, group):
            with plan.scope():
                yield [
                    x.narrow(0, sample, min(samples, batch - sample)).narrow(
                        1, head, min(group, heads - head)
                    )
                    for x in buffers
                ]


class _Band(NamedTuple):
    first: int
    height: int
    width: int  # How many keys it takes.

    def queries(self, x: Buffer) -> Buffer:
        return x.narrow(2, self.first, self.height)

    def keys(self, x: Buffer) -> Buffer:
        return x.narrow(2, 0, self.width)

    def columns(self, x: Buffer | Panels) -> Buffer | Panels:
        """Of `_Weights.transposed`. A lone band takes all."""
        if isinstance(x, Buffer):
            return x
        return Panels(x.buffer.narrow(2, 0, -(-self.width // x.tile.columns)), x.tile)


class _Weights:
    """Computes the attention weights for each part."""

    def __init__(
        self,
        plan: Plan,
        query: Buffer,
        key: Buffer,
        mask: Sequence[Buffer],
        scale: float,
        causal: bool,
    ) -> None:
        expect(query, [float32, float16, bfloat16])
        rows, columns = query.shape[2], key.shape[2]
        height = rows
        if causal and query.dtype is float32:  # 16-bit gradients would be rounded for each band.
            height = min(-(-rows // (_BAND * _MOST_BANDS)) * _BAND, rows)
        # The last comes first, and takes every key, so that the others can add to its gradients.
        self.bands = [
            _Band(
                first,
                min(height, rows - first),
                columns if first + height >= rows else min(first + height, columns),
            )
            for first in reversed(range(0, rows, height))
        ]
        self.plan, self.scores = plan, height * columns
        self._narrows = can_pair(plan, columns, query)
        self.scale = plan.constant([scale], float32)
        self.visible = plan.constant(
            (np.arange(1, rows + 1) if causal else np.full(rows, columns))[:, None]
        )
        added = mask or [plan.constant(0, float32)]
        (self.mask,) = along(plan, added, (*query.shape[:3], columns), (0, 1, 2, 3))

    def transposed(self, x: Buffer) -> Buffer | Panels:
        """Keys or values as a right-hand operand, packed once if several bands read them."""
        if len(self.bands) == 1:
            return x.transposed
        tile = tile_for(self.plan.target, 4, _BAND, _BAND)
        return pack(self.plan, x.transposed, tile, batch=2)

    def of(self, band: _Band, query: Buffer, keys: Buffer | Panels, mask: Buffer) -> Buffer:
        mask = band.queries(mask).narrow(3, 0, band.width)
        scores = self.plan.temporary(mask.shape, float32)
        contract(self.plan, band.queries(query), band.columns(keys), scores, batch=2)
        weights = self.operand_from(scores)
        rowwise(
            self.plan,
            _emit_attention_weights,
            mask.strides[-1] == 1,
            scores=scores,
            scale=self.scale,
            visible=self.visible.narrow(0, band.first, band.height),
            mask=mask.unbroadcast,
            out=weights,
        )
        return weights

    def operand_from(self, scores: Buffer) -> Buffer:
        """Where a function of `scores` goes, to be multiplied with. Only pairs repay rounding."""
        return self.plan.temporary(scores.shape, bfloat16) if self._narrows else scores


def _result_like(plan: Plan, spec: Spec, like: Buffer) -> Buffer:
    """With heads inside positions if `like` has them so, which makes merging the heads free."""
    return plan.result(spec, (0, 2, 1, 3) if like.strides[1] < like.strides[2] else None)


@lowers(attention)
def _attention(
    plan: Plan, results: list[Spec], *operands: Buffer, scale: float, causal: bool
) -> None:
    weights = _Weights(plan, operands[0], operands[1], operands[3:], scale, causal)
    buffers = [*operands[:3], weights.mask, _result_like(plan, results[0], operands[0])]
    for query, key, value, mask, out in _parts(plan, weights.scores, buffers):
        keys = weights.transposed(key)
        for band in weights.bands:
            with plan.scope():
                p = weights.of(band, query, keys, mask)
                contract(plan, p, band.keys(value), band.queries(out), batch=2)


@lowers(attention_grad)
def _attention_grad(
    plan: Plan,
    results: list[Spec],
    grad: Buffer,
    *operands: Buffer,
    arity: int,
    scale: float,
    causal: bool,
) -> None:
    weights = _Weights(plan, operands[0], operands[1], operands[3:], scale, causal)
    outputs = [_result_like(plan, spec, like) for spec, like in zip(results, operands)]
    buffers = [grad, *operands[:3], weights.mask, *outputs]
    for g, query, key, value, mask, d_query, d_key, d_value in _parts(
        plan, weights.scores, buffers
    ):
        keys, values = weights.transposed(key), weights.transposed(value)
        for number, band in enumerate(weights.bands):
            summed = functools.partial(contract, plan, batch=2, accumulate=number > 0)
            with plan.scope():
                p = weights.of(band, query, keys, mask)
                summed(p.transposed, band.queries(g), band.keys(d_value))
                d_p = plan.temporary(p.shape, float32)
                contract(plan, band.queries(g), band.columns(values), d_p, batch=2)
                d_scores, scaled = weights.operand_from(d_p), weights.scale
                rowwise(plan, emit_softmax_grad, False, g=d_p, y=p, out=d_scores, scale=scaled)
                contract(plan, d_scores, band.keys(key), band.queries(d_query), batch=2)
                summed(d_scores.transposed, band.queries(query), band.keys(d_key))
