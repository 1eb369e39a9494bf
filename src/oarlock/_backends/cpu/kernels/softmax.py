"""Kernels that pass over one row several times while it is in the cache: softmax, cross-entropy."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator

from ...._core.dtypes import float32
from ...._core.shapes import Spec
from ...._primitives import normalization
from ..buffers import Buffer, merged
from ..codegen.ir import Builder, Type, Value
from ..codegen.memory import Pointer, Span, sweep
from ..codegen.vector_math import exp, log, share
from ..kernel import At, Emitter
from ..lowering import expect, lowers
from ..plan import Plan
from .checks import check_range
from .loops import with_runs
from .reduction import SUM, Monoid

# It skips NaN, which reaches the result through the sum instead.
_PEAK = Monoid(lambda peak, x: (x > peak).select(x, peak), -math.inf)


def rowwise(plan: Plan, emit: Emitter, *options: Hashable, **rows: Buffer) -> None:
    """One unit per float32 row. The first buffer sets the shape; those of width 1 hold a number."""
    shape = next(iter(rows.values())).shape
    assert all(buffer.is_run(-1) for buffer in rows.values())
    firsts = [buffer.narrow(-1, 0, 1).broadcast((*shape[:-1], 1)) for buffer in rows.values()]
    outer = merged(firsts, range(len(shape) - 1), 1)
    plan.launch(
        emit,
        *options,
        grid=outer[0].shape,
        cycles=math.prod(shape) * 2 + outer[0].size * 100,
        count=shape[-1],
        **{name: At(buffer, buffer.strides) for name, buffer in zip(rows, outer)},
    )


def spans(b: Builder, count: Value) -> Iterator[Span]:
    return sweep(b, count, b.target.lanes(4))


def fold(b: Builder, count: Value, term: Callable[[Span], Value], monoid: Monoid = SUM) -> Value:
    """`term` combined over a row, in blocks, so that a long sum stays accurate."""
    neutral = b.constant(monoid.neutral, Type("float", b.target.lanes(4)))
    total = b.variable(neutral)
    for start in b.range(0, count, 4096, "blocks"):
        part = b.variable(neutral)
        for span in spans(b, (count - start).at_most(4096)):
            span = span._replace(start=span.start + start)
            part.value = monoid.combine(part.value, span.within(term(span), neutral))
        total.value = monoid.combine(total.value, part.value)
    return total.value.fold(monoid.combine)


def peak_of(b: Builder, count: Value, term: Callable[[Span], Value]) -> Value:
    return fold(b, count, term, _PEAK)


def exponentiate(b: Builder, count: Value, x: Pointer, peak: Value, out: Pointer) -> Value:
    """Store `exp(x - peak)`, and return its sum."""

    def term(span: Span) -> Value:
        value = share(span.load(x) - peak)
        span.store(out, value)
        return value

    return fold(b, count, term)


def rescale(b: Builder, count: Value, x: Pointer, factor: Value, out: Pointer) -> None:
    for span in spans(b, count):
        span.store(out, span.load(x) * factor)


def _log_total(b: Builder, count: Value, x: Pointer) -> tuple[Value, Value]:
    peak = peak_of(b, count, lambda span: span.load(x))
    return peak, log(fold(b, count, lambda span: share(span.load(x) - peak)))


def _emit_softmax(b: Builder, logarithm: bool, *, count: Value, x: Pointer, out: Pointer) -> None:
    if logarithm:
        peak, log_total = _log_total(b, count, x)
        for span in spans(b, count):
            span.store(out, span.load(x) - peak - log_total)
    else:
        peak = peak_of(b, count, lambda span: span.load(x))
        rescale(b, count, out, 1.0 / exponentiate(b, count, x, peak, out), out)


def emit_softmax_grad(
    b: Builder,
    logarithm: bool,
    *,
    count: Value,
    g: Pointer,
    y: Pointer,
    out: Pointer,
    scale: Pointer,
) -> None:
    total = fold(b, count, lambda span: span.load(g) * (1.0 if logarithm else span.load(y)))
    factor = scale.load()
    for span in spans(b, count):
        grad, value = span.load(g), span.load(y)
        span.store(
            out, (grad - exp(value) * total if logarithm else value * (grad - total)) * factor
        )


def _last(plan: Plan, x: Buffer, axis: int) -> Buffer:
    return with_runs(plan, x.move(axis, -1))


def _result_along(plan: Plan, spec: Spec, like: Buffer, axis: int) -> Buffer:
    order = like.order if like.is_run(axis) else range(like.rank)
    return plan.result(spec, [*(each for each in order if each != axis), axis]).move(axis, -1)


@lowers(normalization.softmax, widened=True)
def _softmax(plan: Plan, results: list[Spec], x: Buffer, *, axis: int, logarithm: bool) -> None:
    expect(x, [float32])
    out = _result_along(plan, results[0], x, axis)
    rowwise(plan, _emit_softmax, logarithm, x=_last(plan, x, axis), out=out)


@lowers(normalization.softmax_grad, widened=True)
def _softmax_grad(
    plan: Plan, results: list[Spec], g: Buffer, y: Buffer, *, axis: int, logarithm: bool
) -> None:
    expect(g, [float32])
    out, one = _result_along(plan, results[0], y, axis), plan.constant([1], float32)
    g, y = _last(plan, g, axis), _last(plan, y, axis)
    rowwise(plan, emit_softmax_grad, logarithm, g=g, y=y, out=out, scale=one)


def _emit_cross_entropy(
    b: Builder,
    *,
    count: Value,
    x: Pointer,
    labels: Pointer,
    ignore: Pointer,
    loss: Pointer,
    peaks: Pointer,
    log_totals: Pointer,
) -> None:
    peaks[0], log_totals[0] = peak, log_total = _log_total(b, count, x)
    label = labels[0].to("i64")
    chosen = x[label.at_least(0).at_most(count - 1)]
    loss[0] = label.equals(ignore[0]).select(0.0, log_total - (chosen - peak))


def _emit_cross_entropy_grad(
    b: Builder,
    *,
    count: Value,
    x: Pointer,
    labels: Pointer,
    ignore: Pointer,
    g: Pointer,
    peaks: Pointer,
    log_totals: Pointer,
    out: Pointer,
) -> None:
    label, grad, peak, log_total = labels[0].to("i64"), g[0], peaks[0], log_totals[0]
    ignored = label.equals(ignore[0])
    for span in spans(b, count):
        span.store(out, ignored.select(0.0, exp(span.load(x) - peak - log_total) * grad))
    with b.when(~ignored & (label >= 0) & (label < count)):
        out[label] -= grad


def _columns(**buffers: Buffer) -> dict[str, Buffer]:
    return {name: buffer.split(0, buffer.shape[0]) for name, buffer in buffers.items()}


@lowers(normalization.cross_entropy, widened=True)
def _cross_entropy(
    plan: Plan, results: list[Spec], x: Buffer, labels: Buffer, *, ignore_index: int
) -> None:
    expect(x, [float32])
    check_range(plan, labels, 0, x.shape[1], ignore_index)
    loss, peaks, log_totals = map(plan.result, results)
    numbers = _columns(labels=labels, loss=loss, peaks=peaks, log_totals=log_totals)
    rowwise(
        plan,
        _emit_cross_entropy,
        x=with_runs(plan, x),
        ignore=plan.constant([ignore_index]),
        **numbers,
    )


@lowers(normalization.cross_entropy_grad, widened=True)
def _cross_entropy_grad(
    plan: Plan, results: list[Spec], *operands: Buffer, arity: int, ignore_index: int
) -> None:
    g, x, labels, peaks, log_totals = operands
    expect(x, [float32])
    numbers = _columns(labels=labels, g=g, peaks=peaks, log_totals=log_totals)
    x, out = with_runs(plan, x), plan.result(results[0])
    rowwise(
        plan,
        _emit_cross_entropy_grad,
        x=x,
        ignore=plan.constant([ignore_index]),
        out=out,
        **numbers,
    )
