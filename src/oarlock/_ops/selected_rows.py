"""Row-sparse gradients, as optimizers and clipping need them."""

from __future__ import annotations

from .._core.dtypes import bool_, int64
from .._core.primitives.elementwise import astype, not_equal
from .._core.primitives.indexing import SelectedRows, gather
from .._core.primitives.movement import concat, filled, narrow, reshape
from .._core.primitives.reduction import argsort, cumsum, nonzero


def merged(grad: SelectedRows) -> SelectedRows:
    """The same gradient with each row once, in ascending order. The table's size costs nothing."""
    count = grad._shape[0]
    if count < 2:
        return grad
    order = argsort(grad._rows, axis=0, descending=False)
    rows = gather(grad._rows, order)
    changes = not_equal(narrow(rows, 0, range(1, count)), narrow(rows, 0, range(count - 1)))
    firsts = concat(filled((1,), True, bool_), changes, axis=0)
    distinct = gather(rows, nonzero(firsts))
    size = distinct._shape[0]
    places = cumsum(astype(firsts, int64), axis=0) - 1
    sums = SelectedRows._of(gather(grad, order), places, size)._dense()
    return SelectedRows._of(sums, reshape(distinct, shape=(size,)), grad._height)
