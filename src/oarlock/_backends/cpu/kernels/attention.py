"""Attention as products around a softmax, a few heads at a time.

The weights are never kept: the backward pass computes them again, so memory grows with the
square of the length only for the heads in hand.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...._core.dtypes import bfloat16, float16, float32
from ...._core.primitives.attention import attention, attention_grad
from ...._core.shapes import Spec
from ..buffers import Buffer
from ..codegen.ir import Builder, Value
from ..codegen.memory import Pointer, Span
from ..lowering import expect, lowers
from ..plan import Plan
from .loops import along
from .matmul import contract
from .precision import can_pair
from .softmax import emit_softmax_grad, exponentiate, peak_of, rescale, rowwise, spans

_SCORES_PER_PART = 1 << 21  # 8 MB, which a last-level cache holds.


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
    fitting = max(_SCORES_PER_PART // scores, 1)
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
        self.plan, self.scores = plan, rows * columns
        self._narrows = can_pair(plan, columns, query)
        self.scale = plan.constant([scale], float32)
        self.visible = plan.constant(np.arange(1, rows + 1)[:, None] if causal else [columns])
        added = mask or [plan.constant(0, float32)]
        (self.mask,) = along(plan, added, (*query.shape[:3], columns), (0, 1, 2, 3))

    def of(self, query: Buffer, key: Buffer, mask: Buffer) -> Buffer:
        scores = self.plan.temporary(mask.shape, float32)
        contract(self.plan, query, key.transposed, scores, batch=2)
        weights = self.operand_from(scores)
        rowwise(
            self.plan,
            _emit_attention_weights,
            mask.strides[-1] == 1,
            scores=scores,
            scale=self.scale,
            visible=self.visible,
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
        contract(plan, weights.of(query, key, mask), value, out, batch=2)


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
        p = weights.of(query, key, mask)
        contract(plan, p.transposed, g, d_value, batch=2)
        d_p = plan.temporary(p.shape, float32)
        contract(plan, g, value.transposed, d_p, batch=2)
        d_scores = weights.operand_from(d_p)
        rowwise(plan, emit_softmax_grad, False, g=d_p, y=p, out=d_scores, scale=weights.scale)
        contract(plan, d_scores, key, d_query, batch=2)
        contract(plan, d_scores.transposed, query, d_key, batch=2)
