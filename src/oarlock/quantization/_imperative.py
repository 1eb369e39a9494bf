"""Paddle's older interface to post-training quantisation, which samples through hooks."""

from __future__ import annotations

import copy
import os
from collections.abc import Sequence
from typing import Any

from .. import jit, nn
from .._core.tensor import Tensor
from .._ops import public as ops
from ..nn import Layer
from ..nn.quant.format import LinearDequanter, LinearQuanter, LinearQuanterDequanter
from ..nn.quant.qat import QuantedConv2D, QuantedLinear
from ._config import SingleLayerConfig
from ._thresholds import (
    SUPPORT_ACT_QUANTIZERS,
    SUPPORT_WT_QUANTIZERS,
    BaseQuantizer,
    KLQuantizer,
    PerChannelAbsmaxQuantizer,
    output_axis,
)
from ._workflow import replace_children

__all__ = ["ImperativePTQ", "PTQConfig", "default_ptq_config"]

_FUSED = [(nn.Conv2D, nn.BatchNorm2D), (nn.Linear, nn.BatchNorm1D)]


class PTQConfig:
    """The quantizers for the input and the weight of each `Conv2D` and `Linear`."""

    def __init__(self, activation_quantizer: BaseQuantizer, weight_quantizer: BaseQuantizer):
        given = (activation_quantizer, weight_quantizer)
        for quantizer, kinds in zip(given, (SUPPORT_ACT_QUANTIZERS, SUPPORT_WT_QUANTIZERS)):
            if not isinstance(quantizer, tuple(kinds)):
                names = ", ".join(kind.__name__ for kind in kinds)
                raise TypeError(f"PTQConfig: expected one of {names}, but got {quantizer!r}.")
        self.in_act_quantizer, self.wt_quantizer = map(copy.deepcopy, given)
        self.quant_hook_handle: Any = None


default_ptq_config = PTQConfig(KLQuantizer(), PerChannelAbsmaxQuantizer())


def _sample(layer: Any, inputs: Sequence[Tensor], output: Tensor) -> None:
    layer._quant_config.in_act_quantizer.sample_data(layer, inputs)


def _fuse(model: Layer, names: Sequence[str]) -> None:
    """Fold a batch norm into the layer before it."""
    layers: dict[str, Any] = dict(model.named_sublayers())
    if tuple(type(layers.get(name)) for name in names) not in _FUSED:
        raise ValueError(
            "ImperativePTQ: an item of fuse_list must name a Conv2D and a BatchNorm2D, or a Linear "
            f"and a BatchNorm1D, but got {names!r}."
        )
    layer, norm = (layers[name] for name in names)
    gain = ops.rsqrt(norm._variance + norm._epsilon) * (1 if norm.weight is None else norm.weight)
    shift = ((0 if layer.bias is None else layer.bias) - norm._mean) * gain
    weight = layer.weight * (gain if output_axis(layer) else gain.reshape([-1, 1, 1, 1]))
    layer.weight = nn.Parameter(weight.detach())
    layer.bias = nn.Parameter((shift if norm.bias is None else shift + norm.bias).detach())
    outer, _, last = names[1].rpartition(".")
    layers.get(outer, model)._sub_layers[last] = nn.Identity()


def _converted(layer: Any) -> Layer:
    config: PTQConfig | None = getattr(layer, "_quant_config", None)
    if config is None or not config.in_act_quantizer.abs_max_vals:
        replace_children(layer, _converted)
        return layer
    config.wt_quantizer.sample_data(layer, [layer.weight])
    kind = QuantedLinear if isinstance(layer, nn.Linear) else QuantedConv2D
    result = kind(layer, SingleLayerConfig(None, None))

    def pair(quantizer: BaseQuantizer) -> tuple[Layer, Layer]:
        quantizer.cal_thresholds()
        (scales,) = quantizer.thresholds
        axis = output_axis(layer) if isinstance(scales, list) else -1
        settings = (scales, None, axis, quantizer.quant_bits)
        return LinearQuanter(*settings), LinearDequanter(*settings)

    to_levels, from_levels = pair(config.wt_quantizer)
    result.weight = copy.deepcopy(layer.weight)
    result.weight.set_value(to_levels(layer.weight))
    result.weight_quanter = LinearQuanterDequanter(None, from_levels)
    result.activation_quanter = LinearQuanterDequanter(*pair(config.in_act_quantizer))
    result.converted = True
    return result


class ImperativePTQ:
    """Call `quantize`, run its result on sample inputs, and give it to `save_quantized_model`."""

    def __init__(self, quant_config: PTQConfig = default_ptq_config) -> None:
        if not isinstance(quant_config, PTQConfig):
            raise TypeError(f"ImperativePTQ: expected a PTQConfig, but got {quant_config!r}.")
        self._quant_config = quant_config

    def quantize(
        self,
        model: Layer,
        inplace: bool = False,
        fuse: bool = False,
        fuse_list: Sequence[Sequence[str]] | None = None,
    ) -> Layer:
        """The model, sampling the inputs of its layers unless their `skip_quant` is True.

        With `fuse`, `fuse_list` has pairs of names: a layer, and the batch norm to fold into it.
        """
        if fuse and fuse_list is None:
            raise ValueError("ImperativePTQ.quantize: fuse needs a fuse_list.")
        model = model if inplace else copy.deepcopy(model)
        for names in fuse_list if fuse and fuse_list else ():
            _fuse(model.eval(), names)
        for layer in model.sublayers():
            is_plain = type(layer).forward in (nn.Conv2D.forward, nn.Linear.forward)
            is_known = is_plain and isinstance(layer, (nn.Conv2D, nn.Linear))
            if is_known and getattr(layer, "skip_quant", False) is not True:
                layer._quant_config = config = copy.deepcopy(self._quant_config)
                config.quant_hook_handle = layer.register_forward_post_hook(_sample)
        return model

    def save_quantized_model(
        self,
        model: Layer,
        path: str | os.PathLike[str],
        input_spec: Sequence[Any] | None = None,
        **config: Any,
    ) -> None:
        """Convert `model` in place, and `jit.save` it. A layer that saw no data stays as it is."""
        layers = model.sublayers()
        configs = [each._quant_config for each in layers if hasattr(each, "_quant_config")]
        is_blind = not any(each.in_act_quantizer.abs_max_vals for each in configs)
        if is_blind and LinearQuanterDequanter not in map(type, layers):
            raise ValueError(
                "save_quantized_model: first run the result of quantize on some sample inputs."
            )
        for each in configs:
            each.quant_hook_handle.remove()
        jit.save(_converted(model), path, input_spec, **config)
