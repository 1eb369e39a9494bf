"""`softmax` with PyTorch's arguments, which is what `paddle.softmax` and the method take."""

from __future__ import annotations

from .._core.dtypes import DTypeLike
from .._core.tensor import Tensor
from .._ops.arguments import aliases, method, tensor_argument
from ..nn import functional


@method
@aliases(axis="dim")
def softmax(
    input: Tensor,
    dim: int | None = None,
    dtype: DTypeLike | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`exp(input)` scaled to sum to 1 along `dim`: by default 0 for 0, 1 or 3 axes, and else 1."""
    if dim is None:
        dim = 0 if tensor_argument("softmax", input).ndim in (0, 1, 3) else 1
    return functional.softmax(input, dim, dtype, out=out)
