"""Running extremes and log-sums, differences, and integrals along one axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._core.dtypes import DTypeLike, bool_
from .._core.tensor import Tensor
from .._primitives import scans
from .._primitives.elementwise import astype
from .._primitives.indexing import take_along
from .._primitives.movement import between, concat, copy, reshape
from .arguments import aliases, as_axis, as_int, method, named_in_errors, tensor_argument
from .families import published
from .hints import ScalarLike
from .operands import along_axis, as_scalar, dtype_or, index_dtype, inexact, ordered, widen
from .reductions import cumsum, sum
from .results import Indexed, deliver, with_rank_of

__all__ = ["cummax", "cummin", "cumulative_trapezoid", "diff", "logcumsumexp", "trapezoid"]


def _running_extreme(label: str, largest: bool) -> Callable[..., Indexed]:
    def function(
        x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
    ) -> Any:
        rows, position = along_axis(label, ordered(label, x), axis)
        found = scans.running_extreme(rows, axis=position, largest=largest)
        pair = take_along(rows, found, position), astype(copy(found), index_dtype(label, dtype))
        return Indexed(*(with_rank_of(x, each, axis) for each in pair))

    extreme = "largest" if largest else "smallest"
    doc = f"The {extreme} value so far along `axis`, or the flattened `x`, and its last position."
    return published(function, label, doc, input="x", dim="axis")


cummax, cummin = _running_extreme("cummax", True), _running_extreme("cummin", False)


@method
@aliases(input="x", dim="axis")
def logcumsumexp(
    x: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """The logarithm of the running sum of `exp(x)` along `axis`, or along the flattened `x`."""
    rows, position = along_axis("logcumsumexp", x, axis)
    rows = inexact("logcumsumexp", astype(rows, dtype_or(dtype, x.dtype)))
    return with_rank_of(x, astype(scans.logcumsumexp(widen(rows), axis=position), rows.dtype), axis)


@method
@named_in_errors
@aliases(input="x", dim="axis")
def diff(
    x: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Each element less the one before, `n` times over, once `x` is extended at both ends."""
    parts = [tensor_argument("diff", each) for each in (prepend, x, append) if each is not None]
    axis, n = as_axis("diff", axis, x.ndim), as_int("diff", n)
    if n < 0 or not x.ndim:
        raise ValueError(f"diff: cannot take {n} differences of shape {list(x._shape)}.")
    x = concat(*parts, axis=axis) if len(parts) > 1 or not n else x
    for _ in range(n):
        later, earlier = between(x, axis, 1, None), between(x, axis, None, -1)
        x = later ^ earlier if x.dtype is bool_ else later - earlier
    return deliver(x, out)


def _trapezoids(name: str, y: Tensor, x: Tensor | None, dx: Any, axis: int) -> Tensor:
    y = inexact(name, y)
    axis = as_axis(name, axis, y.ndim)
    if x is not None and dx is not None:
        raise ValueError(f"{name}: give x or dx, not both.")
    if not y.ndim:
        raise ValueError(f"{name}: a 0-d tensor has no axis to integrate along.")
    if x is None:
        widths = dx if isinstance(dx, Tensor) else as_scalar(name, 1 if dx is None else dx, y.dtype)
    elif inexact(name, x).ndim == 1:
        widths = diff(inexact(name, x))
        widths = reshape(widths, shape=(widths._shape[0], *[1] * (y.ndim - 1 - axis)))
    else:
        widths = diff(inexact(name, x), axis=axis - y.ndim)
    return (between(y, axis, 1, None) + between(y, axis, None, -1)) * widths / 2


@method
@named_in_errors
@aliases(dim="axis")
def trapezoid(
    y: Tensor,
    x: Tensor | None = None,
    dx: ScalarLike | None = None,
    axis: int = -1,
    name: str | None = None,
) -> Tensor:
    """The area under straight lines through the values `y`, at the points `x` or `dx` apart."""
    return sum(_trapezoids("trapezoid", y, x, dx, axis), axis)


@method
@named_in_errors
@aliases(dim="axis")
def cumulative_trapezoid(
    y: Tensor,
    x: Tensor | None = None,
    dx: ScalarLike | None = None,
    axis: int = -1,
    name: str | None = None,
) -> Tensor:
    """`trapezoid` up to each point after the first."""
    return cumsum(_trapezoids("cumulative_trapezoid", y, x, dx, axis), axis)
