"""Rules for reductions, scans, sorting and softmax."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from .evaluation import lowers

lowers("sum")(lambda x, *, axes: jnp.sum(x, axes, keepdims=True))
lowers("prod")(lambda x, *, axes: jnp.prod(x, axes, keepdims=True))
lowers("max")(lambda x, *, axes: jnp.max(x, axes, keepdims=True))
lowers("min")(lambda x, *, axes: jnp.min(x, axes, keepdims=True))
lowers("cumsum")(lambda x, *, axis: lax.cumsum(x, axis))
lowers("cumprod")(lambda x, *, axis: lax.cumprod(x, axis))
lowers("logcumsumexp")(lambda x, *, axis: lax.cumlogsumexp(x, axis))
lowers("argmax")(lambda x, *, axis: jnp.argmax(x, axis, keepdims=True))
lowers("argmin")(lambda x, *, axis: jnp.argmin(x, axis, keepdims=True))
lowers("sort")(lambda x, *, axis, descending: jnp.sort(x, axis, descending=descending))


@lowers("argsort")
def _argsort(x: Any, *, axis: int, descending: bool) -> Any:
    return jnp.argsort(x, axis, stable=True, descending=descending)


@lowers("topk")
def _topk(x: Any, *, axis: int, k: int, descending: bool) -> Any:
    """`top_k` tells the zeros apart, and puts a NaN first or last by its sign."""
    if jnp.issubdtype(x.dtype, jnp.floating):
        nan = np.copysign(np.nan, 1 if descending else -1).astype(x.dtype)
        x = jnp.where(x != x, nan, jnp.where(x == 0, 0, x if descending else -x))
    else:
        x = x if descending else ~x
    return lax.top_k(x.astype(np.uint8) if x.dtype == bool else x, k, axis=axis)[1]


@lowers("running_extreme")
def _record_positions(x: Any, *, axis: int, largest: bool) -> Any:
    x = x.astype(np.uint8) if x.dtype == bool else x
    best = (lax.cummax if largest else lax.cummin)(x, axis)
    positions = lax.broadcasted_iota(np.int64, x.shape, axis)
    return lax.cummax(jnp.where((x == best) | (x != x), positions, 0), axis)


@lowers("mode")
def _commonest(x: Any) -> Any:
    ranks = lax.broadcasted_iota(np.int64, x.shape, 1)
    ranked, order = lax.sort((x, ranks), 1, is_stable=True, num_keys=1)
    starts = lax.cummax(jnp.where(ranked != jnp.roll(ranked, 1, 1), ranks, 0), 1)
    return jnp.take_along_axis(order, jnp.argmax(ranks - starts, 1, keepdims=True), 1)


@lowers("softmax")
def _softmax(x: Any, *, axis: int, logarithm: bool) -> Any:
    shifted = x - x.max(axis, keepdims=True)
    powers = jnp.exp(shifted)
    total = powers.sum(axis, keepdims=True)
    return shifted - jnp.log(total) if logarithm else powers / total
