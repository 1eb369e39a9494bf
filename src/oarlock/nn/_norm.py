"""Normalisation layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from .._core.dtypes import DType, DTypeLike, as_dtype, default_float, widened
from .._core.errors import ShapeError
from .._core.tensor import Tensor
from .._ops.arguments import aliases, as_ints, tensor_argument
from .._ops.hints import DeviceLike
from . import functional
from ._layer import Layer
from ._parameter import AttrLike, ParamAttr
from .functional._geometry import is_channels_last
from .functional._norm import batch_norm, group_norm, instance_norm, layer_norm, local_response_norm
from .initializer import Constant

__all__ = [
    "BatchNorm",
    "BatchNorm1D",
    "BatchNorm2D",
    "BatchNorm3D",
    "GroupNorm",
    "InstanceNorm1D",
    "InstanceNorm2D",
    "InstanceNorm3D",
    "LayerNorm",
    "LocalResponseNorm",
]


class _Norm(Layer):
    """A layer that ends in a learned scale and shift."""

    _ranks: ClassVar[tuple[int, ...]] = ()  # Those that an input may have; none means any.
    _default_format: ClassVar[str] = "NCHW"

    def __init__(
        self, epsilon: float, data_format: str | None = None, dtype: DTypeLike | None = None
    ) -> None:
        super().__init__(dtype=dtype or default_float())
        self._epsilon, self._data_format = epsilon, data_format or self._default_format
        is_channels_last(type(self).__name__, self._data_format)

    def _affine(self, size: int, weight_attr: Any, bias_attr: Any, device: Any = None) -> Any:
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        weight = self.create_parameter(
            [size], weight_attr, self._dtype, default_initializer=Constant(1.0), device=device
        )
        return weight, self.create_parameter(
            [size], bias_attr, self._dtype, is_bias=True, device=device
        )

    def _check_rank(self, x: Tensor) -> None:
        name = type(self).__name__
        if self._ranks and tensor_argument(name, x).ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ShapeError(f"{name}: the input must have {ranks} axes, but got {[*x._shape]}.")


def _statistics_dtype(dtype: DTypeLike | None = None) -> DType:
    """Running averages would stop moving in 16 bits."""
    return widened(as_dtype(dtype or default_float()))


class _RunningNorm(_Norm):
    """Batch normalisation, whose running statistics are frozen parameters."""

    _momentum: float

    def _create_statistics(self, size: int, names: Sequence[str | None] = (None, None)) -> None:
        self._mean, self._variance = (
            self.create_parameter(
                [size], ParamAttr(name, Constant(start), trainable=False), self._dtype
            )
            for name, start in zip(names, (0.0, 1.0))
        )

    def _normalize(self, x: Tensor, use_global_stats: bool | None) -> Tensor:
        state = (self._mean, self._variance, self.weight, self.bias, self.training)
        settings = (self._momentum, self._epsilon, self._data_format, use_global_stats)
        return batch_norm(x, *state, *settings)


class _BatchNormBase(_RunningNorm):
    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str | None = None,
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(epsilon, data_format, _statistics_dtype())
        self._num_features, self._momentum = num_features, momentum
        self._use_global_stats, self._name = use_global_stats, name
        self.weight, self.bias = self._affine(num_features, weight_attr, bias_attr)
        self._create_statistics(
            num_features, [f"{name}_{part}" if name else None for part in ("mean", "variance")]
        )

    def forward(self, input: Tensor) -> Tensor:
        self._check_rank(input)
        return self._normalize(input, self._use_global_stats)

    def extra_repr(self) -> str:
        text = f"num_features={self._num_features}, momentum={self._momentum}"
        text += f", epsilon={self._epsilon}"
        if self._data_format != "NCHW":
            text += f", data_format={self._data_format}"
        return text if self._name is None else f"{text}, name={self._name}"


class BatchNorm1D(_BatchNormBase):
    """Normalises each channel of `[batch, channels]` or `[batch, channels, length]`."""

    _ranks, _default_format = (2, 3), "NCL"


class BatchNorm2D(_BatchNormBase):
    """Normalises each channel of a batch of images."""

    _ranks = (4,)


class BatchNorm3D(_BatchNormBase):
    """Normalises each channel of a batch of volumes."""

    _ranks, _default_format = (5,), "NCDHW"


class BatchNorm(_RunningNorm):
    """The older batch normalisation, for inputs of any rank, with an optional activation.

    `in_place` and `do_model_average_for_mean_and_var` are hints that change no result.
    """

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        dtype: DTypeLike = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        super().__init__(epsilon, data_layout, _statistics_dtype(dtype))
        if act is not None and not hasattr(functional, act):
            raise ValueError(f"BatchNorm: there is no activation called {act!r}.")
        self._act, self._is_test, self._momentum = act, is_test, momentum
        self._use_global_stats, self._trainable_statistics = use_global_stats, trainable_statistics
        self.weight, self.bias = self._affine(num_channels, param_attr, bias_attr)
        self._create_statistics(num_channels, (moving_mean_name, moving_variance_name))

    def forward(self, input: Tensor) -> Tensor:
        learning = (self.training and not self._is_test) or self._trainable_statistics
        result = self._normalize(input, bool(self._use_global_stats) or not learning)
        return result if self._act is None else getattr(functional, self._act)(result)


class _InstanceNormBase(_Norm):
    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-05,
        momentum: float = 0.9,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str | None = None,
        name: str | None = None,
    ) -> None:
        """`momentum` is a hint: the layer keeps no running statistics for it to move."""
        super().__init__(epsilon, data_format)
        self._num_features, self._momentum = num_features, momentum
        self.scale, self.bias = self._affine(num_features, weight_attr, bias_attr)

    def forward(self, input: Tensor) -> Tensor:
        self._check_rank(input)
        return instance_norm(
            input,
            None,
            None,
            self.scale,
            self.bias,
            eps=self._epsilon,
            data_format=self._data_format,
        )

    def extra_repr(self) -> str:
        return f"num_features={self._num_features}, epsilon={self._epsilon}"


class InstanceNorm1D(_InstanceNormBase):
    """Normalises each channel of each sequence."""

    _ranks, _default_format = (2, 3), "NCL"


class InstanceNorm2D(_InstanceNormBase):
    """Normalises each channel of each image."""

    _ranks = (4,)


class InstanceNorm3D(_InstanceNormBase):
    """Normalises each channel of each volume."""

    _ranks, _default_format = (5,), "NCDHW"


class GroupNorm(_Norm):
    """Normalises each of `num_groups` runs of channels in each sample."""

    @aliases(eps="epsilon")
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-05,
        *,
        affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(epsilon, data_format, dtype)
        self._num_groups, self._num_channels = num_groups, num_channels
        attrs: tuple[Any, Any] = (weight_attr, bias_attr) if affine else (False, False)
        self.weight, self.bias = self._affine(num_channels, *attrs, device)
        for parameter in self.parameters():  # As in Paddle, this norm alone freezes them.
            if parameter.optimize_attr["learning_rate"] == 0:
                parameter.trainable = False

    def forward(self, input: Tensor) -> Tensor:
        settings = (self._num_groups, self._epsilon, self.weight, self.bias, self._data_format)
        return group_norm(input, *settings)

    def extra_repr(self) -> str:
        sizes = f"num_groups={self._num_groups}, num_channels={self._num_channels}"
        return f"{sizes}, epsilon={self._epsilon}"


class LayerNorm(_Norm):
    """Normalises over the last axes, whose sizes are `normalized_shape`. Its weight is flat."""

    @aliases(eps="epsilon")
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-05,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(epsilon, dtype=dtype)
        self._normalized_shape = list(as_ints("LayerNorm", normalized_shape))
        if not elementwise_affine:
            weight_attr = bias_attr = False
        attrs = (weight_attr, bias_attr if bias else False)
        self.weight, self.bias = self._affine(math.prod(self._normalized_shape), *attrs, device)

    def forward(self, input: Tensor) -> Tensor:
        return layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)

    def extra_repr(self) -> str:
        return f"normalized_shape={self._normalized_shape}, epsilon={self._epsilon}"


class LocalResponseNorm(Layer):
    """Damps each value by the mean square of `size` nearby channels."""

    def __init__(
        self,
        size: int,
        alpha: float = 0.0001,
        beta: float = 0.75,
        k: float = 1.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k
        self.data_format = data_format

    def forward(self, input: Tensor) -> Tensor:
        return local_response_norm(
            input, self.size, self.alpha, self.beta, self.k, self.data_format
        )

    def extra_repr(self) -> str:
        text = f"size={self.size}, alpha={self.alpha}, beta={self.beta}, k={self.k}"
        return text if self.data_format == "NCHW" else f"{text}, data_format={self.data_format}"
