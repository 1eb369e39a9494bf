"""Rules for reading and writing by index, and for tests of values.

XLA clamps or drops an index that is out of range, so none can reach outside a buffer.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from ...._core.dtypes import BY_NUMPY, accumulator
from ...._primitives.indexing import most_plain_terms
from ...._primitives.normalization import cross_entropy as cross_entropy_primitive
from .checks import Checks
from .evaluation import apart, expand, lowers


def _flat(checks: Checks, name: str, x: Any, indices: Sequence[Any]) -> tuple[Any, Any]:
    """`x` with its indexed axes as one, and the positions along that."""
    position = jnp.zeros((), np.int64)
    for index, size in zip(indices, x.shape):
        checks.within(name, index, -size, size)
        position = position * size + jnp.where(index < 0, index.astype(np.int64) + size, index)
    return x.reshape(math.prod(x.shape[: len(indices)]), *x.shape[len(indices) :]), position


def _rows(x: Any, position: Any) -> Any:
    if not len(x):  # Every position is out of range, which a check reports.
        return jnp.zeros(position.shape + x.shape[1:], x.dtype)
    return jnp.take(x, position, 0, mode="clip")


@lowers("gather", checks=True)
def _gather(checks: Checks, x: Any, *indices: Any) -> Any:
    return _rows(*_flat(checks, "gather", x, indices))


@lowers("embedding", checks=True)
def _lookup(checks: Checks, table: Any, ids: Any, *, sparse: bool) -> Any:
    checks.within("embedding", ids, 0, len(table), "id")
    return _rows(table, ids)


@lowers("first_equal")
def _first_equal(ids: Any) -> Any:
    turns = lax.iota(np.int64, len(ids))
    ranked, order = lax.sort((ids, turns), num_keys=1, is_stable=True)
    run_starts = lax.cummax(jnp.where(ranked != jnp.roll(ranked, 1), turns, 0))
    return turns.at[order].set(order[run_starts], unique_indices=True)


def _first_writes(position: Any, height: int) -> Any:
    """`first_equal`, by a table of all the places unless sorting is less work."""
    if height > 256 * len(position) or len(position) >= 2**31:
        return _first_equal(position)
    turns = lax.iota(np.int32, len(position))
    table = jnp.full(height + 1, len(position), np.int32)  # The last is for dropped writes.
    return _rows(table.at[position].min(turns, mode="clip"), position)


def _is_last_write(position: Any, height: int) -> Any:
    """Of several writes to one place, XLA lets any win."""
    return (_first_writes(position[::-1], height) == lax.iota(np.int64, len(position)))[::-1]


def _add_widely(rows: Any, updates: Any, position: Any) -> Any:
    terms = updates.astype(accumulator(rows.dtype))
    settings: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}
    if len(rows) <= len(position):
        return rows.astype(terms.dtype).at[position].add(terms, **settings).astype(rows.dtype)
    firsts = _first_writes(position, len(rows))
    totals = _rows(rows, position).astype(terms.dtype).at[firsts].add(terms).astype(rows.dtype)
    position = jnp.where(firsts == lax.iota(np.int64, len(position)), position, len(rows))
    return rows.at[position].set(apart(totals), **settings)


@lowers("scatter", narrow=True, checks=True)
def _scatter(checks: Checks, x: Any, updates: Any, *indices: Any, add: bool) -> Any:
    rows, position = _flat(checks, "scatter", x, indices)
    updates = jnp.broadcast_to(updates, position.shape + rows.shape[1:])
    updates, position = updates.reshape(position.size, *rows.shape[1:]), position.ravel()
    if not position.size:
        return x
    if checks.is_on:
        position = jnp.where(checks.all_passed, position, len(rows))
    if add and len(position) > most_plain_terms(BY_NUMPY[x.dtype]):
        return _add_widely(rows, apart(updates), position).reshape(x.shape)
    if not add:
        position = jnp.where(_is_last_write(position, len(rows)), position, len(rows))
    at = rows.at[position]
    write = (at.max if x.dtype == bool else at.add) if add else at.set
    return write(apart(updates), mode="drop", wrap_negative_indices=False).reshape(x.shape)


@lowers("scatter_fold", checks=True)
def _scatter_fold(
    checks: Checks, x: Any, values: Any, *picks: Any, how: str, axis: int, include_self: bool
) -> Any:
    flat, position = _flat(checks, "scatter", x, picks)
    values, position = apart(jnp.broadcast_to(values, position.shape).ravel()), position.ravel()
    if not include_self:
        flat = flat.at[position].set(1 if how == "mul" else values, mode="drop")
    fold = getattr(flat.at[position], {"mul": "multiply", "amax": "max", "amin": "min"}[how])
    return fold(values, mode="drop").reshape(x.shape)


@lowers("cross_entropy", narrow=True, checks=True)
def _cross_entropy(checks: Checks, logits: Any, labels: Any, *, ignore_index: int) -> Any:
    counted = jnp.where(labels == np.int64(ignore_index), 0, labels)
    checks.within("cross_entropy", counted, 0, logits.shape[1], "label")
    assert cross_entropy_primitive.decomposition is not None
    return expand(
        cross_entropy_primitive.decomposition, [logits, labels], ignore_index=ignore_index
    )


@lowers("cross_entropy_grad")
def _cross_entropy_grad(
    g: Any, logits: Any, labels: Any, peak: Any, log_total: Any, *, ignore_index: int, arity: int
) -> Any:
    is_label = lax.iota(np.int64, logits.shape[1]) == labels[:, None]
    slopes = (jnp.exp(logits - peak[:, None] - log_total[:, None]) - is_label) * g[:, None]
    return jnp.where(labels[:, None] == np.int64(ignore_index), 0, slopes)


@lowers("bounded", checks=True)
def _bounded(checks: Checks, ids: Any, *, size: int, name: str, what: str) -> Any:
    checks.within(name, ids, 0, size, what)
    return ids


@lowers("expect_zero", checks=True)
def _expect_zero(checks: Checks, count: Any, *, error: type[Exception], message: str) -> Any:
    checks.forbid(count != 0, lambda _: error(message))
    return count


@lowers("ensure_all", checks=True)
def _ensure_all(checks: Checks, holds: Any, *, error: type[Exception], message: str) -> Any:
    checks.forbid(holds == 0, lambda _: error(message))
    return jnp.array(True)
