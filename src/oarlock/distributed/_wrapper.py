"""The base of the layers that stand in for a model."""

from __future__ import annotations

from typing import Any

from ..nn import Layer


class Wrapper(Layer):
    """Runs `layers`, and has their state under their own keys."""

    _role = "wrapper"  # It ends the layer's name.

    def __init__(self, layers: Layer) -> None:
        kind = type(self).__name__
        if not isinstance(layers, Layer):
            raise TypeError(f"{kind}: expected a Layer, but got {type(layers).__name__}.")
        super().__init__(f"{layers.full_name()}_{self._role}")
        self._layers = layers

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._layers(*inputs, **kwargs)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._layers.state_dict(*args, **kwargs)

    def set_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._layers.set_state_dict(*args, **kwargs)

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._layers.load_state_dict(*args, **kwargs)

    set_dict = load_dict = set_state_dict


class Divided(Wrapper):
    """Stands in for a model that is sharded or split, and so exchanges its own gradients."""
