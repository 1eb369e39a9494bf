"""Functions of random variables, with their inverses and the determinants of their Jacobians."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .._core.errors import ShapeError
from .._core.shapes import Shape
from .._core.tensor import Tensor
from .._ops.arguments import tensor_argument
from .._ops.broadcasting import common_shape
from .._ops.creation import arange, zeros
from .._ops.joining import concat, stack
from .._ops.results import LOOSE
from ..nn.functional import log_sigmoid, softmax
from . import constraint, variable
from ._base import Distribution
from ._operands import expanded, sum_last, times_log
from .variable import Variable

__all__ = [
    "AbsTransform", "AffineTransform", "ChainTransform", "ExpTransform", "IndependentTransform",
    "PowerTransform", "ReshapeTransform", "SigmoidTransform", "SoftmaxTransform", "StackTransform",
    "StickBreakingTransform", "TanhTransform", "Transform",
]  # fmt: skip

_VECTORS = variable.Independent(variable.real, 1)
_SIMPLEX = Variable(False, 1, constraint.simplex)


class Type(enum.Enum):
    BIJECTION = "bijection"
    INJECTION = "injection"
    SURJECTION = "surjection"
    OTHER = "other"

    @classmethod
    def is_injective(cls, _type: Type) -> bool:
        return _type in (cls.BIJECTION, cls.INJECTION)


class Transform:
    """A subclass defines `_forward`, `_inverse`, and either direction's `_..._log_det_jacobian`."""

    _type = Type.INJECTION
    _domain: Variable = variable.real
    _codomain: Variable = variable.real

    def __call__(self, input: Any) -> Any:
        """Apply this to a tensor or a distribution. Another transform is chained *after* it."""
        if isinstance(input, Distribution):
            from ._derived import TransformedDistribution  # Which is made of transforms.

            return TransformedDistribution(input, [self])
        return (
            ChainTransform([self, input]) if isinstance(input, Transform) else self.forward(input)
        )

    def _is_injective(self) -> bool:
        return Type.is_injective(self._type)

    def _require_injective(self) -> None:
        if not self._is_injective():
            raise NotImplementedError(
                f"{type(self).__name__} is not one-to-one, so it has no Jacobian."
            )

    def _checked(self, x: Tensor, kind: Variable) -> Tensor:
        if tensor_argument(type(self).__name__, x).ndim < kind.event_rank:
            raise ShapeError(
                f"{type(self).__name__}: expected at least {kind.event_rank} axes, but got shape "
                f"{list(x._shape)}."
            )
        return x

    def forward(self, x: Tensor) -> Tensor:
        return self._forward(self._checked(x, self._domain))

    def inverse(self, y: Tensor) -> Any:
        return self._inverse(self._checked(y, self._codomain))

    def forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        """The logarithm of the factor by which `forward` stretches volume at `x`."""
        self._require_injective()
        self._checked(x, self._domain)
        if hasattr(self, "_forward_log_det_jacobian"):
            return self._forward_log_det_jacobian(x)
        if hasattr(self, "_inverse_log_det_jacobian"):
            return -self._inverse_log_det_jacobian(self.forward(x))
        raise NotImplementedError(f"{type(self).__name__} defines no log_det_jacobian.")

    def inverse_log_det_jacobian(self, y: Tensor) -> Any:
        if hasattr(self, "_inverse_log_det_jacobian"):
            return self._inverse_log_det_jacobian(self._checked(y, self._codomain))
        return -self.forward_log_det_jacobian(self.inverse(y))

    def _input_shape(self, shape: Sequence[int]) -> Shape:
        """`shape`, as the transform's parameters broadcast an input that has it."""
        return tuple(shape)

    def _broadcast(self, x: Tensor) -> Tensor:
        return expanded(x, self._input_shape(x._shape))

    def _summed_rank(self) -> int:
        """How many axes `forward_log_det_jacobian` sums over."""
        return self._domain.event_rank

    def _per_event(self, stretch: Tensor, x: Tensor, rank: int) -> Tensor:
        """`forward_log_det_jacobian(x)`, summed for events of `rank` axes.

        One that is the same everywhere may have fewer axes, and must count once for each element.
        """
        own = self._summed_rank()
        shape = common_shape(type(self).__name__, stretch._shape, x._shape[: x.ndim - own])
        return sum_last(expanded(stretch, shape), rank - own)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._forward_shape(_sequence("forward_shape", shape))

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._inverse_shape(_sequence("inverse_shape", shape))

    def _forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _forward.")

    def _inverse(self, y: Tensor) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define _inverse.")

    def _forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return shape

    def _inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return shape


def _sequence(name: str, shape: Any) -> Any:
    if not isinstance(shape, Sequence):
        raise TypeError(f"{name}: expected a list or a tuple, but got {type(shape).__name__}.")
    return shape


def _transforms(name: str, transforms: Any) -> Sequence[Transform]:
    if not all(isinstance(each, Transform) for each in _sequence(name, transforms)):
        raise TypeError(f"{name}: expected transforms, but got {transforms!r}.")
    return transforms


class AbsTransform(Transform):
    """`abs(x)`. The inverse is the pair of both answers."""

    _type, _codomain = Type.SURJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return -y, y

    def _inverse_log_det_jacobian(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return zeros([], y.dtype, device=LOOSE), zeros([], y.dtype, device=LOOSE)


class AffineTransform(Transform):
    """`loc + scale * x`."""

    _type = Type.BIJECTION

    def __init__(self, loc: Tensor, scale: Tensor) -> None:
        self.loc, self.scale = (tensor_argument("AffineTransform", x) for x in (loc, scale))

    def _forward(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self.scale.abs().log()

    def _forward_shape(self, shape: Sequence[int]) -> Shape:
        return common_shape("AffineTransform", tuple(shape), self.loc._shape, self.scale._shape)

    _inverse_shape = _input_shape = _forward_shape


class ExpTransform(Transform):
    """`exp(x)`."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class PowerTransform(Transform):
    """`x ** power`."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def __init__(self, power: Tensor) -> None:
        self.power = tensor_argument("PowerTransform", power)

    def _forward(self, x: Tensor) -> Tensor:
        return x**self.power

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.power)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self.power.abs().log() + times_log(self.power - 1, x.abs())

    def _forward_shape(self, shape: Sequence[int]) -> Shape:
        return common_shape("PowerTransform", tuple(shape), self.power._shape)

    _inverse_shape = _input_shape = _forward_shape


class SigmoidTransform(Transform):
    """`1 / (1 + exp(-x))`."""

    _codomain = Variable(False, 0, constraint.Range(0.0, 1.0))

    def _forward(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log() - (-y).log1p()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return log_sigmoid(x) + log_sigmoid(-x)


class TanhTransform(Transform):
    """`tanh(x)`."""

    _type, _codomain = Type.BIJECTION, Variable(False, 0, constraint.Range(-1.0, 1.0))

    def _forward(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return math.log(4) + log_sigmoid(2 * x) + log_sigmoid(-2 * x)


class SoftmaxTransform(Transform):
    """The softmax along the last axis. The inverse gives one of its many answers."""

    _type, _domain, _codomain = Type.OTHER, _VECTORS, _SIMPLEX

    def _forward(self, x: Tensor) -> Tensor:
        return softmax(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def _forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return _resized("SoftmaxTransform", shape, 0)

    _inverse_shape = _forward_shape


def _resized(name: str, shape: Sequence[int], change: int) -> Shape:
    if not shape:
        raise ShapeError(f"{name}: the shape must have at least one axis.")
    return (*shape[:-1], shape[-1] + change)


class StickBreakingTransform(Transform):
    """From `n` numbers to `n + 1` probabilities: each number takes a share of what is left."""

    _type, _domain, _codomain = Type.BIJECTION, _VECTORS, _SIMPLEX

    @staticmethod
    def _bias(x: Tensor) -> Tensor:
        """What makes zeros give equal probabilities."""
        return arange(x._shape[-1], 0, -1, x.dtype, device=LOOSE).log()

    def _log_forward(self, x: Tensor) -> Tensor:
        logits, edge = x - self._bias(x), zeros([*x._shape[:-1], 1], x.dtype, device=LOOSE)
        left = concat([edge, log_sigmoid(-logits).cumsum(-1)], -1)
        return left + concat([log_sigmoid(logits), edge], -1)

    def _forward(self, x: Tensor) -> Tensor:
        return self._log_forward(x).exp()

    def _inverse(self, y: Tensor) -> Tensor:
        # What is left is summed from the end, since 1 less what was taken loses small shares.
        taken, left = y[..., :-1], y[..., 1:].flip(-1).cumsum(-1).flip(-1)
        return taken.log() - left.log() + self._bias(taken)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self._log_forward(x).sum(-1)

    def _forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return _resized("StickBreakingTransform", shape, 1)

    def _inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return _resized("StickBreakingTransform", shape, -1)


class ReshapeTransform(Transform):
    """Gives the last axes another shape."""

    _type = Type.BIJECTION

    def __init__(self, in_event_shape: Sequence[int], out_event_shape: Sequence[int]) -> None:
        shapes = [
            tuple(_sequence("ReshapeTransform", x)) for x in (in_event_shape, out_event_shape)
        ]
        if math.prod(shapes[0]) != math.prod(shapes[1]):
            raise ShapeError(f"ReshapeTransform: {shapes[0]} and {shapes[1]} differ in size.")
        self.in_event_shape, self.out_event_shape = shapes
        self._domain, self._codomain = (variable.Independent(variable.real, len(x)) for x in shapes)

    @staticmethod
    def _exchanged(shape: Sequence[int], old: Shape, new: Shape) -> Shape:
        batch = tuple(shape[: max(len(shape) - len(old), 0)])
        if batch + old != tuple(shape):
            raise ShapeError(f"ReshapeTransform: {list(shape)} does not end in {list(old)}.")
        return batch + new

    def _forward_shape(self, shape: Sequence[int]) -> Shape:
        return self._exchanged(shape, self.in_event_shape, self.out_event_shape)

    def _inverse_shape(self, shape: Sequence[int]) -> Shape:
        return self._exchanged(shape, self.out_event_shape, self.in_event_shape)

    @staticmethod
    def _batch(x: Tensor, event: Shape) -> Shape:
        """As in Paddle, the last axes of a tensor need only as many elements as the event."""
        batch = x._shape[: max(x.ndim - len(event), 0)]
        if math.prod(x._shape[len(batch) :]) != math.prod(event):
            raise ShapeError(f"ReshapeTransform: {list(x._shape)} does not end in {list(event)}.")
        return batch

    def _forward(self, x: Tensor) -> Tensor:
        return x.reshape(self._batch(x, self.in_event_shape) + self.out_event_shape)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self._batch(y, self.out_event_shape) + self.in_event_shape)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return zeros(self._batch(x, self.in_event_shape), x.dtype, device=LOOSE)


class ChainTransform(Transform):
    """Each of `transforms` in turn."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        self.transforms = _transforms(type(self).__name__, transforms)
        rank = growth = 0  # The axes that an event must start with, and how many it has gained.
        for step in transforms:
            rank = max(rank, step._domain.event_rank - growth)
            growth += step._codomain.event_rank - step._domain.event_rank
        if transforms:
            self._set_ranks(rank, rank + growth)

    def _set_ranks(self, before: int, after: int) -> None:
        first, last = self.transforms[0]._domain, self.transforms[-1]._codomain
        self._domain = variable.Independent(first, before - first.event_rank)
        self._codomain = variable.Independent(last, after - last.event_rank)

    def _is_injective(self) -> bool:
        return all(step._is_injective() for step in self.transforms)

    def _forward(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda x, step: step.forward(x), self.transforms, x)

    def _inverse(self, y: Tensor) -> Any:
        return functools.reduce(lambda y, step: step.inverse(y), reversed(self.transforms), y)

    def _forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return functools.reduce(lambda s, step: step.forward_shape(s), self.transforms, shape)

    def _inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return functools.reduce(lambda s, step: step.inverse_shape(s), self.transforms[::-1], shape)

    def _input_shape(self, shape: Sequence[int]) -> Shape:
        current = shape
        for step in self.transforms:
            if step._input_shape(current) != tuple(current):
                return tuple(self.inverse_shape(self.forward_shape(shape)))
            current = step.forward_shape(current)
        return tuple(shape)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        total, rank = zeros([], x.dtype, device=LOOSE), self._domain.event_rank
        x = self._broadcast(x)  # An element that a later step repeats counts each time in all.
        for step in self.transforms:
            total = total + step._per_event(step.forward_log_det_jacobian(x), x, rank)
            rank += step._codomain.event_rank - step._domain.event_rank
            x = step.forward(x)
        return total


class IndependentTransform(ChainTransform):
    """`base`, with `reinterpreted_batch_rank` more axes taken as part of each event."""

    def __init__(self, base: Transform, reinterpreted_batch_rank: int) -> None:
        super().__init__([base])
        if (extra := reinterpreted_batch_rank) <= 0:
            raise ValueError(f"IndependentTransform: the rank must be positive, but it is {extra}.")
        self._set_ranks(base._domain.event_rank + extra, base._codomain.event_rank + extra)


class StackTransform(Transform):
    """One of `transforms` for each position along `axis`."""

    def __init__(self, transforms: Sequence[Transform], axis: int = 0) -> None:
        self.transforms, self.axis = _transforms("StackTransform", transforms), axis
        if not transforms or not isinstance(axis, int):
            raise TypeError("StackTransform: expected at least one transform, and an int for axis.")
        self._domain = variable.Stack([each._domain for each in transforms], axis)
        self._codomain = variable.Stack([each._codomain for each in transforms], axis)

    def _is_injective(self) -> bool:
        return all(each._is_injective() for each in self.transforms)

    def _summed_rank(self) -> int:
        return max(each._summed_rank() for each in self.transforms)

    def _parts(self, x: Tensor) -> list[tuple[Transform, Tensor]]:
        parts = x.unbind(self.axis)
        if len(parts) != len(self.transforms):
            raise ShapeError(
                f"StackTransform: expected size {len(self.transforms)} along axis {self.axis}, but "
                f"got shape {list(x._shape)}."
            )
        return list(zip(self.transforms, parts))

    def _forward(self, x: Tensor) -> Tensor:
        return stack([each.forward(part) for each, part in self._parts(x)], self.axis)

    def _inverse(self, y: Tensor) -> Tensor:
        return stack([each.inverse(part) for each, part in self._parts(y)], self.axis)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        rank = self._summed_rank()
        stretches = [
            each._per_event(each.forward_log_det_jacobian(part), each._broadcast(part), rank)
            for each, part in self._parts(x)
        ]
        return stack(stretches, self.axis if self.axis >= 0 else min(self.axis + rank, -1))

    def _stacked_shape(self, shape: Sequence[int], of_part: Callable[..., Sequence[int]]) -> Shape:
        if not -len(shape) <= self.axis < len(shape):
            return tuple(shape)  # As in Paddle, only a tensor must have the axis.
        sizes = list(shape)
        count = sizes.pop(self.axis)
        sizes = list(of_part(sizes))
        sizes.insert(self.axis % (len(sizes) + 1), count)
        return tuple(sizes)

    def _forward_shape(self, shape: Sequence[int]) -> Shape:
        return self._stacked_shape(shape, self.transforms[0].forward_shape)

    def _inverse_shape(self, shape: Sequence[int]) -> Shape:
        return self._stacked_shape(shape, self.transforms[0].inverse_shape)
