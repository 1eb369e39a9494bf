"""How an array of open sizes lies in memory. For known sizes, NumPy's own views say that."""

from __future__ import annotations

import contextlib
import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .dims import same_shape, surely
from .dtypes import BY_NUMPY
from .shapes import Shape, Spec, dense_strides, reshaped_strides
from .state import state


class Layout(NamedTuple):
    """As in NumPy, `strides` count bytes. So does `offset`, from the start of the whole."""

    shape: Shape
    strides: Shape
    dtype: np.dtype
    offset: int = 0

    @classmethod
    def of(cls, shape: Shape, dtype: np.dtype, strides: Shape | None = None) -> Layout:
        """With `strides` in elements, or row-major ones."""
        with state.sizes.of_layouts():
            steps = strides or dense_strides(shape)
        return cls(shape, tuple(step * dtype.itemsize for step in steps), dtype)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def flags(self) -> Any:
        axes = zip(self.shape, self.strides, Layout.of(self.shape, self.dtype).strides)
        with state.sizes.of_layouts():
            is_dense = all(a == b or size == 1 for size, a, b in axes)
        return SimpleNamespace(c_contiguous=is_dense, writeable=True)

    def reshaped(self, shape: Shape) -> Shape | None:
        """The strides that show the same elements as `shape`, if any do."""
        if self.flags.c_contiguous:
            return Layout.of(shape, self.dtype).strides
        # IndexError says that the sizes are equal only by what is assumed of them.
        with contextlib.suppress(IndexError), state.sizes.of_layouts():
            if (found := reshaped_strides(self.shape, self.strides, shape)) is not None:
                return found
        # The same axes, which may be written differently, always show the same memory.
        old = [axis for axis, size in enumerate(self.shape) if not surely(size == 1)]
        new = [axis for axis, size in enumerate(shape) if not surely(size == 1)]
        if not same_shape([self.shape[axis] for axis in old], [shape[axis] for axis in new]):
            return None
        steps = {axis: self.strides[source] for axis, source in zip(new, old)}
        return tuple(steps.get(axis, self.itemsize) for axis in range(len(shape)))

    def looked(self, primitive: Any, settings: Any) -> Layout:
        params = dict(settings)
        shape, dtype = primitive.infer(Spec(self.shape, BY_NUMPY[self.dtype]), **params)
        with state.sizes.of_layouts():
            strides, shift = primitive.restride(self, **params)
        return Layout(shape, tuple(strides), dtype._numpy, self.offset + shift)
