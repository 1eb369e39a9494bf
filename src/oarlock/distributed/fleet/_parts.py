"""Tensors of which each rank has a part, as Paddle marks them: `is_distributed`, `split_axis`."""

from __future__ import annotations

from typing import NamedTuple

from ..._core.shapes import Shape
from ..._core.tensor import Tensor
from ._topology import model_group


class Part(NamedTuple):
    """The one at `position`, of `total` equal parts along `axis`."""

    axis: int
    position: int
    total: int

    def whole_shape(self, shape: Shape) -> Shape:
        sizes = list(shape)
        sizes[self.axis] *= self.total
        return tuple(sizes)

    def region(self, whole: Shape) -> tuple[slice, ...]:
        region, size = [slice(0, size) for size in whole], whole[self.axis] // self.total
        region[self.axis] = slice(self.position * size, (self.position + 1) * size)
        return tuple(region)


def is_split(x: Tensor) -> bool:
    return bool(getattr(x, "is_distributed", False))


def mark(x: Tensor, part: Part) -> None:
    if part.total > 1:
        vars(x).update(is_distributed=True, split_axis=part.axis, _split=part[1:])


def part_of(x: Tensor) -> Part | None:
    """Which part `x` is, or None if it is whole. One that a program marked is split by fleet."""
    group = model_group()
    position, total = vars(x).get("_split", (group.rank, group.nranks))
    if not is_split(x) or total == 1:
        return None
    if "split_axis" not in vars(x):
        raise ValueError(f"{x.name} has is_distributed=True, so it needs a split_axis too.")
    return Part(vars(x)["split_axis"], position, total)
