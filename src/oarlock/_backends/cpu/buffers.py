"""Strided views of the memory that a plan will be given. None can reach outside its allocation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._core.dims import surely
from ..._core.dtypes import BY_NUMPY, DType
from ..._core.shapes import Shape, reach, reshaped_strides


class Allocation(NamedTuple):
    slot: int  # Which of the program's arrays, from 1. With 0, `start` is an absolute address.
    start: int  # In bytes from the array's first element, to element 0 of this allocation.
    low: int  # The elements that may be touched, both ends included.
    high: int
    per_thread: int = 0  # Bytes. If there are any, each thread has a copy, that far apart.


class Buffer(NamedTuple):
    """Offsets and strides count elements. A buffer is never empty."""

    allocation: Allocation
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def view(self, shape: Sequence[int], strides: Sequence[int], shift: int = 0) -> Buffer:
        """Every other view goes through here, and so is checked."""
        shape, strides, offset = tuple(shape), tuple(strides), self.offset + shift
        low, high = reach(shape, strides)
        inside = self.allocation.low <= offset + low and offset + high <= self.allocation.high
        if not inside or any(size < 1 for size in shape):
            raise RuntimeError(f"Oarlock planned a view {shape} of {self} that is out of bounds.")
        return Buffer(self.allocation, self.dtype, shape, strides, offset)

    def like(self, array: np.ndarray, shift: int) -> Buffer:
        """The view that has the dtype and the layout of `array`, `shift` bytes further on."""
        dtype, (slot, start, low, high, _) = BY_NUMPY[array.dtype], self.allocation
        old, new = self.dtype.itemsize, dtype.itemsize
        offset, rest = divmod(self.offset * old + shift, new)
        inside = -((rest - low * old) // new), ((high + 1) * old - rest) // new - 1
        cast = Buffer(Allocation(slot, start + rest, *inside), dtype, (), (), offset)
        return cast.view(array.shape, [stride // new for stride in array.strides])

    def permute(self, *axes: int) -> Buffer:
        return self.view([self.shape[a] for a in axes], [self.strides[a] for a in axes])

    def move(self, source: int, destination: int) -> Buffer:
        axes = list(range(self.rank))
        axes.insert(destination % self.rank, axes.pop(source))
        return self.permute(*axes)

    @property
    def transposed(self) -> Buffer:
        return self.move(-1, -2)

    def narrow(self, axis: int, start: int, count: int, step: int = 1) -> Buffer:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        return self.view(shape, strides, start * self.strides[axis])

    def flip(self, axis: int) -> Buffer:
        return self.narrow(axis, self.shape[axis] - 1, self.shape[axis], -1)

    def item(self, position: int) -> Buffer:
        """The buffer at `position` along the first axis."""
        return self.view(self.shape[1:], self.strides[1:], position * self.strides[0])

    def split(self, axis: int, parts: int) -> Buffer:
        """`axis` as two: the part, then the position within it."""
        axis %= self.rank
        size, stride = self.shape[axis] // parts, self.strides[axis]
        return self.view(
            (*self.shape[:axis], parts, size, *self.shape[axis + 1 :]),
            (*self.strides[:axis], size * stride, stride, *self.strides[axis + 1 :]),
        )

    def reshape(self, *shape: int) -> Buffer | None:
        strides = reshaped_strides(self.shape, self.strides, shape)
        return None if strides is None else self.view(shape, strides)

    def broadcast(self, shape: Shape) -> Buffer:
        axes = zip(self.shape, self.strides, shape[len(shape) - self.rank :])
        own = [0 if surely(n == 1) or (n != goal and n == 1) else step for n, step, goal in axes]
        return self.view(shape, [0] * (len(shape) - self.rank) + own)

    @property
    def unbroadcast(self) -> Buffer:
        """Without repeats: an axis of stride 0 has size 1."""
        return self.view([n if s else 1 for n, s in zip(self.shape, self.strides)], self.strides)

    @property
    def is_dense(self) -> bool:
        """Whether its elements fill a stretch of memory, each with a place of its own."""
        pitch = 1
        for stride, size in sorted(zip(map(abs, self.strides), self.shape)):
            if size > 1 and stride != pitch:
                return False
            pitch *= size
        return True

    @property
    def order(self) -> Shape:
        """The axes from the outermost in memory to the innermost."""
        return tuple(sorted(range(self.rank), key=lambda axis: -self._pitch(axis)))

    def _pitch(self, axis: int) -> float:
        is_moot = surely(self.shape[axis] == 1) or not self.strides[axis]
        return math.inf if is_moot else abs(self.strides[axis])

    def is_run(self, axis: int) -> bool:
        """Whether the elements along `axis` are next to each other."""
        return bool(self.strides[axis] == 1 or self.shape[axis] == 1)


def merged(buffers: Sequence[Buffer], order: Sequence[int], rank: int = 0) -> list[Buffer]:
    """Buffers of one shape, along the axes in `order`, on as few axes as all of them allow.

    Axes of size 1 go, except that some are added in front to make up `rank`.
    """
    sizes: list[int] = []
    strides: list[list[int]] = []
    for axis in order:
        size, steps = buffers[0].shape[axis], [buffer.strides[axis] for buffer in buffers]
        if surely(size == 1):
            continue
        if sizes and strides[-1] == [step * size for step in steps]:
            sizes[-1] *= size
            strides[-1] = steps
        else:
            sizes.append(size)
            strides.append(steps)
    missing = rank - len(sizes)
    return [
        buffer.view([1] * missing + sizes, [0] * missing + [steps[i] for steps in strides])
        for i, buffer in enumerate(buffers)
    ]
