"""Float32 gradients for 16-bit parameters. They are in `.grad`, so there is no `main_grad`."""

from __future__ import annotations

from typing import TypeVar

from ....amp._decorate import widen_gradients
from ....amp.auto_cast import _low_dtype
from ....nn import Layer
from ..._wrapper import Wrapper

Wrapped = TypeVar("Wrapped")


class MixPrecisionLayer(Wrapper):
    """Runs `layers`, whose gradients accumulate in float32 from now on, also outside this."""

    def __init__(self, layers: Layer, dtype: str = "float16") -> None:
        super().__init__(layers)
        _low_dtype("MixPrecisionLayer", dtype)
        widen_gradients(layers.parameters())


def MixPrecisionOptimizer(optimizer: Wrapped) -> Wrapped:
    """`optimizer` itself, since every one takes float32 gradients."""
    return optimizer


def MixPrecisionScaler(scaler: Wrapped) -> Wrapped:
    """`scaler` itself, since every one takes float32 gradients."""
    return scaler
