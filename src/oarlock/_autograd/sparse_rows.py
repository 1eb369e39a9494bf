"""Summing the repeated rows of a row-sparse gradient. The table's size costs nothing."""

from __future__ import annotations

from .._core.dtypes import widened
from .._core.state import state
from .._core.tensor import Tensor
from .._primitives.elementwise import astype, equal
from .._primitives.indexing import SelectedRows, first_equal, gather
from .._primitives.movement import iota, reshape
from .._primitives.reduction import argsort, nonzero


def _sums_at(values: Tensor, firsts: Tensor) -> Tensor:
    return SelectedRows._of(values, firsts, values._shape[0])._dense()


def summed(grad: SelectedRows) -> SelectedRows:
    """The same gradient, with each row's sum where it first occurs and zeros where it repeats.

    No shape depends on the data, so this compiles.
    """
    return SelectedRows._of(_sums_at(grad, first_equal(grad._rows)), grad._rows, grad._height)


def row_totals(grad: SelectedRows) -> Tensor:
    """`dense[grad._rows]`, in at least float32, without making the dense gradient."""
    firsts = first_equal(grad._rows)
    return gather(_sums_at(astype(grad, widened(grad.dtype)), firsts), firsts)


def merged(grad: SelectedRows) -> SelectedRows:
    """The same gradient with each row once, in ascending order."""
    firsts = first_equal(grad._rows)
    kept = nonzero(equal(firsts, iota(size=grad._shape[0])))
    kept = reshape(kept, shape=kept._shape[:1])
    kept = gather(kept, argsort(gather(grad._rows, kept), axis=0, descending=False))
    sums = gather(_sums_at(grad, firsts), kept)
    return SelectedRows._of(sums, gather(grad._rows, kept), grad._height)


def tidied(grad: Tensor) -> Tensor:
    """`grad`, `merged` if it is sparse and the code runs eagerly: compiled shapes are fixed."""
    return merged(grad) if isinstance(grad, SelectedRows) and not state.backend.defers else grad
