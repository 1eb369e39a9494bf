"""Where a sparse tensor has values. That depends on data, so it is worked out on the host."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._core.dtypes import DType, int64
from .._core.errors import ShapeError
from .._core.shapes import Shape
from .._core.tensor import Tensor, literal


def index(positions: np.ndarray) -> Tensor:
    """A tensor of positions, which nobody will change."""
    return literal(np.ascontiguousarray(positions))


def flat(indices: Sequence[np.ndarray] | np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """The row-major position of each column of `indices`, which has a row for each size."""
    if math.prod(sizes) >= 2**63:
        raise ShapeError(f"The sparse axes {list(sizes)} have too many positions for int64.")
    keys = indices[0]
    for row, size in zip(indices[1:], sizes[1:]):
        keys = keys * size + row
    return keys


def unflat(keys: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """Undo `flat`."""
    indices = np.empty((len(sizes), len(keys)), np.int64)
    for axis in reversed(range(len(sizes))):
        keys, indices[axis] = np.divmod(keys, max(sizes[axis], 1))
    return indices


@dataclass(frozen=True, eq=False)
class Pattern:
    """Tensors with the same positions share one, and with it all that it has worked out.

    CSR is kept as coordinates too, which are then in the order of their rows.
    """

    indices: np.ndarray  # int64, with a row for each sparse axis and a column for each value.
    sizes: Shape  # Of the sparse axes.
    is_csr: bool = False
    dtype: DType = int64  # In which users see the indices.
    windows: dict[Any, Any] = field(default_factory=dict, init=False)  # Of convolutions.

    def __post_init__(self) -> None:
        if self.is_csr and len(self.sizes) not in (2, 3):
            raise ShapeError(f"A CSR tensor has 2 or 3 axes, but got {list(self.sizes)}.")

    @cached_property
    def keys(self) -> np.ndarray:
        return flat(self.indices, self.sizes)

    @cached_property
    def rows(self) -> np.ndarray:
        """For a stack of matrices, the row of each value, counted through all of them."""
        return flat(self.indices[:-1], self.sizes[:-1])

    @cached_property
    def columns(self) -> np.ndarray:
        """Likewise."""
        *batch, _, last = self.indices
        return flat([*batch, last], (*self.sizes[:-2], self.sizes[-1]))

    @cached_property
    def is_coalesced(self) -> bool:
        """Whether the positions ascend, so that none is there twice."""
        return bool((self.keys[1:] > self.keys[:-1]).all())

    @cached_property
    def coalesced(self) -> tuple[Pattern, np.ndarray]:
        """The distinct positions in ascending order, and the place of each value among them."""
        keys, places = np.unique(self.keys, return_inverse=True)
        return self.at(keys, self.sizes), places

    def at(self, keys: np.ndarray, sizes: Shape) -> Pattern:
        """One of this kind, for row-major positions."""
        return replace(self, indices=unflat(keys, sizes), sizes=sizes)

    def crows(self) -> np.ndarray:
        """Where each row starts and the last one ends. Each matrix counts from 0."""
        counts = np.bincount(self.rows, minlength=math.prod(self.sizes[:-1]))
        ends = counts.reshape(math.prod(self.sizes[:-2]), self.sizes[-2]).cumsum(1)
        return np.pad(ends, ((0, 0), (1, 0))).ravel()

    def coordinates(self) -> list[Tensor]:
        return list(map(index, self.indices))
