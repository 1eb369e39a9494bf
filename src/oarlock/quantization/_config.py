"""Which layers to quantise, and with what."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import nn
from ..nn import Layer
from ..nn.quant.qat import QuantedConv2D, QuantedLinear
from ..nn.quant.stub import QuanterStub, Stub
from ._base import QuanterFactory

__all__ = ["DEFAULT_QAT_LAYER_MAPPINGS", "QuantConfig", "SingleLayerConfig"]

DEFAULT_QAT_LAYER_MAPPINGS: dict[type[Layer], type[Layer]] = {
    Stub: QuanterStub,
    nn.Linear: QuantedLinear,
    nn.Conv2D: QuantedConv2D,
}


class SingleLayerConfig(NamedTuple):
    """The factories for a layer's input and weight. With None, that one is left alone."""

    activation: QuanterFactory | None
    weight: QuanterFactory | None

    def __str__(self) -> str:
        return f"activation: {self.activation}\nweight: {self.weight}"


def _checked(activation: Any, weight: Any) -> SingleLayerConfig:
    for factory in (activation, weight):
        if factory is not None and (isinstance(factory, type) or not hasattr(factory, "_instance")):
            raise TypeError(
                f"QuantConfig: expected a factory such as AbsmaxObserver(), but got {factory!r}."
            )
    return SingleLayerConfig(activation, weight)


def _each(items: Any, kind: type) -> Iterator[Any]:
    """The one item or those in a list. With `kind` as `type`, they are classes of layers."""
    for item in items if isinstance(items, (list, tuple)) else [items]:
        if not isinstance(item, kind) or (isinstance(item, type) and not issubclass(item, Layer)):
            wanted = "subclass of Layer" if kind is type else kind.__name__
            raise TypeError(f"QuantConfig: expected a {wanted}, but got {item!r}.")
        yield item


class QuantConfig:
    """A layer follows the entry for its name, or its type, or else the layer that holds it.

    `activation` and `weight` are for the model as a whole.
    """

    def __init__(self, activation: QuanterFactory | None, weight: QuanterFactory | None) -> None:
        is_set = activation is not None or weight is not None
        self.global_config = _checked(activation, weight) if is_set else None
        self.default_qat_layer_mapping = DEFAULT_QAT_LAYER_MAPPINGS
        self.qat_layer_mappings = dict(DEFAULT_QAT_LAYER_MAPPINGS)
        self.customized_leaves: list[type[Layer]] = []
        self._by_name: dict[str, SingleLayerConfig] = {}
        self._by_type: dict[type[Layer], SingleLayerConfig] = {}
        self._details = ""

    def add_layer_config(
        self,
        layer: Layer | list[Layer],
        activation: QuanterFactory | None = None,
        weight: QuanterFactory | None = None,
    ) -> None:
        """For these layers, and their copies."""
        self.add_name_config([each.full_name() for each in _each(layer, Layer)], activation, weight)

    def add_name_config(
        self,
        layer_name: str | list[str],
        activation: QuanterFactory | None = None,
        weight: QuanterFactory | None = None,
    ) -> None:
        """For the layers with this `full_name()`."""
        self._by_name.update(dict.fromkeys(_each(layer_name, str), _checked(activation, weight)))

    def add_type_config(
        self,
        layer_type: type[Layer] | list[type[Layer]],
        activation: QuanterFactory | None = None,
        weight: QuanterFactory | None = None,
    ) -> None:
        """For the layers of exactly this class."""
        self._by_type.update(dict.fromkeys(_each(layer_type, type), _checked(activation, weight)))

    def add_qat_layer_mapping(self, source: type[Layer], target: type[Layer]) -> None:
        """A layer of the class `source` is replaced by `target(layer, its_config)`."""
        source, target = _each([source, target], type)
        self.qat_layer_mappings[source] = target

    def add_customized_leaf(self, layer_type: type[Layer]) -> None:
        """Observe the input of such a layer, and not those of the layers in it."""
        self.customized_leaves += _each(layer_type, type)

    def _config_of(self, layer: Layer, outer: SingleLayerConfig | None) -> SingleLayerConfig | None:
        return self._by_name.get(layer.full_name(), self._by_type.get(type(layer), outer))

    def _described(self, layer: Layer, outer: SingleLayerConfig | None) -> str:
        lines = [
            f"({name}): {self._described(child, config)}, {config}\n"
            for name, child in layer.named_children()
            if (config := self._config_of(child, outer)) is not None
        ]
        inside = "\n" + textwrap.indent("".join(lines), "  ") if lines else ""
        return f"{type(layer).__name__}({inside})"

    def details(self) -> str:
        """Layer by layer, once a model has been quantised."""
        return self._details or str(self)

    def __str__(self) -> str:
        tables = {"Layer type config": self._by_type, "Layer prefix config": self._by_name}
        parts = {"Global config": self.global_config} | {k: v for k, v in tables.items() if v}
        return "".join(f"{title}:\n{part}\n" for title, part in parts.items())
