"""Sums over the paths through a trellis. A unit is one sequence, with its states in vectors."""

from __future__ import annotations

import functools
import math

from ...._core.dtypes import float32
from ...._core.shapes import Spec
from ...._primitives import trellis
from ..buffers import Buffer
from ..codegen.ir import Builder, Value
from ..codegen.memory import Pointer, Span
from ..codegen.vector_math import exp, log
from ..kernel import At, Emitter
from ..lowering import expect, lowers
from ..plan import Plan
from .loops import copy, reshaped, with_runs
from .softmax import spans

# Unlikely paths fade towards denormal numbers, on which arithmetic is many times slower.
_NEGLIGIBLE = 1e-30


def _arrivals(
    span: Span, moves: int, before: Pointer, weights: Pointer, states: Value
) -> tuple[Value, list[Value]]:
    """The largest of the terms that arrive in some states, and each term's size beside it."""
    terms = [
        span.load(before + (moves - 1 - move)) + span.load(weights + states * move)
        for move in range(moves)
    ]
    peak = functools.reduce(Value.at_least, terms)
    peak = peak.equals(-math.inf).select(0.0, peak)
    gaps = [term - peak for term in terms]
    return peak, [exp((gap < math.log(_NEGLIGIBLE)).select(-math.inf, gap)) for gap in gaps]


def _emit_path_sums(
    b: Builder, moves: int, *, weights: Pointer, history: Pointer, steps: Value, states: Value
) -> None:
    pitch = states + (moves - 1)
    for step in b.range(0, steps, hint="steps"):
        before = history + step * pitch
        for span in spans(b, states):
            peak, sizes = _arrivals(span, moves, before, weights + step * states * moves, states)
            span.store(before + pitch + (moves - 1), peak + log(sum(sizes[1:], sizes[0])))


def _emit_path_sums_grad(
    b: Builder,
    moves: int,
    *,
    weights: Pointer,
    history: Pointer,
    flow: Pointer,
    out: Pointer,
    steps: Value,
    states: Value,
) -> None:
    """`flow` is the gradient of the sums at one step. It goes from the last back to the start."""
    for done in b.range(0, steps, hint="steps"):
        step = steps - 1 - done
        before, offset = history + step * (states + (moves - 1)), step * states * moves
        for span in spans(b, states):
            _, sizes = _arrivals(span, moves, before, weights + offset, states)
            grad, total = span.load(flow), sum(sizes[1:], sizes[0]).at_least(1.0)
            for move, size in enumerate(sizes):
                part = (abs(grad) * (1 / _NEGLIGIBLE) * size < 1.0).select(0.0, size) * (
                    grad / total
                )
                span.store(out + (offset + states * move), part)
                if move == 0:
                    span.store(flow, part)
        for move in range(1, moves):
            for span in spans(b, (states - move).at_least(0)):
                span.store(flow, span.load(flow) + span.load(out + (offset + states * move + move)))


def _per_sequence(plan: Plan, emit: Emitter, **buffers: Buffer) -> None:
    batch, steps, moves, states = buffers["weights"].shape
    rows = {name: _dense_rows(plan, buffer) for name, buffer in buffers.items()}
    plan.launch(
        emit,
        moves,
        grid=[batch],
        cycles=batch * steps * (100 + 3 * moves * states),
        steps=steps,
        states=states,
        **{name: At(buffer, buffer.strides[:1]) for name, buffer in rows.items()},
    )


def _dense_rows(plan: Plan, buffer: Buffer) -> Buffer:
    return with_runs(plan, reshaped(plan, buffer, buffer.shape[0], math.prod(buffer.shape[1:])))


@lowers(trellis.path_sums, widened=True)
def _path_sums(plan: Plan, results: list[Spec], start: Buffer, weights: Buffer) -> None:
    expect(weights, [float32])
    _, steps, moves, states = weights.shape
    out, history = map(plan.result, results)
    if moves > 1:
        copy(plan, plan.constant(-math.inf, float32), history.narrow(2, 0, moves - 1))
    by_step = history.narrow(2, moves - 1, states).move(1, 0)
    copy(plan, start, by_step.item(0))
    _per_sequence(plan, _emit_path_sums, weights=weights, history=history)
    copy(plan, by_step.item(steps), out)


@lowers(trellis.path_sums_grad, widened=True)
def _path_sums_grad(plan: Plan, results: list[Spec], *operands: Buffer, arity: int) -> None:
    g, _, weights, history = operands
    expect(weights, [float32])
    flow, out = map(plan.result, results)
    copy(plan, g, flow)
    _per_sequence(plan, _emit_path_sums_grad, weights=weights, history=history, flow=flow, out=out)
