"""Rotary position embeddings."""

from __future__ import annotations

import math

from ...._core.dims import surely
from ...._core.dtypes import float64, widened
from ...._core.errors import ShapeError
from ...._core.tensor import Tensor
from ...._ops.joining import stack
from ...._primitives.composite import Formula
from ...._primitives.elementwise import astype
from ...._primitives.indexing import gather
from ...._primitives.movement import iota, narrow, reshape, transpose
from ....nn.functional._common import as_column
from ....nn.functional._operands import floating, in_range, integers

__all__ = ["fused_rotary_position_embedding"]

_turn = Formula("rotary", lambda x, cos, other, sin, *, sign: x * cos + sign * other * sin)


def _pairs(x: Tensor, adjacent: bool) -> tuple[Tensor, Tensor]:
    width, axis = x._shape[-1], x.ndim - 1
    if adjacent:
        return narrow(x, axis, range(0, width, 2)), narrow(x, axis, range(1, width, 2))
    return narrow(x, axis, range(width // 2)), narrow(x, axis, range(width // 2, width))


def _merged(first: Tensor, second: Tensor, adjacent: bool) -> Tensor:
    joined = stack([first, second], -1 if adjacent else -2)
    return reshape(joined, shape=(*first._shape[:-1], 2 * first._shape[-1]))


def _rotated(x: Tensor, sin: Tensor, cos: Tensor, adjacent: bool) -> Tensor:
    (a, b), (sin_a, sin_b), (cos_a, cos_b) = (_pairs(each, adjacent) for each in (x, sin, cos))
    return _merged(_turn(a, cos_a, b, sin_a, sign=-1), _turn(b, cos_b, a, sin_b, sign=1), adjacent)


def fused_rotary_position_embedding(
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    sin: Tensor | None = None,
    cos: Tensor | None = None,
    position_ids: Tensor | None = None,
    use_neox_rotary_style: bool = True,
    time_major: bool = False,
    rotary_emb_base: float = 10000.0,
) -> tuple[Tensor | None, ...]:
    """Rotate pairs of features of `[batch, length, heads, width]` by their position's angles.

    A pair is two neighbours or, without `use_neox_rotary_style`, half the width apart. `sin` and
    `cos` have a row of `width` for each position; by default they follow `rotary_emb_base`.
    """
    name, adjacent = "fused_rotary_position_embedding", bool(use_neox_rotary_style)
    if floating(name, q).ndim != 4 or q._shape[3] % 2:
        raise ShapeError(f"{name}: q needs 4 axes and an even width, but got {list(q._shape)}.")
    if (sin is None) != (cos is None):
        raise ValueError(f"{name}: give both sin and cos, or neither.")
    length, batch = q._shape[:2] if time_major else q._shape[1::-1]
    width = q._shape[3]
    for x in (k, v):
        if x is not None and floating(name, x)._shape[:2] + x._shape[3:] != (*q._shape[:2], width):
            raise ShapeError(
                f"{name}: k and v may differ from q, {list(q._shape)}, only in their heads, but "
                f"got {list(x._shape)}."
            )
    positions = reshape(iota(size=length), shape=(1, length))
    if position_ids is not None:
        positions = integers(name, "position", position_ids)
        if positions._shape not in ((batch, length), (1, length)):
            raise ShapeError(
                f"{name}: position_ids must be [{batch}, {length}], not {[*positions._shape]}."
            )
    positions = as_column(transpose(positions, axes=(1, 0)) if time_major else positions)

    def rows_of(table: Tensor) -> Tensor:
        shape = floating(name, table)._shape
        long_axes = [axis for axis, size in enumerate(shape[:-1]) if surely(size > 1)]
        has_batch = long_axes == [0] and table.ndim == 4 and not time_major
        if shape[-1:] != (width,) or len(long_axes) > 1 or has_batch:
            raise ShapeError(
                f"{name}: sin and cos must be [positions, {width}] or [1, positions, 1, {width}], "
                f"but got {list(shape)}. Choose each sequence's rows with position_ids."
            )
        table = reshape(table, shape=(math.prod(table._shape[:-1]), width))
        return gather(table, in_range(name, "position", positions, table._shape[0]))

    if sin is None or cos is None:
        rates = rotary_emb_base ** (astype(iota(size=width // 2), float64) * (-2 / width))
        angles = as_column(astype(positions, float64)) * _merged(rates, rates, adjacent)
        sin, cos = angles.sin(), angles.cos()
    else:
        sin, cos = rows_of(sin), rows_of(cos)
    sin, cos = astype(sin, widened(q.dtype)), astype(cos, widened(q.dtype))
    return tuple(None if x is None else _rotated(x, sin, cos, adjacent) for x in (q, k, v))
