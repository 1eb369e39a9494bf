from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from typing_extensions import Self

from .._core.dtypes import DTypeLike, as_dtype
from .._core.tensor import Tensor
from .._ops.arguments import as_int, as_ints, tensor_argument


class InputSpec:
    """The shape and dtype of an argument. A size of None, which reads back as -1, may vary."""

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: DTypeLike | None = "float32",
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        if not isinstance(shape, (list, tuple)):
            raise TypeError(f"InputSpec: shape must be a list or a tuple, but got {shape!r}.")
        sizes = (-1 if size is None else as_int("InputSpec", size) for size in shape)
        self.shape = tuple(max(size, -1) for size in sizes)
        self.dtype = None if dtype is None else as_dtype(dtype)
        self.name, self.stop_gradient = name, stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> Self:
        return cls(tensor_argument("from_tensor", tensor)._shape, tensor.dtype, name or tensor.name)

    @classmethod
    def from_numpy(cls, ndarray: np.ndarray, name: str | None = None) -> Self:
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int]) -> Self:
        """Put `batch_size` in front of the shape."""
        sizes = as_ints("batch", batch_size)
        if len(sizes) != 1:
            raise ValueError(f"batch: expected one size, but got {list(sizes)}.")
        self.shape = (*sizes, *self.shape)
        return self

    def unbatch(self) -> Self:
        """Take the first size off the shape."""
        if not self.shape:
            raise ValueError("unbatch: the shape has no size to take off.")
        self.shape = self.shape[1:]
        return self

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype, self.stop_gradient))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"
