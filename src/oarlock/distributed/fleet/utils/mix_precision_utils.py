"""Float32 gradients for 16-bit parameters. They are in `.grad`, so there is no `main_grad`."""

from __future__ import annotations

from typing import Any, TypeVar

from ....amp._decorate import widen_gradients
from ....amp.auto_cast import _low_dtype
from ....nn import Layer

Wrapped = TypeVar("Wrapped")


class MixPrecisionLayer(Layer):
    """Runs `layers`, whose gradients accumulate in float32 from now on, also outside this."""

    def __init__(self, layers: Layer, dtype: str = "float16") -> None:
        super().__init__()
        _low_dtype("MixPrecisionLayer", dtype)
        self._layers = layers
        widen_gradients(layers.parameters())

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._layers(*inputs, **kwargs)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._layers.state_dict(*args, **kwargs)

    def set_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._layers.set_state_dict(*args, **kwargs)


def MixPrecisionOptimizer(optimizer: Wrapped) -> Wrapped:
    """`optimizer` itself, since every one takes float32 gradients."""
    return optimizer


def MixPrecisionScaler(scaler: Wrapped) -> Wrapped:
    """`scaler` itself, since every one takes float32 gradients."""
    return scaler
