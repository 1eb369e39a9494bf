"""Singular values and eigenvalues, with their vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._core.primitive import Primitive
from ..._core.tensor import Tensor
from ..._primitives.linalg import spectral
from ..arguments import aliases, method
from ..operands import matrices
from ..results import deliver


@aliases(input="x", A="x")
def svd(
    x: Tensor,
    full_matrices: bool = False,
    name: str | None = None,
    *,
    out: Sequence[Tensor] | None = None,
) -> tuple[Tensor, ...]:
    """`u`, descending `s` and `vh`, with `x = u @ diag(s) @ vh`."""
    results = spectral.svd(matrices("svd", x), full_matrices=bool(full_matrices))
    if out is not None and len(out) != 3:
        raise ValueError(f"svd: out must hold 3 tensors, but holds {len(out)}.")
    return tuple(results if out is None else map(deliver, results, out))


def svdvals(x: Tensor, name: str | None = None) -> Tensor:
    """The singular values, in descending order."""
    return spectral.svdvals(matrices("svdvals", x))


def _hermitian(primitive: Primitive, x: Tensor, triangle: str) -> Any:
    if triangle not in ("L", "U"):
        raise ValueError(f"{primitive.name}: UPLO must be 'L' or 'U', but got {triangle!r}.")
    return primitive(matrices(primitive.name, x, square=True), UPLO=triangle)


def eigh(x: Tensor, UPLO: str = "L", name: str | None = None) -> tuple[Tensor, ...]:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns."""
    return tuple(_hermitian(spectral.eigh, x, UPLO))


@method
def eigvalsh(x: Tensor, UPLO: str = "L", name: str | None = None) -> Tensor:
    """The ascending eigenvalues of a Hermitian matrix, from its lower or upper triangle."""
    return _hermitian(spectral.eigvalsh, x, UPLO)


@method
def eig(x: Tensor, name: str | None = None) -> tuple[Tensor, ...]:
    """The complex eigenvalues, and the eigenvectors as columns of length 1."""
    return tuple(spectral.eig(matrices("eig", x, square=True)))


@method
def eigvals(x: Tensor, name: str | None = None) -> Tensor:
    """The complex eigenvalues."""
    turned = matrices("eigvals", x, square=True).mT  # The transpose gives Paddle's order.
    return spectral.eig(turned)[0]
