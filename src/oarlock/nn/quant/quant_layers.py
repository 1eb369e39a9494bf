"""The layers that `ImperativeQuantAware` puts into a model. Their attributes name Paddle's keys."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from ..._core.dtypes import DTypeLike
from ..._core.tensor import Tensor
from ..._ops import public as ops
from .._layer import Layer
from ..functional import conv2d_transpose, linear
from ..functional._geometry import Sizes
from ..functional._operands import check_choice
from ._scales import (
    FakeQuantAbsMax,
    FakeQuantChannelWiseAbsMax,
    FakeQuantMovingAverageAbsMax,
    MovingAverageAbsMaxScale,
    QuantStub,
)
from .lsq import FakeQuantActLSQPlus, FakeQuantWeightLSQPlus
from .qat import Convolving

__all__ = [
    "FakeQuantAbsMax", "FakeQuantChannelWiseAbsMax", "FakeQuantMAOutputScaleLayer",
    "FakeQuantMovingAverageAbsMax", "MAOutputScaleLayer", "MovingAverageAbsMaxScale", "QuantStub",
    "QuantizedConv2D", "QuantizedConv2DTranspose", "QuantizedLinear", "QuantizedMatmul",
]  # fmt: skip

WEIGHT_TYPES = ("abs_max", "channel_wise_abs_max", "lsq_weight", "channel_wise_lsq_weight")
ACTIVATION_TYPES = ("abs_max", "moving_average_abs_max", "lsq_act")

Maker = Callable[[], Layer] | None


def _for_activation(kind: str, name: str | None, bits: int, rate: float) -> Layer:
    check_choice("Quantising", "activation_quantize_type", kind, *ACTIVATION_TYPES)
    if kind == "lsq_act":
        return FakeQuantActLSQPlus(bits, symmetric=True, name=name)
    if kind == "abs_max":
        return FakeQuantAbsMax(name, bits)
    return FakeQuantMovingAverageAbsMax(name, rate, bits)


def _for_weight(kind: str, weight: Tensor, axis: int, bits: int) -> Layer:
    check_choice("Quantising", "weight_quantize_type", kind, *WEIGHT_TYPES)
    name, channels = weight.name, weight.shape[axis]
    if kind == "abs_max":
        return FakeQuantAbsMax(name, bits, quant_on_weight=True)
    if kind == "channel_wise_abs_max":
        return FakeQuantChannelWiseAbsMax(name, channels, bits, axis, quant_on_weight=True)
    if kind == "lsq_weight":
        return FakeQuantWeightLSQPlus(bits, name=name)
    return FakeQuantWeightLSQPlus(
        bits, per_channel=True, channel_num=channels, quant_linear=axis == 1, name=name
    )


def _through(x: Tensor, preprocess: Layer | None, quanter: Layer) -> Tensor:
    return quanter(x if preprocess is None else preprocess(x))


class _Quantized(Layer):
    """It shares the parameters of `layer`, and rounds its input and its weight.

    The last four arguments make layers: two that go before the rounding, and two to do it instead.
    """

    _output_axis: ClassVar[int]

    def __init__(
        self,
        layer: Any,
        weight_bits: int = 8,
        activation_bits: int = 8,
        moving_rate: float = 0.9,
        weight_quantize_type: str = "abs_max",
        activation_quantize_type: str = "abs_max",
        weight_pre_layer: Maker = None,
        act_pre_layer: Maker = None,
        weight_quant_layer: Maker = None,
        act_quant_layer: Maker = None,
    ) -> None:
        super().__init__()
        self._take_geometry(layer)
        self.weight, self.bias = layer.weight, layer.bias
        of_weight = weight_quantize_type, self.weight, self._output_axis, weight_bits
        of_input = activation_quantize_type, layer.full_name(), activation_bits, moving_rate
        self._fake_quant_weight = (weight_quant_layer or (lambda: _for_weight(*of_weight)))()
        self._fake_quant_input = (act_quant_layer or (lambda: _for_activation(*of_input)))()
        self._act_preprocess = act_pre_layer() if act_pre_layer else None
        self._weight_preprocess = weight_pre_layer() if weight_pre_layer else None

    def _take_geometry(self, layer: Any) -> None:
        """Keep the settings of `layer`, if it has any."""

    def _operands(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        return (
            _through(x, self._act_preprocess, self._fake_quant_input),
            _through(self.weight, self._weight_preprocess, self._fake_quant_weight),
            self.bias,
        )


class QuantizedLinear(_Quantized):
    """What a `Linear` becomes."""

    _output_axis = 1

    def forward(self, input: Tensor) -> Tensor:
        return linear(*self._operands(input))


class QuantizedConv2D(Convolving, _Quantized):
    """What a `Conv2D` becomes."""

    _output_axis = 0

    def forward(self, input: Tensor) -> Tensor:
        return self._convolved(*self._operands(input))


class QuantizedConv2DTranspose(_Quantized):
    """What a `Conv2DTranspose` becomes."""

    _output_axis = 1

    def _take_geometry(self, layer: Any) -> None:
        names = ("stride", "padding", "dilation", "groups", "data_format")
        self._geometry = {name: getattr(layer, f"_{name}") for name in names}
        self._output_padding = layer.output_padding

    def forward(self, input: Tensor, output_size: Sizes | None = None) -> Tensor:
        extra = self._output_padding if output_size is None else 0
        return conv2d_transpose(
            *self._operands(input), output_padding=extra, output_size=output_size, **self._geometry
        )


class QuantizedMatmul(Layer):
    """`paddle.matmul` of two rounded activations. It has no weight for the settings of one."""

    def __init__(
        self,
        layer: Layer | None = None,
        weight_bits: int = 8,
        activation_bits: int = 8,
        moving_rate: float = 0.9,
        weight_quantize_type: str = "abs_max",
        activation_quantize_type: str = "abs_max",
        weight_pre_layer: Maker = None,
        act_pre_layer: Maker = None,
        weight_quant_layer: Maker = None,
        act_quant_layer: Maker = None,
    ) -> None:
        super().__init__()
        settings = activation_quantize_type, None, activation_bits, moving_rate
        quanter = act_quant_layer or (lambda: _for_activation(*settings))
        self._fake_quant_x, self._fake_quant_y = quanter(), quanter()
        self._act_preprocess_x = act_pre_layer() if act_pre_layer else None
        self._act_preprocess_y = act_pre_layer() if act_pre_layer else None

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        transpose_x: bool = False,
        transpose_y: bool = False,
        name: str | None = None,
    ) -> Tensor:
        x = _through(x, self._act_preprocess_x, self._fake_quant_x)
        y = _through(y, self._act_preprocess_y, self._fake_quant_y)
        return ops.matmul(x, y, transpose_x, transpose_y)


class _Wrapper(Layer):
    """It shows the attributes of the layer in it, which the layer around it may read."""

    _layer: Layer

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_layer" not in vars(self):
            raise AttributeError(name)
        return getattr(self._layer, name)

    def _followed(self, by: Layer, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        result = self._layer(*inputs, **keywords)
        return (
            by(result) if isinstance(result, Tensor) and result.dtype._kind == "float" else result
        )


class MAOutputScaleLayer(_Wrapper):
    """`layer`, with a moving average of the largest magnitudes of its result."""

    def __init__(
        self,
        layer: Layer,
        moving_rate: float = 0.9,
        name: str | None = None,
        dtype: DTypeLike = "float32",
        reduce_type: str | None = None,
    ) -> None:
        super().__init__()
        self._layer, name = layer, name or layer.full_name()
        self._ma_output_scale = MovingAverageAbsMaxScale(name, moving_rate, dtype, reduce_type)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._followed(self._ma_output_scale, inputs, kwargs)


class FakeQuantMAOutputScaleLayer(_Wrapper):
    """`layer`, with its result rounded to such an average."""

    def __init__(
        self,
        layer: Layer,
        weight_bits: int = 8,
        activation_bits: int = 8,
        moving_rate: float = 0.9,
        name: str | None = None,
        reduce_type: str | None = None,
    ) -> None:
        super().__init__()
        self._layer = layer
        self._fake_quant_output = FakeQuantMovingAverageAbsMax(
            name or layer.full_name(), moving_rate, activation_bits, reduce_type=reduce_type
        )

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._followed(self._fake_quant_output, inputs, kwargs)
