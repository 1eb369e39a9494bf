"""Values chosen by their rank or their frequency: medians, quantiles and the mode."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.dims import surely
from .._core.dtypes import float32, float64, int64
from .._core.errors import ShapeError
from .._core.tensor import Tensor, literal
from .._core.views import detach
from .._primitives import elementwise
from .._primitives.checks import ensure_all
from .._primitives.counting import position_of_mode
from .._primitives.elementwise import astype, equal, like, maximum, where
from .._primitives.indexing import take_along
from .._primitives.movement import copy, narrow, reshape, transpose
from .._primitives.reduction import argsort, reduce_max, reduce_sum
from .arguments import aliases, as_axes, method
from .hints import Axes
from .operands import flattened, inexact, ordered, widen
from .permuting import moveaxis
from .results import Indexed, deliver, deliver_pair, reduced

__all__ = ["median", "mode", "nanmedian", "nanquantile", "quantile"]


class _Rows:
    """`x` with the axes to reduce merged into a last one, and the way back to the user's shape."""

    def __init__(self, name: str, x: Tensor, axis: Any, keepdim: bool) -> None:
        self._shape, self._keepdim = ordered(name, x)._shape, keepdim
        self._axes = as_axes(name, axis, x.ndim)
        kept = [other for other in range(x.ndim) if other not in self._axes]
        self.size = math.prod(x._shape[each] for each in self._axes)
        if not self.size:
            raise ShapeError(f"{name}: the axis must not be empty, but got shape {[*x._shape]}.")
        shape = (math.prod(x._shape[each] for each in kept), self.size)
        self.values = reshape(transpose(x, axes=(*kept, *self._axes)), shape=shape)

    def restored(self, column: Tensor) -> Tensor:
        return reduced(column, self._shape, self._axes, self._keepdim)


class _Ranking(_Rows):
    """Rows in order. Sorting puts the NaNs last, after the `count` numbers of each row."""

    def __init__(self, name: str, x: Tensor, axis: Any, keepdim: bool, skip_nan: bool) -> None:
        super().__init__(name, x, axis, keepdim)
        self._order = argsort(self.values, axis=1, descending=False)
        self._skip_nan = skip_nan
        self.count = reduce_sum(astype(equal(self.values, self.values), int64), axes=(1,))
        self.last = maximum(self.count - 1, like(self.count, 0))

    def position(self, rank: Tensor) -> Tensor:
        """Where the number of that rank is, or the first NaN if those are not skipped."""
        rank = rank if self._skip_nan else where(self.count < self.size, self.count, rank)
        return take_along(self._order, rank, 1)

    def value(self, rank: Tensor) -> Tensor:
        return take_along(self.values, self.position(rank), 1)

    def middle(self) -> Tensor:
        """The mean of the middle values. Equal elements share the gradient."""
        x = astype(self.values, float64 if self.values.dtype is float64 else float32)

        def shared(rank: Tensor) -> Tensor:
            value = take_along(x, self.position(rank), 1)
            beyond = ~(x <= value) & equal(value, value)
            return reduce_max(where(beyond, like(x, -math.inf), x), axes=(1,))

        if surely(self.size % 2 == 1) and not self._skip_nan:
            return shared(self.last // 2)
        return shared(self.last // 2) / 2 + shared(self.count // 2) / 2


def _takes_mean(name: str, mode: str) -> bool:
    if mode not in ("avg", "min"):
        raise ValueError(f"{name}: mode must be 'avg' or 'min', but got {mode!r}.")
    return mode == "avg"


@method
@aliases(input="x")
def median(
    x: Tensor,
    axis: int | None = None,
    keepdim: bool = False,
    mode: str | None = None,
    name: str | None = None,
    *,
    dim: int | None = None,
    out: Any = None,
) -> Any:
    """The middle value along `axis`, or of everything.

    Of two middle values, mode "avg" takes the mean. Mode "min" takes the smaller, and along an axis
    returns its position too. The default is "avg", unless the axis is given as `dim`.
    """
    if dim is not None and axis is not None:
        raise ValueError("median: give axis or dim, not both.")
    axis, mode = (axis, mode or "avg") if dim is None else (dim, mode or "min")
    rows = _Ranking("median", x, axis, keepdim, skip_nan=False)
    if _takes_mean("median", mode):
        return deliver(rows.restored(rows.middle()), out)
    position = rows.position(rows.last // 2)
    value = rows.restored(take_along(rows.values, position, 1))
    if axis is None:
        return deliver(value, out)
    return deliver_pair(value, rows.restored(copy(position)), out)


@method
def nanmedian(
    x: Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    mode: str = "avg",
    name: str | None = None,
) -> Any:
    """`median` of all but the NaNs, over any axes. Where all are NaN, the position is -1."""
    rows = _Ranking("nanmedian", x, axis, keepdim, skip_nan=True)
    if _takes_mean("nanmedian", mode):
        return rows.restored(astype(rows.middle(), x.dtype) if x.dtype._narrow else rows.middle())
    position = rows.position(rows.last // 2)
    value = rows.restored(take_along(rows.values, position, 1))
    if axis is None or isinstance(axis, (list, tuple)):
        return value
    return Indexed(value, rows.restored(where(rows.count > 0, position, like(position, -1))))


_ROUNDINGS = {"lower": elementwise.floor, "higher": elementwise.ceil, "nearest": elementwise.rint}


def _levels(name: str, q: Any) -> Tensor:
    levels = detach(q) if isinstance(q, Tensor) else literal(np.array(q, np.float64))
    if levels.ndim > 1 or 0 in levels._shape:
        raise ValueError(f"{name}: q must be a number or a list of them, not {[*levels._shape]}.")
    ensure_all((levels >= 0) & (levels <= 1), f"{name}: q must lie between 0 and 1.")
    return flattened(astype(levels, float64))


def _quantile(
    name: str, x: Tensor, q: Any, axis: Any, keepdim: bool, interpolation: str, skip_nan: bool
) -> Tensor:
    if interpolation not in ("linear", "midpoint", *_ROUNDINGS):
        raise ValueError(
            f"{name}: interpolation must be linear, lower, higher, midpoint or nearest, but got "
            f"{interpolation!r}."
        )
    rows = _Ranking(name, x, axis, keepdim, skip_nan)
    ranks = astype(rows.last, float64) * _levels(name, q)
    if interpolation in _ROUNDINGS:
        result = rows.value(astype(_ROUNDINGS[interpolation](ranks), int64))
    else:
        below, above = elementwise.floor(ranks), elementwise.ceil(ranks)
        low, high = (inexact(name, rows.value(astype(each, int64))) for each in (below, above))
        share = (above - below) / 2 if interpolation == "midpoint" else ranks - below
        dtype, low, high = low.dtype, widen(low), widen(high)
        mixed = low + astype(share, low.dtype) * (high - low)
        result = astype(where(share > 0, mixed, low), dtype)  # An exact rank may be an infinity.
    one = rows.restored(narrow(result, 1, range(1)))
    count = result._shape[1]
    return one if count == 1 else reshape(copy(moveaxis(result, 1, 0)), shape=(count, *one._shape))


@method
@aliases(input="x", dim="axis")
def quantile(
    x: Tensor,
    q: float | Sequence[float] | Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The values below which the shares `q` of the elements lie. Several `q` make a first axis."""
    return deliver(_quantile("quantile", x, q, axis, keepdim, interpolation, False), out)


@method
@aliases(input="x", dim="axis")
def nanquantile(
    x: Tensor,
    q: float | Sequence[float] | Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
) -> Tensor:
    """`quantile` of all but the NaNs."""
    return _quantile("nanquantile", x, q, axis, keepdim, interpolation, True)


@method
@aliases(input="x", dim="axis")
def mode(x: Tensor, axis: int = -1, keepdim: bool = False, name: str | None = None) -> Indexed:
    """The smallest of the most frequent values along `axis`, and its last position."""
    rows = _Rows("mode", x, axis, keepdim)
    position = position_of_mode(rows.values)
    return Indexed(*map(rows.restored, (take_along(rows.values, position, 1), copy(position))))
