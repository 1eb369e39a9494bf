"""Weight decay. An optimizer adds the penalty's slope to the gradient, inside its own update."""

from __future__ import annotations

import numbers
from typing import Any

from ._core.tensor import Tensor
from ._primitives.elementwise import sign

__all__ = ["L1Decay", "L2Decay"]


class WeightDecayRegularizer:
    """A penalty on a parameter, scaled by `coeff`. A subclass defines `__call__`."""

    _coeff = 0.0

    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = coeff

    def __call__(self, param: Tensor, grad: Tensor, block: Any) -> Tensor:
        """What is added to the gradient."""
        return self._coeff * self._slope(param)

    @staticmethod
    def _slope(parameter: Tensor) -> Tensor:
        raise NotImplementedError("Weight decay must be L1Decay or L2Decay, or define __call__.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}, coeff={self._coeff:f}"


class L1Decay(WeightDecayRegularizer):
    """The penalty `coeff * sum(abs(parameter))`."""

    @staticmethod
    def _slope(parameter: Tensor) -> Tensor:
        return sign(parameter)


class L2Decay(WeightDecayRegularizer):
    """The penalty `coeff * sum(parameter ** 2) / 2`."""

    @staticmethod
    def _slope(parameter: Tensor) -> Tensor:
        return parameter


def as_regularizer(what: str, decay: Any) -> WeightDecayRegularizer | None:
    """`decay`, where a number stands for an `L2Decay`."""
    if decay is None or isinstance(decay, WeightDecayRegularizer):
        return decay
    if isinstance(decay, numbers.Real):
        return L2Decay(float(decay))
    raise TypeError(
        f"{what} must be a number, an L1Decay or an L2Decay, but it is a {type(decay).__name__}."
    )
