"""Lowerings of linear algebra."""

from __future__ import annotations

from ..._core.shapes import broadcast_shapes
from ..._core.spans import sliced as part_of
from ..._core.spans import span
from .builder import Builder, Value
from .errors import NoCounterpart
from .movement import sliced
from .primitives import LOWERINGS, expanded, lowers

LOWERINGS.update(
    cholesky=lambda b, x: b.op("cholesky", x, upper=False),
    det=lambda b, x: b.op("det", x),
    eig=lambda b, x: b.op("eig", x),
    eigh=lambda b, x, *, UPLO: b.op("eigh", x, UPLO=UPLO),
    eigvalsh=lambda b, x, *, UPLO: b.op("eigh", x, UPLO=UPLO)[0],
    lu=lambda b, x: b.op("lu", x, pivot=True),
    qr=lambda b, x, *, mode: b.op("qr", x, mode=mode),
    svd=lambda b, x, *, full_matrices: b.op("svd", x, full_matrices=full_matrices),
    svdvals=lambda b, x: b.op("svd", x, full_matrices=False)[1],
    triangular_solve=lambda b, a, y, *, upper, unit: b.op(
        "triangular_solve", a, y, upper=upper, transpose=False, unitriangular=unit
    ),
)


@lowers("solve")
def _solve(b: Builder, a: Value, y: Value, *, caller: str | None) -> Value:
    """With one axis fewer than `a`, the operator might take `y` for a batch of vectors."""
    batch = broadcast_shapes(a.shape[:-2], y.shape[:-2])
    return b.op("solve", *(expanded(b, each, (*batch, *each.shape[-2:])) for each in (a, y)))


@lowers("slogdet")
def _slogdet(b: Builder, x: Value) -> list[Value]:
    both = b.op("slogdet", x)
    sign, size = (sliced(b, both, region=[row]) for row in (0, 1))
    return [sign, b.op("real", size) if x.dtype._kind == "complex" else size]


@lowers("pinv")
def _pinv(b: Builder, x: Value, *, rcond: float, hermitian: bool) -> Value:
    if hermitian or x.dtype._kind == "complex":
        raise NoCounterpart("only the general pseudoinverse of real matrices has a counterpart")
    u, values, vh = b.op("svd", x, full_matrices=False)
    largest = sliced(
        b, values, region=[*map(span, x.shape[:-2]), part_of(values.shape[-1], slice(1))]
    )
    counts = b.op("greater_than", values, b.op("multiply", largest, b.scalar(rcond, x.dtype)))
    inverses = LOWERINGS["where"](b, counts, b.op("reciprocal", values), b.scalar(0, x.dtype))
    scaled = b.op("multiply", vh, b.op("unsqueeze", inverses, b.ints([x.ndim - 1])))
    return b.op("matmul", scaled, u, transpose_x=True, transpose_y=True)
