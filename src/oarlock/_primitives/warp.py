"""Reading images or volumes at points that lie between their elements."""

from __future__ import annotations

import functools
import itertools
import math
import operator

from .._core.dtypes import FLOATING, int64, widened
from .._core.shapes import Spec, common_dtype, require
from .._core.tensor import Tensor
from .._core.views import detach
from .composite import fused
from .elementwise import astype, floor, keep, like, rint
from .indexing import gather
from .movement import iota, reshape


def _infer(x: Spec, *coordinates: Spec, linear: bool) -> Spec:
    fits = len(x.shape) - 2 == len(coordinates) > 0 and all(x.shape[1:-1])
    require(fits, "the input must be [batch, *positions, channels], with a coordinate per axis")
    points = coordinates[0].shape
    fits = points[:1] == x.shape[:1] and all(each.shape == points for each in coordinates)
    require(fits, "the coordinates must have one shape, which starts with the batch")
    common_dtype(FLOATING, *(Spec((), widened(each.dtype)) for each in (x, *coordinates)))
    return Spec((*points, x.shape[-1]), x.dtype)


def neighbours(position: Tensor, size: int, linear: bool) -> list[tuple[Tensor, Tensor, Tensor]]:
    """For each element that a position draws on: whether it exists, its index, and its weight."""
    below = floor(detach(position))
    fraction = position - below
    nearest = [(rint(detach(position)), like(below, 1))]
    pairs = [(below, 1 - fraction), (below + 1, fraction)] if linear else nearest
    result = []
    for index, weight in pairs:
        inside = (index >= 0) & (index < size)
        result.append((inside, astype(keep(inside, index), int64), keep(inside, weight)))
    return result


def _warp(x: Tensor, *coordinates: Tensor, linear: bool) -> Tensor:
    points = coordinates[0]._shape
    batch = reshape(iota(size=points[0]), shape=(points[0], *[1] * (len(points) - 1)))
    choices = [neighbours(each, size, linear) for each, size in zip(coordinates, x._shape[1:])]
    terms = []
    for corner in itertools.product(*choices):
        inside, indices, (first, *others) = zip(*corner)
        exists = reshape(functools.reduce(operator.and_, inside), shape=(*points, 1))
        weight = reshape(math.prod(others, start=first), shape=(*points, 1))
        terms.append(keep(exists, gather(x, batch, *indices)) * weight)
    return sum(terms[1:], terms[0])


# Coordinates count elements, and beyond the input lie zeros. With `linear`, a point mixes the
# elements around it; without, it takes the nearest, and a tie goes to the even index.
warp, warp_grad = fused(
    "warp", infer=_infer, function=_warp, differentiable=1, keeps="none", trainable=range
)
