"""What back ends tell a profiler: how long each piece of work took, and how much work it was."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._core.primitive import Primitive
from .._core.shapes import Spec, describe
from .graph import Call, Graph


class Work(NamedTuple):
    name: str
    layer: str | None = None  # The full name of the layer whose forward or backward pass this is.
    shapes: str = ""
    flops: int = 0
    bytes: int = 0  # Of the operands and results, each counted once.


class Span(NamedTuple):
    work: Work
    start: int  # Nanoseconds, by `time.perf_counter_ns`.
    end: int
    thread: int
    parts: Sequence[tuple[str, int]] = ()  # Its kernel launches, with their nanoseconds.


sink: Callable[[Span], None] | None = None  # Set while a profiler records.


def report(work: Work, start: int, end: int, parts: Sequence[tuple[str, int]] = ()) -> None:
    if (listener := sink) is not None:
        listener(Span(work, start, end, threading.get_native_id(), parts))


def _size(spec: Spec) -> int:
    return math.prod(spec.shape)


def _flops(
    primitive: Primitive, operands: Sequence[Spec], results: Sequence[Spec], params: dict[str, Any]
) -> int:
    """Two for each multiply-add of a product. Other arithmetic counts one for each element."""
    name, is_gradient = primitive.name.removesuffix("_grad"), "arity" in params
    name = name.removeprefix("level_")
    if name == "matmul":
        return 2 * _size(results[0]) * operands[0].shape[-2 if params["transpose_x"] else -1]
    if name in ("conv", "conv_transpose", "conv_weight"):
        y = {"conv": results[0], "conv_transpose": operands[0]}.get(name, operands[1])
        weight = results[0] if name == "conv_weight" else operands[1]
        return 2 * _size(y) * math.prod(weight.shape[1:])
    if name == "attention":
        query, key, value = operands[is_gradient:][:3]
        scores = math.prod(query.shape[:3]) * key.shape[2]
        return 2 * scores * (query.shape[3] + value.shape[3]) * (1 + is_gradient)
    if name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
        inputs, weight = (results if is_gradient else operands)[:2]
        return 2 * _size(inputs) * weight.shape[1] * (1 + is_gradient)
    return 0 if primitive.moves_only else max(map(_size, [*operands, *results]))


def _bytes(specs: Sequence[Spec]) -> int:
    return sum(_size(spec) * spec.dtype.itemsize for spec in specs)


def _touched(primitive: Primitive, operands: Sequence[Spec], results: Sequence[Spec]) -> int:
    """Bytes. Indexing reaches only as much of its table as it reads or writes."""
    if primitive.name in ("gather", "embedding"):
        return _bytes([*operands[1:], *results, *results])
    return _bytes(
        [*operands[1:], operands[1]] if primitive.name == "scatter" else [*operands, *results]
    )


def work_of_call(
    primitive: Primitive,
    operands: Sequence[Spec],
    results: Sequence[Spec],
    params: dict[str, Any],
    layer: str | None,
) -> Work:
    flops, traffic = (
        _flops(primitive, operands, results, params),
        _touched(primitive, operands, results),
    )
    return Work(primitive.name, layer, describe(*operands), flops, traffic)


def work_of_calls(graph: Graph, calls: Sequence[Call], name: str = "") -> Work:
    """For calls that run as one kernel, so that the values between them never reach memory."""

    def specs(values: Sequence[int]) -> list[Spec]:
        return [graph.specs[value] for value in values]

    read = {value for call in calls for value in call.operands}
    made = {value for call in calls for value in call.results}
    traffic = _bytes(specs(list(read ^ made)))
    if len(calls) == 1:
        traffic = _touched(calls[0].primitive, specs(calls[0].operands), specs(calls[0].results))
    flops = (_flops(c.primitive, specs(c.operands), specs(c.results), c.params) for c in calls)
    return Work(
        name or " + ".join(call.primitive.name for call in calls),
        None if name else graph.layers.get(calls[0].results[0]),
        "" if name else describe(*specs(calls[0].operands)),
        sum(flops),
        traffic,
    )
