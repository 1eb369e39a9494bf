"""Scattering that multiplies the values for one place, or keeps their largest or smallest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.dtypes import ANY, REAL, widened
from .._core.primitive import Primitive
from .._core.shapes import Spec, broadcast_shapes, common_dtype
from .._core.tensor import Tensor
from .._core.views import detach
from .differentiation import pullback
from .elementwise import astype, equal, keep, like, where
from .indexing import check_range, gather, scatter, take_along
from .movement import broadcast, concat, narrow
from .reduction import argsort

UFUNCS = {"mul": np.multiply, "amax": np.maximum, "amin": np.minimum}


def _screen(x: np.ndarray, values: np.ndarray, *picks: np.ndarray, axis: int, **_: object) -> None:
    check_range("scatter", np.asarray(picks[axis]), -x.shape[axis], x.shape[axis])


def _fold(
    x: np.ndarray, values: np.ndarray, *picks: np.ndarray, how: str, axis: int, include_self: bool
) -> np.ndarray:
    _screen(x, values, *picks, axis=axis)
    result = x.copy()
    if x.size:  # `at` is several times as fast with one index as with many.
        places = np.ravel_multi_index(picks, x.shape, "wrap")
        flat, values = result.reshape(-1), np.broadcast_to(values, places.shape).ravel()
        if not include_self:
            flat[places.ravel()] = 1 if how == "mul" else values
        UFUNCS[how].at(flat, places.ravel(), values)
    return result


def _running_product(values: Tensor, keys: Tensor, axis: int) -> Tensor:
    """The products along `axis`, which start afresh where the sorted `keys` change."""
    whole = range(values._shape[axis])
    for doubling in range(max(len(whole) - 1, 0).bit_length()):
        reach = 1 << doubling
        earlier, later = whole[:-reach], whole[reach:]
        same = equal(narrow(keys, axis, earlier), narrow(keys, axis, later))
        tail = narrow(values, axis, later)
        tail = where(same, narrow(values, axis, earlier) * tail, tail)
        values = concat(narrow(values, axis, whole[:reach]), tail, axis=axis)
    return values


def _product(
    x: Tensor, values: Tensor, picks: Sequence[Tensor], axis: int, include_self: bool
) -> Tensor:
    """Sorting makes the values for one place a run, whose last product is the one to store."""
    shape, index = broadcast_shapes(*(each._shape for each in picks)), picks[axis]
    index = broadcast(where(index < 0, index + x._shape[axis], index), shape=shape)
    order = argsort(index, axis=axis, descending=False)
    keys, values = (take_along(broadcast(z, shape=shape), order, axis) for z in (index, values))
    picks = [*picks[:axis], keys, *picks[axis + 1 :]]
    values = _running_product(values, keys, axis)
    return scatter(x, gather(x, *picks) * values if include_self else values, *picks, add=False)


def _fold_vjp(
    g: Tensor,
    x: Tensor,
    values: Tensor,
    picks: Sequence[Tensor],
    needs: Sequence[bool],
    settings: dict[str, Any],
) -> list[Tensor | None]:
    axis, include_self = settings["axis"], settings["include_self"]
    if settings["how"] == "mul":  # By way of running products, since a factor may be zero.
        grads = pullback(
            lambda a, b: _product(a, b, picks, axis, include_self), [x, values], [g], needs[:2]
        )
        return [*grads, *[None] * len(picks)]
    out = fold(detach(x), detach(values), *picks, **settings)
    stays, wins = equal(x, out), equal(values, gather(out, *picks))
    if not include_self:
        stays = scatter(stays, like(stays, False), *picks, add=False)
    wide = widened(g.dtype)
    count = scatter(astype(stays, wide), astype(wins, wide), *picks, add=True)
    share = astype(astype(g, wide) / count, g.dtype)
    return [keep(stays, share), keep(wins, gather(share, *picks)), *[None] * len(picks)]


def _infer_fold(x: Spec, values: Spec, *picks: Spec, how: str, **settings: Any) -> Spec:
    return Spec(x.shape, common_dtype(ANY if how == "mul" else REAL, x, values))


fold: Primitive = Primitive(  # One index for each axis. All but that for `axis` count upwards.
    "scatter_fold",
    "x values *picks -> out",
    infer=_infer_fold,
    reference=_fold,
    vjp=_fold_vjp,
    screen=_screen,
)
