"""Distributions that are made from others."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from .._core.tensor import Tensor
from .._ops.arguments import as_int, tensor_argument
from .._ops.broadcasting import common_shape
from ._base import Distribution, kl_divergence
from ._continuous import Normal
from ._operands import as_value, expanded, on_support, sum_last
from .transform import ChainTransform, ExpTransform, Transform


def _distribution(name: str, base: Any) -> Distribution:
    if not isinstance(base, Distribution):
        raise TypeError(f"{name}: base must be a Distribution, but got {type(base).__name__}.")
    return base


class Independent(Distribution):
    """`base`, with its last `reinterpreted_batch_rank` batch axes taken as part of each event."""

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        self._base = _distribution("Independent", base)
        self._rank = as_int("Independent", reinterpreted_batch_rank)
        batch = base.batch_shape
        if not 0 < self._rank <= len(batch):
            raise ValueError(
                f"Independent: cannot take {self._rank} axes from the batch shape {list(batch)}."
            )
        super().__init__(batch[: -self._rank], batch[-self._rank :] + base.event_shape)

    @property
    def mean(self) -> Tensor:
        return self._base.mean

    @property
    def variance(self) -> Tensor:
        return self._base.variance

    def sample(self, shape: Sequence[int] = ()) -> Tensor:
        return self._base.sample(shape)

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        return self._base.rsample(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self._base.log_prob(value), self._rank)

    def entropy(self) -> Tensor:
        return sum_last(self._base.entropy(), self._rank)


class TransformedDistribution(Distribution):
    """Draws of `base`, passed through each of `transforms` in turn."""

    def __init__(self, base: Distribution, transforms: Sequence[Transform]) -> None:
        self._base = _distribution("TransformedDistribution", base)
        self._chain = ChainTransform(transforms)
        self._transforms = transforms
        shape, needed = base.batch_shape + base.event_shape, self._chain._domain.event_rank
        if len(shape) < needed:
            raise ValueError(
                f"TransformedDistribution: the transforms need {needed} axes, but the base's draws "
                f"have shape {list(shape)}."
            )
        shape = tuple(self._chain.forward_shape(shape))
        rank = self._chain._codomain.event_rank + max(len(base.event_shape) - needed, 0)
        super().__init__(shape[: len(shape) - rank], shape[len(shape) - rank :])

    def _transformed(self, draw: Callable[[Sequence[int]], Tensor], shape: Sequence[int]) -> Tensor:
        """Where the transforms broadcast the base, each copy of it gets a draw of its own."""
        own = self._base.batch_shape + self._base.event_shape
        whole = self._chain._input_shape(own)
        if whole == own:
            return self._chain.forward(draw(shape))
        size = self._extend_shape(shape)
        front = size[: len(size) - len(self.batch_shape + self.event_shape)]
        own = (1,) * (len(whole) - len(own)) + own
        copies = [total if count == 1 else 1 for total, count in zip(whole, own)]
        drawn = draw([*front, *copies]).reshape([math.prod(front), *copies, *own])
        paired = [axis for i in range(1, len(own) + 1) for axis in (i, i + len(own))]
        return self._chain.forward(drawn.transpose([0, *paired]).reshape(front + whole))

    def sample(self, shape: Sequence[int] = ()) -> Tensor:
        return self._transformed(self._base.sample, shape)

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        return self._transformed(self._base.rsample, shape)

    def log_prob(self, value: Tensor) -> Tensor:
        name, rank, stretches = type(self).__name__, len(self.event_shape), []
        given = tensor_argument(name, value)._shape
        value = expanded(value, common_shape(name, given, self.event_shape))
        for step in reversed(self._chain.transforms):
            step._require_injective()
            value = step.inverse(value)
            rank += step._domain.event_rank - step._codomain.event_rank
            stretch = step.forward_log_det_jacobian(value)
            stretches.append(step._per_event(stretch, value, rank))
        log_prob = sum_last(self._base.log_prob(value), rank - len(self._base.event_shape))
        return log_prob - sum(stretches)


class LogNormal(TransformedDistribution):
    """The exponential of a normal number with mean `loc` and standard deviation `scale`."""

    def __init__(self, loc: Any, scale: Any) -> None:
        normal = Normal(loc, scale)
        self.loc, self.scale = normal.loc, normal.scale
        super().__init__(normal, [ExpTransform()])

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def variance(self) -> Tensor:
        return self.scale.square().expm1() * self.mean.square()

    def log_prob(self, value: Tensor) -> Tensor:
        x = as_value(value, self.loc)
        return on_support(super().log_prob, x, x <= 0)

    probs = Distribution.prob

    def entropy(self) -> Tensor:
        return self._base.entropy() + self.loc

    def _kl(self, other: LogNormal) -> Tensor:
        return kl_divergence(self._base, other._base)
