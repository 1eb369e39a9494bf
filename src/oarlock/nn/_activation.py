"""Activations, as layers."""

from __future__ import annotations

from .._core.errors import ShapeError
from .._core.tensor import Tensor
from .._ops.arguments import tensor_argument
from . import functional as F
from ._factory import layer_for
from ._layer import Layer
from ._parameter import AttrLike
from .initializer import Constant

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Maxout",
    "Mish",
    "PReLU",
    "RReLU",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Silu",
    "Softmax",
    "Softmax2D",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Swish",
    "Tanh",
    "Tanhshrink",
    "ThresholdedReLU",
]  # fmt: skip

CELU = layer_for("CELU", F.celu, "alpha name")
ELU = layer_for("ELU", F.elu, "alpha name")
GELU = layer_for("GELU", F.gelu, "approximate name")
GLU = layer_for("GLU", F.glu, "axis name", dim="axis")
Hardshrink = layer_for("Hardshrink", F.hardshrink, "threshold name", lambd="threshold")
Hardsigmoid = layer_for("Hardsigmoid", F.hardsigmoid, "name")
Hardswish = layer_for("Hardswish", F.hardswish, "name")
Hardtanh = layer_for("Hardtanh", F.hardtanh, "min max name")
LeakyReLU = layer_for("LeakyReLU", F.leaky_relu, "negative_slope name")
LogSigmoid = layer_for("LogSigmoid", F.log_sigmoid, "name")
LogSoftmax = layer_for("LogSoftmax", F.log_softmax, "axis name")
Maxout = layer_for("Maxout", F.maxout, "groups axis name")
Mish = layer_for("Mish", F.mish, "name")
ReLU = layer_for("ReLU", F.relu, "name")
ReLU6 = layer_for("ReLU6", F.relu6, "name")
RReLU = layer_for("RReLU", F.rrelu, "lower upper name")
SELU = layer_for("SELU", F.selu, "scale alpha name")
Sigmoid = layer_for("Sigmoid", F.sigmoid, "name")
Silu = SiLU = layer_for("Silu", F.silu, "inplace name")
Softmax = layer_for("Softmax", F.softmax, "axis name")
Softplus = layer_for("Softplus", F.softplus, "beta threshold name")
Softshrink = layer_for("Softshrink", F.softshrink, "threshold name", lambd="threshold")
Softsign = layer_for("Softsign", F.softsign, "name")
Swish = layer_for("Swish", F.swish, "name")
Tanh = layer_for("Tanh", F.tanh, "name")
Tanhshrink = layer_for("Tanhshrink", F.tanhshrink, "name")
ThresholdedReLU = layer_for("ThresholdedReLU", F.thresholded_relu, "threshold value name")


class Softmax2D(Layer):
    """Softmax over the channels of `[batch, channels, height, width]`. The batch is optional."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()

    def forward(self, x: Tensor) -> Tensor:
        if tensor_argument("Softmax2D", x).ndim not in (3, 4):
            raise ShapeError(f"Softmax2D: the input must have 3 or 4 axes, but got {[*x._shape]}.")
        return F.softmax(x, -3)


class PReLU(Layer):
    """A leaky ReLU that learns its slope: one in all, or one for each channel."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: AttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_parameters, self._init, self._data_format = num_parameters, init, data_format
        self._weight = self.create_parameter(
            [num_parameters], weight_attr, default_initializer=Constant(init)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._data_format)

    def extra_repr(self) -> str:
        return (
            f"num_parameters={self._num_parameters}, data_format={self._data_format}, "
            f"init={self._init}, dtype={self._weight.dtype._label}"
        )
