"""Binary search in sorted rows."""

from __future__ import annotations

from .._core.dtypes import int64
from .._core.tensor import Tensor
from .._primitives.elementwise import like, minimum, not_equal, where
from .._primitives.indexing import gather, take_along
from .._primitives.movement import filled


def count_before(rows: Tensor, values: Tensor, *, inclusive: bool) -> Tensor:
    """For each value, how many elements of its row are smaller, or with `inclusive` not larger.

    `rows` is one vector for all the values, or has their shape on every axis but the last. As in
    sorting, a NaN in a row is larger than any number. A NaN value goes after its whole row.
    """
    size = rows._shape[-1]
    count = filled(values._shape, 0, int64)
    for bit in reversed(range(int(size).bit_length())):
        trial = minimum(count + (1 << bit), like(count, size))
        last = trial - 1
        found = gather(rows, last) if rows.ndim == 1 else take_along(rows, last, rows.ndim - 1)
        count = where(found <= values if inclusive else found < values, trial, count)
    if values.dtype._kind != "float":
        return count
    return where(not_equal(values, values), like(count, size), count)
