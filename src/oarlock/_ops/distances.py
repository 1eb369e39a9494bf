"""Distances between rows, and limits on their norms."""

from __future__ import annotations

from .._core.devices import beside
from .._core.dtypes import FLOATING
from .._core.errors import ShapeError
from .._core.shapes import describe
from .._core.tensor import Tensor
from .._primitives.elementwise import astype, like, maximum, where
from .._primitives.indexing import gather
from .._primitives.linalg.notation import as_row, product
from .arguments import aliases, as_axis, in_place, method, named_in_errors, tensor_argument
from .creation import triu_indices
from .norms import root, vector_norm
from .operands import matrices, require_kind, widen
from .reductions import sum
from .reshaping import unsqueeze

__all__ = ["cdist", "pdist", "renorm", "renorm_"]

_FEW_ROWS = 25  # Up to here Paddle's default takes exact differences, not a matrix product.
_MODES = (
    "use_mm_for_euclid_dist_if_necessary",
    "use_mm_for_euclid_dist",
    "donot_use_mm_for_euclid_dist",
)


@method
@named_in_errors
@aliases(x1="x", x2="y")
def cdist(
    x: Tensor, y: Tensor, p: float = 2.0, compute_mode: str = _MODES[0], name: str | None = None
) -> Tensor:
    """The `p`-norm distance from each row of `x` to each row of `y`.

    For p = 2, `compute_mode` may choose a matrix product: faster, and less exact for close rows.
    """
    if compute_mode not in _MODES or p < 0:
        raise ValueError(f"cdist: expected p >= 0 and one of {_MODES}, not {p}, {compute_mode!r}.")
    if matrices("cdist", x)._shape[-1] != matrices("cdist", y)._shape[-1]:
        raise ShapeError(f"cdist: expected rows of one size, but got {describe(x._spec, y._spec)}.")
    dtype, x, y = require_kind("cdist", x.dtype, FLOATING), widen(x), widen(y)
    few = max(x._shape[-2], y._shape[-2]) <= _FEW_ROWS
    if p != 2 or compute_mode == _MODES[2] or (compute_mode == _MODES[0] and few):
        return astype(vector_norm(unsqueeze(x, -2) - unsqueeze(y, -3), p, -1), dtype)
    squares = sum(x * x, -1, keepdim=True) + as_row(sum(y * y, -1)) + product(-2 * x, y.mT)
    return astype(root(maximum(squares, like(squares, 0))), dtype)


@named_in_errors
def pdist(x: Tensor, p: float = 2.0, name: str | None = None) -> Tensor:
    """The `p`-norm distance from each row of a matrix to each later row."""
    if tensor_argument("pdist", x).ndim != 2:
        raise ShapeError(f"pdist: expected a matrix, but got shape {list(x._shape)}.")
    pairs = beside(triu_indices(x._shape[0], offset=1), x)
    first, second = (gather(x, rows) for rows in pairs)
    return vector_norm(first - second, p, 1)


@method
@named_in_errors
@aliases(input="x", dim="axis", maxnorm="max_norm")
def renorm(x: Tensor, p: float, axis: int, max_norm: float) -> Tensor:
    """`x` with each slice along `axis` scaled down, where needed, to a `p`-norm of `max_norm`."""
    axis = as_axis("renorm", axis, tensor_argument("renorm", x).ndim)
    others = [other for other in range(x.ndim) if other != axis]
    norms = vector_norm(widen(x), p, others, True) if others else abs(widen(x))
    excessive = norms > max_norm
    scale = where(excessive, max_norm / where(excessive, norms, like(norms, 1)), like(norms, 1))
    return astype(widen(x) * scale, x.dtype)


renorm_ = method(in_place(renorm))
