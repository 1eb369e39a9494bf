"""One number from many tensors in one call, as clipping and loss scaling need at every step."""

from __future__ import annotations

import functools

from .._core.dtypes import FLOATING, widened
from .._core.shapes import Spec, common_dtype, require
from .._core.tensor import Tensor
from .composite import Formula, decomposed
from .elementwise import add, binary
from .movement import reshape
from .reduction import reduce_sum

square_term = Formula("square_term", lambda x: x * x)
zero_term = Formula("zero_term", lambda x: x * 0.0)  # NaN unless `x` is finite.


def _infer(*operands: Spec, term: Formula) -> Spec:
    require(operands, "there must be an operand")
    return Spec((), common_dtype(FLOATING, *(Spec((), widened(x.dtype)) for x in operands)))


def _total(*operands: Tensor, term: Formula) -> Tensor:
    sums = (reduce_sum(term(x), axes=tuple(range(x.ndim))) for x in operands)
    return functools.reduce(add, (reshape(each, shape=()) for each in sums))


total = decomposed("total", "*operands -> out", infer=_infer, function=_total)


def total_of(term: Formula, tensors: list[Tensor]) -> Tensor:
    """The sum of `term` over all the elements of `tensors`, in float32 or wider."""
    by_dtype: dict[object, list[Tensor]] = {}
    for x in tensors:
        by_dtype.setdefault(x._data.dtype, []).append(x)
    sums = (total(*alike, term=term) for alike in by_dtype.values())
    return functools.reduce(functools.partial(binary, add), sums)
