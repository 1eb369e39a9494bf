"""Powers, exponentials and chains of matrices."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ..._core.dtypes import bool_
from ..._core.errors import ShapeError
from ..._core.shapes import describe, estimated
from ..._core.tensor import Tensor, constant
from ..._primitives.elementwise import exp, where
from ..._primitives.linalg.functions import exponential
from ..._primitives.linalg.notation import (
    as_column,
    as_row,
    identity,
    product,
)
from ..._primitives.linalg.systems import inverted
from ..._primitives.movement import copy, reshape
from ..arguments import as_int, method, named_in_errors, tensor_argument
from ..operands import matrices


@method
def matrix_power(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """Each matrix multiplied by itself `n` times. A negative `n` inverts it first."""
    x, n = matrices("matrix_power", x, square=True), as_int("matrix_power", n)
    if n == 0:
        return where(constant(True, bool_), identity(x), x)  # `x` gets a gradient of zero.
    result = base = inverted(x, "matrix_power") if n < 0 else copy(x)
    for bit in f"{abs(n):b}"[1:]:
        result = product(result, result, base) if bit == "1" else product(result, result)
    return result


def matrix_exp(x: Tensor, name: str | None = None) -> Tensor:
    """The sum of `x ** k / k!` with matrix powers."""
    if not tensor_argument("matrix_exp", x).ndim:
        return exp(x)
    return exponential(matrices("matrix_exp", x, square=True))


@method
@named_in_errors
def multi_dot(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The product of a chain of matrices, in the cheapest order. Its ends may be vectors."""
    chain = [tensor_argument("multi_dot", each) for each in x]
    ranks = [each.ndim for each in chain]
    if len(chain) < 2 or {ranks[0], ranks[-1]} - {1, 2} or set(ranks[1:-1]) - {2}:
        found = describe(*(each._spec for each in chain)) or "none"
        raise ShapeError(f"multi_dot: expected at least two matrices, but got {found}.")
    shape = chain[0]._shape[:-1] + chain[-1]._shape[1:]
    chain[0] = as_row(chain[0]) if ranks[0] == 1 else chain[0]
    chain[-1] = as_column(chain[-1]) if ranks[-1] == 1 else chain[-1]
    widths = [estimated(n) for n in (chain[0]._shape[0], *(each._shape[1] for each in chain))]

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The multiplications that a stretch needs, and where to cut it."""
        ends = widths[start] * widths[stop]
        options = (
            (cheapest(start, cut)[0] + cheapest(cut, stop)[0] + ends * widths[cut], cut)
            for cut in range(start + 1, stop)
        )
        return min(options, default=(0, start))

    def multiplied(start: int, stop: int) -> Tensor:
        cut = cheapest(start, stop)[1]
        if cut == start:
            return chain[start]
        return product(multiplied(start, cut), multiplied(cut, stop))

    return reshape(multiplied(0, len(chain)), shape=shape)
