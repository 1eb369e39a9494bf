"""Repeating a tensor's elements. As in Paddle on a CPU, the results are copies."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from .._core import shapes
from .._core.dims import same_shape, surely
from .._core.errors import ShapeError
from .._core.shapes import Shape, are_sizes, broadcasts_to
from .._core.tensor import Tensor
from .._primitives.movement import broadcast, copy, reshape
from .arguments import aliases, as_ints, method, tensor_argument
from .hints import IntLike, ShapeLike
from .reshaping import spread_ints

__all__ = [
    "broadcast_shape",
    "broadcast_shapes",
    "broadcast_tensors",
    "broadcast_to",
    "expand",
    "expand_as",
    "tile",
]
__uncast__ = __all__


def common_shape(name: str, *given: Shape) -> Shape:
    """The shape that all of `given` broadcast to."""
    try:
        return shapes.broadcast_shapes(*given)
    except ShapeError:
        listed = " and ".join(str(list(shape)) for shape in given)
        raise ShapeError(f"{name}: the shapes {listed} do not broadcast.") from None


def broadcast_shapes(*shapes: Sequence[int]) -> list[int]:
    """The shape that `shapes` broadcast to. A size of -1 is unknown, and yields to a known one."""
    given = [as_ints("broadcast_shapes", shape) for shape in shapes]
    known = common_shape(
        "broadcast_shapes", *(tuple(1 if n == -1 else n for n in s) for s in given)
    )
    columns = list(itertools.zip_longest(*map(reversed, given)))[::-1]
    return [-1 if size == 1 and -1 in column else size for size, column in zip(known, columns)]


def broadcast_shape(x_shape: Sequence[int], y_shape: Sequence[int]) -> list[int]:
    """The shape of an elementwise operation's result."""
    return broadcast_shapes(x_shape, y_shape)


def _expanded(name: str, x: Tensor, wanted: Shape) -> Tensor:
    old = tensor_argument(name, x)._shape
    added = len(wanted) - len(old)
    kept = tuple([size if new == -1 else new for size, new in zip(old, wanted[added:])])
    shape = wanted[:added] + kept
    if added < 0 or not are_sizes(shape) & broadcasts_to(old, shape):
        raise ShapeError(f"{name}: shape {list(old)} does not broadcast to {list(wanted)}.")
    return copy(x if same_shape(shape, old) else broadcast(x, shape=shape))


@method
@aliases(input="x", size="shape")
def expand(x: Tensor, shape: ShapeLike, *more: IntLike, name: str | None = None) -> Tensor:
    """`x` broadcast to `shape`, in which -1 keeps an axis's size."""
    return _expanded("expand", x, spread_ints("expand", shape, more))


@method
@aliases(input="x", size="shape")
def broadcast_to(x: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """`x` broadcast to `shape`, in which -1 keeps an axis's size."""
    return _expanded("broadcast_to", x, as_ints("broadcast_to", shape))


@method
@aliases(other="y")
def expand_as(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    return _expanded("expand_as", x, tensor_argument("expand_as", y)._shape)


def broadcast_tensors(input: Sequence[Tensor], name: str | None = None) -> list[Tensor]:
    """Each tensor, broadcast to the shape that all share."""
    given = [tensor_argument("broadcast_tensors", x)._shape for x in input]
    shape = common_shape("broadcast_tensors", *given)
    return [_expanded("broadcast_tensors", x, shape) for x in input]


def repeated(x: Tensor, outer: Shape, inner: Shape) -> Tensor:
    """`x` with each axis as a whole repeated `outer` times, and each element `inner` times."""
    source: list[int] = []
    target: list[int] = []
    for before, size, after in zip(outer, x._shape, inner):
        for old, new in ((1, before), (size, size), (1, after)):
            if not surely(new == 1):
                source.append(old)
                target.append(new)
    spread = copy(broadcast(reshape(x, shape=tuple(source)), shape=tuple(target)))
    return reshape(spread, shape=tuple([a * b * c for a, b, c in zip(outer, x._shape, inner)]))


@method
@aliases(input="x", dims="repeat_times")
def tile(x: Tensor, repeat_times: ShapeLike, *more: IntLike, name: str | None = None) -> Tensor:
    """`x` repeated as a whole along each axis. The counts line up with the last axes."""
    counts = spread_ints("tile", repeat_times, more)
    if not are_sizes(counts):
        raise ValueError(f"tile: the counts must not be negative, but got {list(counts)}.")
    added = len(counts) - tensor_argument("tile", x).ndim
    if added > 0:
        x = reshape(x, shape=(1,) * added + x._shape)
    return repeated(x, (1,) * -added + counts, (1,) * x.ndim)


@method
def repeat(self: Tensor, repeats: ShapeLike, *more: IntLike) -> Tensor:
    """`tile`, under PyTorch's name."""
    return tile(self, repeats, *more)
