"""Reading and writing by index tensors, which address the leading axes and broadcast together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.dtypes import ANY, INTEGRAL, MOST_PLAIN_TERMS, DType, accumulator, int32, int64
from .._core.errors import DTypeError, OutOfRangeError
from .._core.primitive import Primitive
from .._core.shapes import Shape, Spec, broadcast_shapes, broadcasts_to, common_dtype, require
from .._core.tensor import Tensor, wrap
from .elementwise import equal, keep, like
from .movement import broadcast, copy, filled, iota, reshape


class SelectedRows(Tensor):
    """The gradient of a table of which few rows were read. As a tensor, it is those rows' values.

    It stands for zeros of `_height` rows, with value `i` added to row `_rows[i]`.
    """

    _rows: Tensor
    _height: int

    @classmethod
    def _of(cls, values: Tensor, rows: Tensor, height: int) -> SelectedRows:
        result = object.__new__(cls)
        result._become(wrap(values._fresh()._data, values._storage, values._edge))
        result._rows, result._height = rows, height
        return result

    def _dense(self) -> Tensor:
        return spread(self, (self._height, *self._shape[1:]), self._rows)


def _selected_shape(x: Spec, indices: Sequence[Spec]) -> Shape:
    require(0 < len(indices) <= len(x.shape), "each index needs an axis of its own")
    if any(index.dtype not in (int32, int64) for index in indices):
        raise DTypeError("indices must be int32 or int64")
    return broadcast_shapes(*(index.shape for index in indices)) + x.shape[len(indices) :]


def _infer_scatter(x: Spec, updates: Spec, *indices: Spec, add: bool) -> Spec:
    shape = _selected_shape(x, indices)
    fits = broadcasts_to(updates.shape, shape)
    require(fits, f"the values must broadcast to the selected shape {list(shape)}")
    return Spec(x.shape, common_dtype(ANY, x, updates))


def check_range(name: str, index: np.ndarray, low: int, size: int, what: str = "index") -> None:
    """Raise unless `low <= index < size` throughout."""
    if index.size and (index.min() < low or index.max() >= size):
        culprit = index[(index < low) | (index >= size)].flat[0]
        raise OutOfRangeError(f"{name}: {what} {culprit} is out of range for a size of {size}.")


def _screen(name: str, x: np.ndarray, indices: Sequence[np.ndarray]) -> None:
    for index, size in zip(indices, x.shape):
        check_range(name, np.asarray(index), -size, size)


def _screen_ids(table: np.ndarray, ids: np.ndarray, **_: bool) -> None:
    check_range("embedding", np.asarray(ids), 0, table.shape[0], "id")


def _gather(x: np.ndarray, *indices: np.ndarray) -> np.ndarray:
    _screen("gather", x, indices)
    return x[indices]


def most_plain_terms(dtype: DType) -> float:
    """How many updates one element may take in its own precision. More are summed in float64."""
    if accumulator(dtype._numpy) == dtype._numpy:
        return math.inf
    return 1 if dtype._narrow else MOST_PLAIN_TERMS


def _add_widely(x: np.ndarray, indices: tuple[np.ndarray, ...], updates: np.ndarray) -> None:
    sizes = x.shape[: len(indices)]
    rows = np.asarray(np.ravel_multi_index(indices, sizes, "wrap") if x.size else [], np.int64)
    if rows.size:
        touched, places = np.unique(rows, return_inverse=True)
        where = np.unravel_index(touched, sizes)
        totals = x[where].astype(accumulator(x.dtype))
        np.add.at(totals, places.reshape(rows.shape), updates.astype(totals.dtype))
        x[where] = totals


def _scatter(x: np.ndarray, updates: np.ndarray, *indices: np.ndarray, add: bool) -> None:
    _screen("scatter", x, indices)
    if add:  # With one index, `add.at` broadcasts its values wrongly.
        shape = np.broadcast_shapes(*(index.shape for index in indices)) + x.shape[len(indices) :]
        add_at: Any = np.add.at if accumulator(x.dtype) == x.dtype else _add_widely
        add_at(x, indices, np.broadcast_to(updates, shape))
    else:  # NumPy lets the last of several writes win only if it walks the indices in order.
        x[tuple(index.copy() for index in np.broadcast_arrays(*indices))] = updates.copy()


def _lookup(table: np.ndarray, ids: np.ndarray, *, sparse: bool) -> np.ndarray:
    _screen_ids(table, ids)
    return table[ids]


def spread(g: Tensor, shape: Shape, *indices: Tensor) -> Tensor:
    """Zeros of `shape`, with the rows of `g` added at `indices`."""
    return scatter(broadcast(like(g, 0), shape=shape), g, *indices, add=True)


def _infer_first_equal(ids: Spec) -> Spec:
    require(len(ids.shape) == 1, "the ids must be a vector")
    common_dtype(INTEGRAL, ids)
    return Spec(ids.shape, int64)


def _first_equal(ids: np.ndarray) -> np.ndarray:
    _, firsts, places = np.unique(ids, return_index=True, return_inverse=True)
    return firsts[places]


def _gather_vjp(g: Tensor, shapes: Sequence[Shape], indices: Sequence[Tensor]) -> list[Any]:
    return [spread(g, shapes[0], *indices), *[None] * len(indices)]


def _scatter_vjp(
    g: Tensor, indices: Sequence[Tensor], needs: Sequence[bool], add: bool
) -> list[Any]:
    grads: list[Any] = [None] * len(needs)
    if needs[0]:
        grads[0] = g if add else scatter(g, like(g, 0), *indices, add=False)
    if needs[1]:
        grads[1] = gather(g, *indices)
        if not add:  # Of several writes to one place, only the last has an effect.
            trailing = (1,) * (g.ndim - len(indices))
            shape = broadcast_shapes(*(index._shape for index in indices))
            turns = reshape(iota(size=math.prod(shape)), shape=shape)
            last = scatter(filled(g._shape[: len(indices)], 0, int64), turns, *indices, add=False)
            won = equal(gather(last, *indices), turns)
            grads[1] = keep(reshape(won, shape=shape + trailing), grads[1])
    return grads


def _lookup_vjp(g: Tensor, ids: Tensor, shapes: Sequence[Shape], sparse: bool) -> Tensor:
    if not sparse:
        return spread(g, shapes[0], ids)
    count = math.prod(ids._shape)
    values = reshape(g, shape=(count, *shapes[0][1:]))
    return SelectedRows._of(values, copy(reshape(ids, shape=(count,))), shapes[0][0])


gather: Primitive = Primitive(  # x[i, j, ...]; a negative index counts from the end.
    "gather",
    "x *indices -> out",
    infer=lambda x, *indices: Spec(_selected_shape(x, indices), x.dtype),
    reference=_gather,
    screen=lambda x, *indices: _screen("gather", x, indices),
    vjp=_gather_vjp,
    moves_only=True,
)
scatter: Primitive = Primitive(  # x[i, j, ...] = updates, or += with repeats counted.
    "scatter",
    "x updates *indices -> out",
    infer=_infer_scatter,
    reference=_scatter,
    screen=lambda x, updates, *indices, add: _screen("scatter", x, indices),
    vjp=_scatter_vjp,
    overwrites=(0,),
)
lookup = Primitive(  # table[ids], where a negative id is an error.
    "embedding",
    "table ids -> out",
    infer=lambda table, ids, *, sparse: Spec(_selected_shape(table, [ids]), table.dtype),
    reference=_lookup,
    screen=_screen_ids,
    vjp=[_lookup_vjp, None],
    moves_only=True,
)
first_equal = Primitive(  # For each id, the position at which it first occurs.
    "first_equal", infer=_infer_first_equal, reference=_first_equal
)


def take_along(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """The elements of `x` at `index` along `axis`, and at their own position along the others."""
    return gather(x, *along(index, axis))


def along(index: Tensor, axis: int) -> list[Tensor]:
    """One index per axis of `index`: itself for `axis`, and each position for the others."""
    return [
        index if i == axis else reshape(iota(size=size), shape=(size, *[1] * (index.ndim - 1 - i)))
        for i, size in enumerate(index._shape)
    ]
