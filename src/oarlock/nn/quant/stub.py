"""Marking a place in a model where a tensor is to be quantised."""

from __future__ import annotations

from typing import Any

from ..._core.tensor import Tensor
from .._layer import Layer

__all__ = ["QuanterStub", "Stub"]


class Stub(Layer):
    """Passes its input on, until `quantize` puts `observer` here, or that of the configuration."""

    def __init__(self, observer: Any = None) -> None:
        super().__init__()
        self._observer = observer

    def forward(self, input: Tensor) -> Tensor:
        return input


class QuanterStub(Layer):
    """What a `Stub` becomes."""

    def __init__(self, layer: Stub, q_config: Any) -> None:
        super().__init__()
        factory = layer._observer or q_config.activation
        self._observer = factory and factory._instance(layer)

    def forward(self, input: Tensor) -> Tensor:
        return input if self._observer is None else self._observer(input)
