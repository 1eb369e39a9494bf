"""Normalisation over any axes, as reductions and elementwise loops in the input's own layout.

The variance is taken around the finished mean. One pass would save a read, but loses every digit
when the mean is large beside the spread.
"""

from __future__ import annotations

import operator

from ...._core.dims import same_shape
from ...._core.dtypes import float32
from ...._core.shapes import Shape, Spec
from ...._primitives.normalization import normalize, normalize_grad
from ..buffers import Buffer
from ..codegen.ir import Builder, Value
from ..codegen.memory import Pointer
from ..lowering import lowers
from ..plan import Plan
from .loops import along, common_order, elementwise, identity
from .reduction import reduce
from .softmax import fold, rowwise, spans


def _squared_distance(x: Value, mean: Value) -> Value:
    return (x - mean) * (x - mean)


def _inverse_deviation(variance: Value, epsilon: Value) -> Value:
    return 1.0 / (variance + epsilon).intrinsic("sqrt")


def _normalized(x: Value, mean: Value, inverse: Value, weight: Value, bias: Value) -> Value:
    return (x - mean).multiply_add(inverse * weight, bias)


def _moments(g: Value, x: Value, mean: Value, inverse: Value) -> tuple[Value, Value]:
    return g, g * (x - mean) * inverse


def _weighted_moments(
    g: Value, x: Value, mean: Value, inverse: Value, weight: Value
) -> tuple[Value, Value]:
    return _moments(g * weight, x, mean, inverse)


def _averages(
    total: Value, moment: Value, inverse: Value, count: Value, weight: Value
) -> tuple[Value, Value]:
    return total * weight / count, moment * weight * inverse / count


def _input_grad(
    g: Value, x: Value, mean: Value, inverse: Value, weight: Value, shift: Value, slope: Value
) -> Value:
    return (g * weight - shift - (x - mean) * slope) * inverse


def _inverse_of(plan: Plan, variance: Buffer, epsilon: float) -> Buffer:
    inverse = plan.temporary(variance.shape, variance.dtype, variance.order)
    elementwise(
        plan, _inverse_deviation, [variance, plan.constant(epsilon, inverse.dtype)], [inverse]
    )
    return inverse


def is_by_rows(x: Spec | Buffer, weight: Spec | Buffer, bias: Spec | Buffer, axes: Shape) -> bool:
    """Whether it is a layer norm, of which each row is done in one go."""
    last = len(x.shape) - 1
    if axes != (last,) or {x.dtype, weight.dtype, bias.dtype} != {float32}:
        return False
    return all(same_shape(each.shape[-1:], x.shape[-1:]) for each in (weight, bias))


def _emit_layer_norm(
    b: Builder,
    *,
    count: Value,
    x: Pointer,
    weight: Pointer,
    bias: Pointer,
    epsilon: Pointer,
    out: Pointer,
    means: Pointer,
    variances: Pointer,
) -> None:
    size = count.to("float")
    means[0] = mean = fold(b, count, lambda span: span.load(x)) / size
    variance = fold(b, count, lambda span: _squared_distance(span.load(x), mean)) / size
    variances[0], inverse = variance, _inverse_deviation(variance, epsilon[0])
    for span in spans(b, count):
        values = span.load(x), mean, inverse, span.load(weight), span.load(bias)
        span.store(out, _normalized(*values))


@lowers(normalize)
def _normalize(
    plan: Plan,
    results: list[Spec],
    x: Buffer,
    weight: Buffer,
    bias: Buffer,
    *,
    axes: Shape,
    epsilon: float,
) -> None:
    order = common_order([x], x.shape)
    out, mean, variance = (plan.result(spec, order) for spec in results)
    rows = {"x": x, "weight": weight, "bias": bias, "out": out}
    if is_by_rows(x, weight, bias, axes) and all(each.is_run(-1) for each in rows.values()):
        small = plan.constant([epsilon], float32)
        rowwise(plan, _emit_layer_norm, **rows, epsilon=small, means=mean, variances=variance)
        return
    count = plan.constant(x.size // mean.size, mean.dtype)
    reduce(plan, identity, [x], [mean])
    elementwise(plan, operator.truediv, [mean, count], [mean])
    reduce(plan, _squared_distance, [x, mean], [variance])
    elementwise(plan, operator.truediv, [variance, count], [variance])
    inverse = _inverse_of(plan, variance, epsilon)
    elementwise(plan, _normalized, [x, mean, inverse, weight, bias], [out])


@lowers(normalize_grad)
def _normalize_grad(
    plan: Plan, results: list[Spec], *operands: Buffer, arity: int, axes: Shape, epsilon: float
) -> None:
    g, x, weight, _, mean, variance = operands
    order = common_order([x], x.shape)
    d_x, d_weight, d_bias = plan.result(results[0], order), *map(plan.result, results[1:])
    (g,) = along(plan, [g], x.shape, d_x.order)
    inverse = _inverse_of(plan, variance, epsilon)
    shared = [g, x, mean, inverse]
    sums = [plan.temporary(mean.shape, mean.dtype, order) for _ in range(2)]
    # The shape decides: a weight that repeats one number still has a gradient for each place.
    if any(d_weight.broadcast(x.shape).strides[axis] for axis in axes):
        reduce(plan, _weighted_moments, [*shared, weight], sums)
        reduce(plan, _moments, shared, [d_bias, d_weight])
        factor = plan.constant(1, mean.dtype)
    else:  # The weight comes out of the sums, so one pass serves all three gradients.
        reduce(plan, _moments, shared, sums)
        factor = weight
        reduce(plan, identity, sums, [d_bias, d_weight])
    count = plan.constant(x.size // mean.size, mean.dtype)
    elementwise(plan, _averages, [*sums, inverse, count, factor], sums)
    elementwise(plan, _input_grad, [*shared, weight, *sums], [d_x])
