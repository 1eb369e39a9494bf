"""Tensors built to a pattern: diagonal blocks, tuples of elements, powers and window functions."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from typing_extensions import Unpack

from .._core.dtypes import DTypeLike
from .._core.errors import ShapeError
from .._core.spans import span
from .._core.tensor import Tensor, literal
from .._primitives.elementwise import astype
from .._primitives.indexing import gather
from .._primitives.linalg.notation import as_column, on_diagonal
from .._primitives.movement import broadcast, concat, copy, embed, filled, narrow
from .._primitives.reduction import cumprod, flip
from .arguments import aliases, as_int, method, named_in_errors, tensor_argument
from .creation import meshgrid
from .joining import stack
from .operands import as_shape, dtype_or, flattened
from .permuting import moveaxis
from .reshaping import atleast_2d
from .results import Options, created

__all__ = [
    "bartlett_window", "blackman_window", "block_diag", "cartesian_prod", "combinations",
    "diag_embed", "hamming_window", "hann_window", "kaiser_window", "vander",
]  # fmt: skip


def _vector(name: str, x: Tensor) -> Tensor:
    if tensor_argument(name, x).ndim != 1:
        raise ShapeError(f"{name}: expected a vector, but got shape {list(x._shape)}.")
    return x


@method
@named_in_errors
def block_diag(inputs: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The matrix with `inputs` corner to corner along its diagonal. A vector is a row."""
    blocks = [atleast_2d(tensor_argument("block_diag", each)) for each in inputs]
    if not blocks or any(block.ndim > 2 for block in blocks):
        raise ShapeError(f"block_diag: expected matrices, but got {[[*b._shape] for b in blocks]}.")
    regions, top, left = [], 0, 0
    for height, width in (block._shape for block in blocks):
        regions.append((span(top, top + height), span(left, left + width)))
        top, left = top + height, left + width
    return embed(*blocks, shape=(top, left), regions=tuple(regions))


@method
@named_in_errors
def diag_embed(input: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Zeros, with the last axis of `input` on the diagonal `offset` of `dim1` and `dim2`."""
    input = input if isinstance(input, Tensor) else literal(np.array(input))
    if not input.ndim:
        raise ShapeError("diag_embed: a 0-d tensor has no axis to put on a diagonal.")
    offset, (*batch, count) = as_int("diag_embed", offset), input._shape
    top, left, size = max(-offset, 0), max(offset, 0), count + abs(offset)
    region = (*map(span, batch), span(top, top + count), span(left, left + count))
    result = embed(on_diagonal(input), shape=(*batch, size, size), regions=(region,))
    return copy(moveaxis(result, (-2, -1), (dim1, dim2)))


@named_in_errors
def cartesian_prod(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """One row for each way to take an element from every vector. One vector gives itself."""
    grids = [flattened(grid) for grid in meshgrid(list(x))]
    return grids[0] if len(grids) == 1 else stack(grids, 1)


@method
def combinations(
    x: Tensor, r: int = 2, with_replacement: bool = False, name: str | None = None
) -> Tensor:
    """One row for each way to choose `r` of the elements of a vector."""
    size, (r,) = len(_vector("combinations", x)), as_shape("combinations", r)
    if not r:
        return filled((0,), 0, x.dtype)
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    picks = np.fromiter(itertools.chain.from_iterable(choose(range(size), r)), np.int64)
    return gather(x, literal(picks.reshape(-1, r)))


@method
@aliases(N="n")
def vander(
    x: Tensor, n: int | None = None, increasing: bool = False, name: str | None = None
) -> Tensor:
    """The first `n` powers of a vector as columns, from the highest down unless `increasing`."""
    (size,) = _vector("vander", x)._shape
    (n,) = as_shape("vander", size if n is None else n)
    factors = concat(
        filled((size, 1), 1, x.dtype), broadcast(as_column(x), shape=(size, n)), axis=1
    )
    powers = cumprod(narrow(factors, 1, span(n)), axis=1)
    return powers if increasing else copy(flip(powers, 1))


def _window(
    name: str,
    symmetric: Callable[[int], np.ndarray],
    length: int,
    periodic: bool,
    dtype: DTypeLike | None = "float32",
    layout: str | None = None,
    **options: Unpack[Options],
) -> Tensor:
    if layout not in (None, "strided"):
        raise NotImplementedError(f"{name}: only dense tensors are supported, not {layout!r}.")
    (length,) = as_shape(name, length)
    values = symmetric(length + bool(periodic))[:length] if length > 1 else np.ones(length)
    return created(name, copy(astype(literal(values), dtype_or(dtype))), options)


def bartlett_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A triangle. A `periodic` window is a symmetric one that lacks its last point."""
    return _window("bartlett_window", np.bartlett, window_length, periodic, **options)


def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """Blackman's sum of three cosines."""
    return _window("blackman_window", np.blackman, window_length, periodic, **options)


def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """One period of a squared sine."""
    return _window("hann_window", np.hanning, window_length, periodic, **options)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Any,
) -> Tensor:
    """`alpha - beta * cos(t)` over one period."""

    def symmetric(size: int) -> np.ndarray:
        return alpha - beta * np.cos(np.linspace(0, 2 * np.pi, size))

    return _window("hamming_window", symmetric, window_length, periodic, **options)


def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any
) -> Tensor:
    """Kaiser's window, which narrows as `beta` grows."""
    return _window(
        "kaiser_window", lambda n: np.kaiser(n, beta), window_length, periodic, **options
    )
