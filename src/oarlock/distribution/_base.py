"""The base classes, and the table of divergences between pairs of classes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._core.errors import ShapeError
from .._core.shapes import Shape
from .._core.tensor import Tensor
from .._ops.arguments import Function
from .._ops.broadcasting import common_shape
from .._ops.operands import as_shape
from ..autograd import enable_grad, grad, is_grad_enabled, no_grad
from ._operands import expanded, sum_last

_DIVERGENCES: dict[tuple[type, type], Callable[..., Tensor]] = {}


class Distribution:
    """A batch of independent distributions over tensors of shape `event_shape`.

    A subclass that defines `_kl(other)` has that divergence from others of its class.
    """

    _family: type | None = None
    _kl: Callable[..., Tensor]

    def __init__(self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = ()) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "_kl" in vars(cls):
            cls._family = cls
            _DIVERGENCES[cls, cls] = lambda p, q: p.kl_divergence(q)

    @property
    def batch_shape(self) -> Shape:
        return self._batch_shape

    @property
    def event_shape(self) -> Shape:
        return self._event_shape

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {what}.")

    @property
    def mean(self) -> Tensor:
        raise self._lacks("mean")

    @property
    def variance(self) -> Tensor:
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def sample(self, shape: Sequence[int] = ()) -> Tensor:
        """Draws of shape `shape + batch_shape + event_shape`."""
        with no_grad():
            return self.rsample(shape)

    def rsample(self, shape: Sequence[int] = ()) -> Tensor:
        """Draws that have gradients with respect to the parameters."""
        raise self._lacks("rsample")

    def entropy(self) -> Tensor:
        raise self._lacks("entropy")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at `value`."""
        raise self._lacks("log_prob")

    def prob(self, value: Tensor) -> Tensor:
        return self.log_prob(value).exp()

    def kl_divergence(self, other: Distribution) -> Tensor:
        """The Kullback-Leibler divergence of this distribution from `other`."""
        if self._family is not None and isinstance(other, self._family):
            self._check_same_outcomes(other)
            return self._kl(other)
        return kl_divergence(self, other)

    def _outcome_shape(self) -> Shape:
        """The sizes that another distribution must share to be over the same outcomes."""
        return self._event_shape

    def _check_same_outcomes(self, other: Distribution) -> None:
        ours, theirs = self._outcome_shape(), other._outcome_shape()
        if ours != theirs:
            raise ShapeError(
                f"kl_divergence: the distributions must be over the same outcomes, but theirs have "
                f"sizes {list(ours)} and {list(theirs)}."
            )

    def _as_events(self, value: Tensor) -> Tensor:
        """`value` with whole events, so that a sum over one counts each of its elements."""
        name, event = type(self).__name__, self._event_shape
        shape = common_shape(name, value._shape, event)
        if shape[len(shape) - len(event) :] != event:
            raise ShapeError(
                f"{name}: a value of shape {list(value._shape)} does not broadcast to events of "
                f"shape {list(event)}."
            )
        return expanded(value, shape)

    def _extend_shape(self, sample_shape: Sequence[int]) -> Shape:
        if not isinstance(sample_shape, (Sequence, Tensor)):
            raise TypeError(f"sample: shape must be a list or a tuple, but got {sample_shape!r}.")
        return as_shape("sample", sample_shape) + self._batch_shape + self._event_shape

    def _whole(self, x: Tensor) -> Tensor:
        """A statistic that depends on only some of the parameters, for the whole batch."""
        return expanded(x, self._batch_shape)


class ExponentialFamily(Distribution):
    """A density `exp(<t(x), theta> - F(theta) + k(x))`.

    Entropy and divergence follow from `_natural_parameters` (theta), `_log_normalizer` (F) and
    `_mean_carrier_measure` (the mean of k).
    """

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        raise self._lacks("_natural_parameters")

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        raise self._lacks("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> Any:
        raise self._lacks("_mean_carrier_measure")

    def _tangent(self, point: Sequence[Any]) -> Tensor:
        """The value at `point` of the plane that touches F at theta."""
        natural, differentiable = self._natural_parameters, is_grad_enabled()
        with enable_grad():
            # A tensor for each batch member, so that no slope is a sum over several.
            theta = [
                x * 1 if x.ndim > len(self._batch_shape) else self._whole(x) * 1 for x in natural
            ]
            for x in theta:
                x.stop_gradient = False
            height = self._log_normalizer(*theta)
            slopes = grad(height.sum(), theta, create_graph=differentiable)
        rises = (slope * (end - x) for slope, end, x in zip(slopes, point, theta))
        ranks = (slope.ndim - height.ndim for slope in slopes)
        return sum(map(sum_last, rises, ranks), height)

    def entropy(self) -> Tensor:
        return self._tangent([0] * len(self._natural_parameters)) - self._mean_carrier_measure


def register_kl(cls_p: type, cls_q: type) -> Callable[[Function], Function]:
    """A decorator for the function that gives the divergence of a `cls_p` from a `cls_q`."""
    if not all(isinstance(cls, type) and issubclass(cls, Distribution) for cls in (cls_p, cls_q)):
        raise TypeError(f"register_kl: expected kinds of Distribution, not {cls_p} and {cls_q}.")

    def register(function: Function) -> Function:
        _DIVERGENCES[cls_p, cls_q] = function
        return function

    return register


def _undefined(p: Any, q: Any) -> NotImplementedError:
    return NotImplementedError(
        f"kl_divergence: none is defined between {type(p).__name__} and {type(q).__name__}. "
        "Add one with register_kl."
    )


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The Kullback-Leibler divergence of `p` from `q`, by the rule for their nearest classes."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if (first, second) in _DIVERGENCES:
                return _DIVERGENCES[first, second](p, q)
    raise _undefined(p, q)


@register_kl(ExponentialFamily, ExponentialFamily)
def _bregman(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise _undefined(p, q)
    return q._log_normalizer(*q._natural_parameters) - p._tangent(q._natural_parameters)
