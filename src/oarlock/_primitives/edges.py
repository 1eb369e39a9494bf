"""Work along the edges of a graph: `e` leads from `sources[e]` to `targets[e]`.

The two products with a sparse matrix are each other's gradient. No kernel makes a row per edge.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._core.dtypes import ANY, REAL, int32, int64
from .._core.errors import DTypeError
from .._core.primitive import Primitive
from .._core.shapes import Shape, Spec, common_dtype, require
from .._core.tensor import Tensor
from .checks import bounded
from .elementwise import astype, equal, like, where
from .folding import fold
from .indexing import along, check_range, gather, spread
from .movement import broadcast, concat, filled, iota, reshape
from .reduction import reduce_sum


def _edges(sources: Spec, targets: Spec) -> Shape:
    fits = len(sources.shape) == 1 and sources.shape == targets.shape
    require(fits, "the sources and the targets must be vectors of one length")
    if not {sources.dtype, targets.dtype} <= {int32, int64}:
        raise DTypeError("indices must be int32 or int64")
    return sources.shape


def _infer_sum(x: Spec, weights: Spec, sources: Spec, targets: Spec, *, count: int) -> Spec:
    fits = len(x.shape) == 2 and weights.shape == _edges(sources, targets)
    require(fits, "it needs a matrix, and a weight for each edge")
    return Spec((count, x.shape[1]), common_dtype(ANY, x, weights))


def _infer_dots(x: Spec, y: Spec, sources: Spec, targets: Spec) -> Spec:
    require(len(x.shape) == 2 and x.shape[1:] == y.shape[1:], "it needs matrices of one width")
    return Spec(_edges(sources, targets), common_dtype(ANY, x, y))


def _infer_best(x: Spec, sources: Spec, targets: Spec, *, count: int, largest: bool) -> Spec:
    require(len(x.shape) == 2, "it needs a matrix")
    _edges(sources, targets), common_dtype(REAL, x)
    return Spec((count, x.shape[1]), int64)


def _screen(name: str, *pairs: tuple[np.ndarray, int]) -> None:
    for nodes, count in pairs:
        check_range(name, np.asarray(nodes), 0, count, "node")


def _nodes(name: str, nodes: Tensor, count: int) -> Tensor:
    return bounded(nodes, size=count, name=name, what="node")


def _sum(x: Tensor, weights: Tensor, sources: Tensor, targets: Tensor, *, count: int) -> Tensor:
    rows = gather(x, _nodes("edge_sum", sources, x._shape[0]))
    rows = rows * reshape(weights, shape=(*weights._shape, 1))
    return spread(rows, (count, x._shape[1]), _nodes("edge_sum", targets, count))


def _dots(x: Tensor, y: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    first, second = (
        gather(z, _nodes("edge_dots", nodes, z._shape[0]))
        for z, nodes in ((x, sources), (y, targets))
    )
    return reshape(reduce_sum(first * second, axes=(1,)), shape=sources._shape)


def _best(x: Tensor, sources: Tensor, targets: Tensor, *, count: int, largest: bool) -> Tensor:
    (edges,), shape = sources._shape, (count, x._shape[1])
    sources = astype(_nodes("edge_best", sources, x._shape[0]), int64)
    rows, homes = gather(x, sources), _nodes("edge_best", targets, count)
    picks = along(broadcast(reshape(homes, shape=(edges, 1)), shape=rows._shape), 0)
    how = "amax" if largest else "amin"
    best = fold(filled(shape, 0, x.dtype), rows, *picks, how=how, axis=0, include_self=False)
    numbers = reshape(iota(size=edges), shape=(edges, 1))
    loses = like(numbers, edges)
    numbers = where(
        equal(rows, gather(best, homes)), numbers, where(equal(rows, rows), loses, numbers)
    )
    firsts = fold(
        filled(shape, edges, int64), numbers, *picks, how="amin", axis=0, include_self=True
    )
    return gather(concat(sources, filled((1,), -1, int64), axis=0), firsts)


def _sent_back(
    g: Tensor, weights: Tensor, sources: Tensor, targets: Tensor, shapes: Sequence[Shape]
) -> Tensor:
    return edge_sum(g, weights, targets, sources, count=shapes[0][0])


edge_sum: Primitive = Primitive(  # out[targets[e]] += weights[e] * x[sources[e]], in `count` rows.
    "edge_sum",
    "x weights sources targets -> out",
    infer=_infer_sum,
    decomposition=_sum,
    screen=lambda x, weights, sources, targets, count: _screen(
        "edge_sum", (sources, x.shape[0]), (targets, count)
    ),
    vjp=[_sent_back, lambda g, x, sources, targets: edge_dots(x, g, sources, targets), None, None],
    holomorphic=True,
)
edge_dots: Primitive = Primitive(  # out[e] = x[sources[e]] @ y[targets[e]]
    "edge_dots",
    "x y sources targets -> out",
    infer=_infer_dots,
    decomposition=_dots,
    screen=lambda x, y, sources, targets: _screen(
        "edge_dots", (sources, x.shape[0]), (targets, y.shape[0])
    ),
    vjp=[
        lambda g, y, sources, targets, shapes: _sent_back(y, g, sources, targets, shapes),
        lambda g, x, sources, targets, shapes: edge_sum(x, g, sources, targets, count=shapes[1][0]),
        None,
        None,
    ],
    holomorphic=True,
)
# For each target and column, the source of the first edge that brings the extreme, or -1. NaN wins.
edge_best = Primitive(
    "edge_best",
    "x sources targets -> out",
    infer=_infer_best,
    decomposition=_best,
    screen=lambda x, sources, targets, count, largest: _screen(
        "edge_best", (sources, x.shape[0]), (targets, count)
    ),
)
