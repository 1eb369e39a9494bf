"""Putting observers or quanters into a model, and then replacing them by what they have learnt."""

from __future__ import annotations

import abc
import copy
from collections.abc import Callable
from typing import Any

from .._core.tensor import Tensor
from ..nn import Layer, Sequential
from ..nn.quant.format import ConvertibleQuantedLayer, LinearQuanterDequanter
from ._base import BaseQuanter
from ._config import QuantConfig, SingleLayerConfig

__all__ = ["PTQ", "QAT", "ObserveWrapper", "Quantization"]


def replace_children(layer: Layer, replacement: Callable[[Layer], Layer]) -> None:
    """A child that is there under two names stays one layer."""
    made = {id(child): replacement(child) for child in list(layer.children())}
    for name, child in list(layer._sub_layers.items()):
        if child is not None and made[id(child)] is not child:
            layer._sub_layers[name] = made[id(child)]


class ObserveWrapper(Layer):
    """`observed`, with `observer` on its first input or on its output, if that is floating-point.

    It shows the attributes of `observed`, which the layer around it may read.
    """

    def __init__(self, observer: Layer, observed: Layer, observe_input: bool = True) -> None:
        super().__init__()
        self._observer, self._observed, self._observe_input = observer, observed, observe_input

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_observed" not in vars(self):
            raise AttributeError(name)
        return getattr(self._observed, name)

    def _seen(self, x: Any) -> Any:
        return self._observer(x) if isinstance(x, Tensor) and x.dtype._kind == "float" else x

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self._observe_input:
            return self._observed(*map(self._seen, inputs[:1]), *inputs[1:], **kwargs)
        return self._seen(self._observed(*inputs, **kwargs))


def _converted(layer: Layer, remain_weight: bool) -> Layer:
    if isinstance(layer, BaseQuanter):
        return layer if layer.scales() is None else LinearQuanterDequanter.from_quanter(layer)
    if not isinstance(layer, ConvertibleQuantedLayer):
        replace_children(layer, lambda child: _converted(child, remain_weight))
    elif not layer.converted and getattr(layer, "weight_quanter", layer) is not None:
        layer._convert(remain_weight=remain_weight)
    return layer


class Quantization(abc.ABC):
    """`quantize` prepares a model, and `convert` finishes it."""

    def __init__(self, config: QuantConfig) -> None:
        if not isinstance(config, QuantConfig):
            raise TypeError(f"{type(self).__name__}: expected a QuantConfig, but got {config!r}.")
        self._config = copy.deepcopy(config)

    @abc.abstractmethod
    def quantize(self, model: Layer, inplace: bool = False) -> Layer:
        """The model with observers or quanters in it."""

    def convert(self, model: Layer, inplace: bool = False, remain_weight: bool = False) -> Layer:
        """The model with fixed scales, for `jit.save`. A layer that saw no data stays as it is.

        Weights are replaced by their levels, unless `remain_weight`.
        """
        layers = model.sublayers()
        scales = [each.scales() for each in layers if isinstance(each, BaseQuanter)]
        is_blind = bool(scales) and all(each is None for each in scales)
        if is_blind and LinearQuanterDequanter not in map(type, layers):
            raise ValueError("convert: first run the result of quantize on some sample inputs.")
        return _converted(model if inplace else copy.deepcopy(model), remain_weight)

    def _prepared(self, model: Layer) -> Layer:
        config = self._config
        config._details = config._described(model, config.global_config)
        self._prepare_children(model, config.global_config, True)
        return model

    def _prepare_children(
        self, layer: Layer, outer: SingleLayerConfig | None, observes: bool
    ) -> None:
        mappings, leaves = self._config.qat_layer_mappings, self._config.customized_leaves

        def prepared(child: Layer) -> Layer:
            config, kind = self._config._config_of(child, outer), type(child)
            if kind in mappings.values():
                return child
            if config is not None and kind in mappings:
                return mappings[kind](child, config)  # type: ignore[arg-type]
            computes = kind.forward not in (Layer.forward, Sequential.forward)
            is_leaf = kind in leaves or (computes and not child._sub_layers)
            factory = config.activation if config and observes and is_leaf else None
            self._prepare_children(child, config, observes and factory is None)
            return child if factory is None else ObserveWrapper(factory._instance(child), child)

        replace_children(layer, prepared)

    def __repr__(self) -> str:
        return self._config.details()


class PTQ(Quantization):
    """Post-training quantisation: observers watch sample inputs pass a trained model."""

    def quantize(self, model: Layer, inplace: bool = False) -> Layer:
        if model.training:
            raise ValueError("PTQ.quantize: the model is in training mode. Call model.eval().")
        return self._prepared(model if inplace else copy.deepcopy(model).eval())


class QAT(Quantization):
    """Quantisation-aware training: quanters round what passes them while the model learns."""

    def quantize(self, model: Layer, inplace: bool = False) -> Layer:
        if not model.training:
            raise ValueError("QAT.quantize: the model is in evaluation mode. Call model.train().")
        return self._prepared(model if inplace else copy.deepcopy(model))
