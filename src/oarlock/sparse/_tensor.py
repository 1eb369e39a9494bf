"""The sparse tensor, and the methods of Tensor that concern it."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from .._core.dtypes import DTypeLike
from .._core.errors import ShapeError
from .._core.tensor import Size, Tensor
from .._ops import public as ops
from .._ops.arguments import as_int, method, tensor_argument
from .._primitives.indexing import gather, spread
from ._pattern import Pattern, index


def _of_values(name: str) -> Any:
    """A member that is that of the values."""
    return property(
        lambda self: getattr(self._values, name),
        lambda self, value: setattr(self._values, name, value),
    )


def _on_values(name: str) -> Any:
    """A method that is applied to the values."""
    return lambda self, *args, **kwargs: self._with(getattr(self._values, name)(*args, **kwargs))


class SparseTensor(Tensor):
    """A pattern and a dense tensor of values, through which gradients flow.

    It has no memory of its own, so every function for dense tensors ends in `__getattr__`.
    """

    def __init__(self, pattern: Pattern, values: Tensor) -> None:
        if pattern.is_csr and values.ndim != 1:
            raise ShapeError(f"A CSR tensor has a vector of values, but got {[*values.shape]}.")
        self._pattern, self._values = pattern, values

    def __getattr__(self, name: str) -> NoReturn:
        if hasattr(Tensor, name):
            raise TypeError(
                "This operation takes no sparse tensor. Use a function of paddle.sparse, or the "
                "tensor's values() or to_dense()."
            )
        raise AttributeError(f"'Tensor' object has no attribute {name!r}")

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return SparseTensor, (self._pattern, self._values)

    def __deepcopy__(self, memo: dict[int, Any]) -> SparseTensor:
        return self._with(self._values.__deepcopy__(memo))

    def __repr__(self) -> str:
        names = ("crows", "cols") if self._pattern.is_csr else ("indices",)
        parts = [
            f"shape={[*self.shape]}, dtype={self.dtype}, place={self.place}, "
            f"stop_gradient={self.stop_gradient}"
        ]
        for name in (*names, "values"):
            numbers = textwrap.dedent(repr(getattr(self, name)()).partition("\n")[2][:-1])
            parts.append(f"{name}={numbers}".replace("\n", "\n" + " " * (len(name) + 8)))
        return "Tensor(" + ", \n       ".join(parts) + ")"

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def _stored(self) -> Tensor:
        return self._values

    @property
    def shape(self) -> Size:
        return Size([*self._pattern.sizes, *self._values.shape[1:]])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    size = property(lambda self: math.prod(self.shape))
    dtype, place, device, is_leaf = map(_of_values, ["dtype", "place", "device", "is_leaf"])
    stop_gradient, requires_grad = map(_of_values, ["stop_gradient", "requires_grad"])
    retain_grads, clear_grad = map(_of_values, ["retain_grads", "clear_grad"])
    clear_gradient = clear_grad
    detach, clone, cpu, cuda, to = map(_on_values, ["detach", "clone", "cpu", "cuda", "to"])

    @property
    def grad(self) -> Tensor | None:  # type: ignore[override]
        """It is sparse, with this tensor's positions."""
        grad = self._values.grad
        return None if grad is None else self._with(grad)

    def backward(
        self, grad_tensor: Tensor | None = None, retain_graph: bool = False, **options: Any
    ) -> None:
        if grad_tensor is not None:
            grad_tensor = sampled("backward", grad_tensor, self)
        self._values.backward(grad_tensor, retain_graph, **options)

    def astype(self, dtype: DTypeLike) -> SparseTensor:
        return self._map(lambda values: values.astype(dtype))

    cast = astype

    def numel(self) -> Tensor:  # type: ignore[override]
        return ops.to_tensor(self.size, place=self.place)

    def is_sparse(self) -> bool:
        return True

    def is_dense(self) -> bool:
        return False

    def is_sparse_coo(self) -> bool:
        return not self._pattern.is_csr

    def is_sparse_csr(self) -> bool:
        return self._pattern.is_csr

    def sparse_dim(self) -> int:
        return 2 if self._pattern.is_csr else len(self._pattern.sizes)

    def dense_dim(self) -> int:
        return self._values.ndim - 1

    def _with(self, values: Tensor) -> SparseTensor:
        return SparseTensor(self._pattern, values)

    def _map(self, function: Callable[[Tensor], Tensor]) -> SparseTensor:
        """`function` of each element, which is the sum of the values at its position."""
        x = distinct(self)
        result = function(x._values)
        return x._with(result.clone() if result is x._values else result)

    def _shown(self, indices: np.ndarray) -> Tensor:
        return ops.to_tensor(indices, self._pattern.dtype, self.place)


def sparse_argument(name: str, x: Any, kind: str = "sparse") -> SparseTensor:
    """`x`, which must be of this `kind`: "COO", "CSR" or either."""
    found = "dense"
    if isinstance(tensor_argument(name, x), SparseTensor):
        found = "CSR" if x.is_sparse_csr() else "COO"
    if found == "dense" or kind not in ("sparse", found):
        raise TypeError(f"{name}: expected a {kind} tensor, but got a {found} one.")
    return x


def coalesced(x: SparseTensor) -> SparseTensor:
    """`x` with ascending positions, each with the sum of its values."""
    if x._pattern.is_coalesced:
        return x
    pattern, places = x._pattern.coalesced
    shape = (pattern.indices.shape[1], *x._values.shape[1:])
    return SparseTensor(pattern, spread(x._values, shape, index(places)))


def distinct(x: SparseTensor) -> SparseTensor:
    """`x` with no position twice. If that holds already, its values keep their order."""
    pattern = x._pattern
    is_distinct = pattern.is_coalesced or len(pattern.coalesced[0].keys) == len(pattern.keys)
    return x if is_distinct else coalesced(x)


def arranged(pattern: Pattern, values: Tensor) -> SparseTensor:
    """A tensor of values that are in any order, which CSR does not allow."""
    result = SparseTensor(pattern, values)
    return coalesced(result) if pattern.is_csr else result


def require_alike(name: str, x: SparseTensor, y: Tensor) -> None:
    """The shapes must be equal, and if `y` is sparse, so must the numbers of dense axes."""
    if x.shape != y.shape or (y.is_sparse() and x.dense_dim() != y.dense_dim()):
        raise ShapeError(
            f"{name}: the tensors must have one shape and the same sparse axes, but got "
            f"{[*x.shape]} and {[*y.shape]}."
        )


def sampled(name: str, x: Tensor, mask: SparseTensor) -> Tensor:
    """The elements of `x`, which is dense or sparse, at the positions of `mask`."""
    require_alike(name, mask, tensor_argument(name, x))
    if not isinstance(x, SparseTensor):
        return gather(x, *mask._pattern.coordinates())
    x, wanted = coalesced(x), mask._pattern.keys
    keys = x._pattern.keys
    places = np.searchsorted(keys, wanted)
    places[np.append(keys, -1)[places] != wanted] = len(keys)
    zero = ops.zeros([1, *x._values.shape[1:]], x.dtype, device=x.place)
    return gather(ops.concat([x._values, zero]), index(places))


@method
def values(self: Tensor) -> Tensor:
    """The values that a sparse tensor stores."""
    return sparse_argument("values", self)._values


@method
def nnz(self: Tensor) -> int:
    """How many values a sparse tensor stores."""
    return sparse_argument("nnz", self)._values.shape[0]


@method
def indices(self: Tensor) -> Tensor:
    """For a COO tensor, a row for each sparse axis with a column for each value."""
    x = sparse_argument("indices", self, "COO")
    return x._shown(x._pattern.indices)


@method
def crows(self: Tensor) -> Tensor:
    """For a CSR tensor, where each row's values start, and where the last row's end."""
    x = sparse_argument("crows", self, "CSR")
    return x._shown(x._pattern.crows())


@method
def cols(self: Tensor) -> Tensor:
    """For a CSR tensor, the column of each value."""
    x = sparse_argument("cols", self, "CSR")
    return x._shown(x._pattern.indices[-1])


@method
def is_coalesced(self: Tensor) -> bool:
    """Whether the positions of a COO tensor ascend, so that none is there twice."""
    return sparse_argument("is_coalesced", self, "COO")._pattern.is_coalesced


@method
def coalesce(x: Tensor, name: str | None = None) -> Tensor:
    """A COO tensor with its positions in ascending order, each with the sum of its values."""
    return coalesced(sparse_argument("coalesce", x, "COO"))


@method
def to_dense(self: Tensor) -> Tensor:
    """A sparse tensor with its zeros. Values at one position are added."""
    x = sparse_argument("to_dense", self)
    return spread(x._values, tuple(x.shape), *x._pattern.coordinates())


@method
def to_sparse_coo(self: Tensor, sparse_dim: int) -> Tensor:
    """With `sparse_dim` leading axes sparse. A sparse tensor keeps the sparse axes that it has."""
    if isinstance(self, SparseTensor):
        pattern = replace(self._pattern, is_csr=False)
        return SparseTensor(pattern, self._values.clone()) if self.is_sparse_csr() else self
    rank = as_int("to_sparse_coo", sparse_dim)
    if not 1 <= rank <= self.ndim:
        raise ShapeError(f"to_sparse_coo: sparse_dim must be from 1 to {self.ndim}, not {rank}.")
    is_used = (self != 0).numpy().any(tuple(range(rank, self.ndim)))
    pattern = Pattern(np.array(np.nonzero(is_used), np.int64), tuple(self.shape[:rank]))
    return SparseTensor(pattern, gather(self, *pattern.coordinates()))


@method
def to_sparse_csr(self: Tensor) -> Tensor:
    """A matrix or a stack of them, with compressed rows."""
    if self.is_sparse_csr():
        return self
    x = coalesced(sparse_argument("to_sparse_csr", self.to_sparse_coo(self.ndim)))
    return SparseTensor(replace(x._pattern, is_csr=True), x._values.clone())
