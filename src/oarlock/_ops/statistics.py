"""Histograms and covariances."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .._core.dtypes import INEXACT, bool_, float32, float64, int64
from .._core.errors import ShapeError
from .._core.shapes import describe
from .._core.tensor import Tensor, constant
from .._core.views import detach
from .._primitives import counting
from .._primitives.checks import ensure_all
from .._primitives.elementwise import astype, equal, floor, keep, like, minimum, sqrt, where
from .._primitives.indexing import scatter
from .._primitives.linalg.notation import adjoint, as_column, product, real_part
from .._primitives.movement import diagonal, filled, iota, narrow, reshape
from .arguments import aliases, as_int, method, tensor_argument
from .arithmetic import clip, imag, real
from .bisection import count_before
from .creation import complex
from .operands import as_number, flattened, inexact, ordered, require_kind, widen
from .reductions import amax, amin, sum
from .reshaping import atleast_2d, squeeze

__all__ = ["bincount", "histogram", "histogram_bin_edges", "histogramdd"]


@method
@aliases(input="x")
def bincount(
    x: Tensor, weights: Tensor | None = None, minlength: int = 0, name: str | None = None
) -> Tensor:
    """How often each number from 0 upwards occurs in `x`, or the sum of its weights."""
    operands = [detach(tensor_argument("bincount", x))]
    if weights is not None:
        is_float = tensor_argument("bincount", weights).dtype._kind == "float"
        operands.append(weights if is_float else astype(weights, float64))
    return counting.bincount(*operands, minlength=as_int("bincount", minlength))


def _bounds(name: str, x: Tensor, given: Sequence[Any] | None, margin: float) -> list[Tensor]:
    """The float64 ends of the range: those given or those of `x`, moved apart if they are equal."""
    if given is None and x._shape[0]:
        low, high = astype(amin(x), float64), astype(amax(x), float64)
    else:
        low, high = (constant(as_number(name, end), float64) for end in given or (0, 0))
    ensure_all(
        (low <= high) & (high - low < math.inf), f"{name}: the range is not finite and rising."
    )
    spread = keep(equal(low, high), like(low, margin))
    return [low - spread, high + spread]


def _bin_count(name: str, bins: Any) -> int:
    if as_int(name, bins) < 1:
        raise ValueError(f"{name}: expected at least one bin, but got {bins}.")
    return as_int(name, bins)


def _edges(low: Tensor, high: Tensor, count: int) -> Tensor:
    steps = astype(iota(size=count + 1), float64)
    return where(steps < count, low + steps * ((high - low) / count), high)


def _tally(name: str, bins: Tensor, inside: Tensor, weights: Tensor | None, count: int) -> Tensor:
    """The float64 weight in each bin. One more bin takes what is not `inside`."""
    if weights is None:
        weights = constant(1, float64)
    elif math.prod(tensor_argument(name, weights)._shape) != len(bins):
        raise ShapeError(f"{name}: got {describe(weights._spec)} weights for {len(bins)} points.")
    bins = astype(where(inside, bins, like(bins, count)), int64)
    weights = astype(flattened(weights), float64)
    return narrow(
        scatter(filled((count + 1,), 0, float64), weights, bins, add=True), 0, range(count)
    )


def _chosen(min: Any, max: Any) -> tuple[Any, Any] | None:
    return None if min == max == 0 else (min, max)


@method
def histogram(
    input: Tensor,
    bins: int = 100,
    min: float = 0.0,
    max: float = 0.0,
    weight: Tensor | None = None,
    density: bool = False,
    name: str | None = None,
) -> Tensor:
    """How many elements fall in each equal part of [min, max], or by default of their range."""
    x, bins = flattened(detach(ordered("histogram", input))), _bin_count("histogram", bins)
    x = astype(x, float32 if x.dtype is float32 else float64)
    low, high = (astype(end, x.dtype) for end in _bounds("histogram", x, _chosen(min, max), 1))
    index = minimum(floor((x - low) * bins / (high - low)), like(x, bins - 1))
    totals = _tally("histogram", index, (x >= low) & (x <= high), weight, bins)
    if density:
        totals = totals / (sum(totals) * (high - low) / bins)
    return astype(totals, float32 if density or weight is not None else int64)


@method
def histogram_bin_edges(
    input: Tensor, bins: int = 100, min: float = 0.0, max: float = 0.0, name: str | None = None
) -> Tensor:
    """The float32 edges of the bins of `histogram`."""
    name = "histogram_bin_edges"
    low, high = _bounds(name, flattened(detach(ordered(name, input))), _chosen(min, max), 0.5)
    return astype(_edges(low, high, _bin_count(name, bins)), float32)


@method
def histogramdd(
    x: Tensor,
    bins: Any = 10,
    ranges: Sequence[float] | None = None,
    density: bool = False,
    weights: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, list[Tensor]]:
    """The histogram of points whose coordinates are the last axis of `x`, and its edges.

    `bins` is a count, or for each coordinate a count or the edges. `ranges` lists pairs of ends.
    """
    name, x = "histogramdd", detach(ordered("histogramdd", inexact("histogramdd", x)))
    if x.ndim < 2:
        raise ShapeError(f"{name}: expected at least 2 axes, but got shape {list(x._shape)}.")
    count, width = math.prod(x._shape[:-1]), x._shape[-1]
    bins = bins if isinstance(bins, (list, tuple)) else [bins] * width
    if len(bins) != width or (ranges is not None and len(ranges) != 2 * width):
        raise ValueError(f"{name}: each of the {width} coordinates needs its own bins and range.")
    points, all_edges = reshape(x, shape=(count, width)), []
    cell, volume, inside = filled((count,), 0, int64), like(x, 1), constant(True, bool_)
    for axis, edges in enumerate(bins):
        values = narrow(points, 1, axis)
        if not (isinstance(edges, Tensor) and edges.ndim):
            low, high = _bounds(name, values, ranges and ranges[2 * axis : 2 * axis + 2], 0.5)
            edges = _edges(low, high, _bin_count(name, edges))
        edges = astype(edges, x.dtype)
        all_edges.append(edges)
        cell = cell * (len(edges) - 1) + count_before(edges[1:-1], values, inclusive=True)
        inside = inside & (values >= edges[0]) & (values <= edges[-1])
        volume = as_column(volume) * (edges[1:] - edges[:-1])
    totals = _tally(name, cell, inside, weights, math.prod(volume._shape))
    totals = reshape(
        astype(totals / sum(totals) if density else totals, x.dtype), shape=volume._shape
    )
    return totals / volume if density else totals, all_edges


def _covariance(name: str, x: Tensor, rowvar: bool, ddof: int, *given: Tensor | None) -> Tensor:
    require_kind(name, tensor_argument(name, x).dtype, INEXACT)
    if x.ndim not in (1, 2):
        raise ShapeError(f"{name}: expected a vector or a matrix, but got shape {list(x._shape)}.")
    x = widen(x)
    x = atleast_2d(x) if rowvar or x.ndim == 1 or x._shape[0] == 1 else x.mT
    ones = filled(x._shape[1:], 1, x.dtype)
    for each in (each for each in given if each is not None):
        if tensor_argument(name, each)._shape != ones._shape:
            raise ShapeError(f"{name}: got {describe(each._spec)} weights for {len(ones)} samples.")
        ensure_all(each >= 0, f"{name}: the weights must not be negative.")
    frequency, reliability = (ones if each is None else astype(each, x.dtype) for each in given)
    weights = frequency * reliability
    total = sum(weights)
    centred = x - sum(x * weights, 1, keepdim=True) / total
    freedom = clip(real_part(total - ddof * sum(weights * reliability) / total), 0)
    return product(centred * weights, adjoint(centred)) / freedom


@method
def cov(
    x: Tensor,
    rowvar: bool = True,
    ddof: bool = True,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The covariances of the rows of `x`, or of its columns without `rowvar`.

    A lone row is always one variable. `fweights` counts how often each sample occurred, and
    `aweights` says how reliable it is.
    """
    if fweights is not None:
        ensure_all(equal(fweights, fweights.round()), "cov: fweights must be whole numbers.")
    return astype(squeeze(_covariance("cov", x, rowvar, int(ddof), fweights, aweights)), x.dtype)


@method
def corrcoef(x: Tensor, rowvar: bool = True, name: str | None = None) -> Tensor:
    """Pearson's correlations of the rows of `x`, or of its columns without `rowvar`."""
    covariance = _covariance("corrcoef", x, rowvar, 0, None, None)
    spread = sqrt(real_part(diagonal(covariance)))
    result = squeeze(covariance / as_column(spread) / spread)
    if result.dtype._kind == "complex":
        return complex(clip(real(result), -1, 1), clip(imag(result), -1, 1))
    return astype(clip(result, -1, 1), x.dtype)
