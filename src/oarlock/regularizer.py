"""Weight decay. An optimizer adds the penalty's slope to the gradient, inside its own update."""

from __future__ import annotations

from ._core.primitives.elementwise import sign
from ._core.tensor import Tensor

__all__ = ["L1Decay", "L2Decay"]


class WeightDecayRegularizer:
    """A penalty on a parameter, scaled by `coeff`."""

    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = coeff

    @staticmethod
    def _slope(parameter: Tensor) -> Tensor:
        raise NotImplementedError("Weight decay must be L1Decay or L2Decay.")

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
