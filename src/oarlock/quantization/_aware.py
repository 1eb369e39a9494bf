"""Paddle's older interface to quantisation-aware training."""

from __future__ import annotations

import copy
import os
from collections.abc import Sequence
from typing import Any

from .. import jit, nn
from ..nn import Layer, quant
from ..nn.functional._operands import check_choice, refuse
from ..nn.quant import quant_layers as layers
from ..nn.quant._levels import AWAY_FROM_ZERO, abs_max, highest_level, quantized
from ..nn.quant.format import LinearDequanter
from ._workflow import replace_children

__all__ = ["ImperativeQuantAware"]

_REPLACEMENTS: dict[type[Layer], type[layers._Quantized]] = {
    nn.Conv2D: layers.QuantizedConv2D,
    nn.Linear: layers.QuantizedLinear,
    nn.Conv2DTranspose: layers.QuantizedConv2DTranspose,
}
_SPLIT = ("ColumnParallelLinear", "RowParallelLinear")
_KINDS = (*(kind.__name__ for kind in _REPLACEMENTS), *_SPLIT)
_ARITHMETIC = (quant.add, quant.subtract, quant.multiply, quant.divide, quant.matmul)
_PREPARED = (layers._Wrapper, layers.FakeQuantAbsMax, layers.FakeQuantMovingAverageAbsMax)


def _freeze(layer: layers._Quantized) -> None:
    """Store the weight as its levels, which is what engines look for."""
    quanter, weight = layer._fake_quant_weight, layer.weight
    if isinstance(quanter, layers.FakeQuantAbsMax):
        if layer._weight_preprocess is not None:
            weight, layer._weight_preprocess = layer._weight_preprocess(weight), None
        axis = quanter._quant_axis
        scale = abs_max(weight, axis)
        layer.weight = copy.deepcopy(layer.weight)  # Another layer may share it.
        layer.weight.set_value(quantized(weight, scale, axis, quanter._qmax, AWAY_FROM_ZERO))
        layer._fake_quant_weight = LinearDequanter(scale, None, axis, quanter._quant_bits)


class ImperativeQuantAware:
    """Call `quantize` on a model, train it, and give it to `save_quantized_model`.

    With `onnx_format`, only the results of the quantised layers are observed, and none is rounded.
    """

    def __init__(
        self,
        quantizable_layer_type: Sequence[str | type[Layer]] = _KINDS,
        weight_quantize_type: str = "abs_max",
        activation_quantize_type: str = "moving_average_abs_max",
        weight_bits: int = 8,
        activation_bits: int = 8,
        moving_rate: float = 0.9,
        fuse_conv_bn: bool = False,
        weight_preprocess_layer: layers.Maker = None,
        act_preprocess_layer: layers.Maker = None,
        weight_quantize_layer: layers.Maker = None,
        act_quantize_layer: layers.Maker = None,
        onnx_format: bool = False,
    ) -> None:
        name = type(self).__name__
        refuse(name, fuse_conv_bn=fuse_conv_bn)
        self._kinds = [getattr(kind, "__name__", kind) for kind in quantizable_layer_type]
        for kind in self._kinds:
            check_choice(name, "each quantizable_layer_type", kind, *_KINDS)
        kinds = weight_quantize_type, activation_quantize_type
        check_choice(name, "weight_quantize_type", kinds[0], *layers.WEIGHT_TYPES)
        check_choice(name, "activation_quantize_type", kinds[1], *layers.ACTIVATION_TYPES)
        highest_level(weight_bits), highest_level(activation_bits)
        before = weight_preprocess_layer, act_preprocess_layer
        instead = weight_quantize_layer, act_quantize_layer
        self._numbers = weight_bits, activation_bits, moving_rate
        self._settings = (*self._numbers, *kinds, *before, *instead)
        self._moving_rate, self._onnx_format = moving_rate, onnx_format

    def _prepared(self, layer: Layer) -> Layer:
        if isinstance(layer, (*_PREPARED, layers.MovingAverageAbsMaxScale)):
            return layer
        for kind in type(layer).__mro__ if getattr(layer, "skip_quant", None) is not True else ():
            if kind.__name__ in self._kinds and kind.__name__ in _SPLIT:
                raise NotImplementedError(f"ImperativeQuantAware cannot quantise {kind.__name__}.")
            if kind.__name__ in self._kinds and kind in _REPLACEMENTS:
                if type(layer).forward is kind.forward:
                    layer = _REPLACEMENTS[kind](layer, *self._settings)
                break
        if isinstance(layer, _ARITHMETIC) and not self._onnx_format:
            return layers.FakeQuantMAOutputScaleLayer(layer, *self._numbers)
        computes = type(layer).forward not in (Layer.forward, nn.Sequential.forward)
        is_leaf = computes and not layer._sub_layers
        if isinstance(layer, layers._Quantized) or (is_leaf and not self._onnx_format):
            return layers.MAOutputScaleLayer(layer, self._moving_rate)
        replace_children(layer, self._prepared)
        return layer

    def quantize(self, model: Layer) -> Layer:
        """Change `model` in place. A layer whose `skip_quant` is True stays in floating point."""
        if not isinstance(model, Layer):
            raise TypeError(f"ImperativeQuantAware.quantize: expected a Layer, but got {model!r}.")
        old = {id(layer) for layer in model.sublayers()}
        replace_children(model, self._prepared)
        for layer in model.sublayers():
            if id(layer) not in old:
                layer.training = model.training
        return model

    def save_quantized_model(
        self,
        layer: Layer,
        path: str | os.PathLike[str],
        input_spec: Sequence[Any] | None = None,
        **config: Any,
    ) -> None:
        """`jit.save`, with each weight as its levels. The model can go on training."""
        model = copy.deepcopy(layer).eval()
        for each in model.sublayers():
            if isinstance(each, layers._Quantized):
                _freeze(each)
        jit.save(model, path, input_spec, **config)
