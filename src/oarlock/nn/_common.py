"""Linear maps, embeddings, dropout, and layers that only rearrange."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._autograd.writes import update
from .._core import dtypes
from .._core.dtypes import DTypeLike, as_dtype
from .._core.errors import ShapeError
from .._core.tensor import Tensor
from .._core.views import detach
from .._ops.arguments import as_ints, tensor_argument
from .._ops.hints import DeviceLike
from .._ops.reshaping import flatten, unflatten
from .._primitives.assignment import store
from .._primitives.elementwise import like
from .._primitives.movement import narrow
from . import functional as F
from ._factory import attribute_alias, layer_for
from ._layer import Layer
from ._parameter import AttrLike, ParamAttr, Parameter
from .functional._common import padding_row
from .initializer import Constant

__all__ = [
    "AlphaDropout", "Bilinear", "ChannelShuffle", "CosineSimilarity", "Dropout", "Dropout2D",
    "Dropout3D", "Embedding", "FeatureAlphaDropout", "Flatten", "Fold", "Identity", "Linear",
    "PairwiseDistance", "PixelShuffle", "PixelUnshuffle", "Unflatten", "Unfold",
]  # fmt: skip


def _named(name: str | None) -> str:
    return "" if name is None else f", name={name}"


class Linear(Layer):
    """`x @ weight + bias`, where `weight` is [in_features, out_features]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtypes.default_float()._label)
        self._weight_attr, self._bias_attr, self.name = weight_attr, bias_attr, name
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        rows, columns = self.weight._shape
        return f"in_features={rows}, out_features={columns}, dtype={self._dtype}{_named(self.name)}"


class Bilinear(Layer):
    """`x1 @ weight[i] @ x2 + bias[0, i]` for each output `i`."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtypes.default_float()._label)
        self._name = name
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.bilinear(x1, x2, self.weight, self.bias)

    def extra_repr(self) -> str:
        outputs, first, second = self.weight._shape
        sizes = f"in1_features={first}, in2_features={second}, out_features={outputs}"
        return f"{sizes}, dtype={self._dtype}{_named(self._name)}"


class Embedding(Layer):
    """A table with a learnt row for each id. See `functional.embedding` for the options."""

    padding_idx = attribute_alias("_padding_idx")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype or dtypes.default_float()._label)
        shape = as_ints("Embedding", [num_embeddings, embedding_dim])
        if min(shape) < 1:
            raise ValueError(f"Embedding: both sizes must be positive, but got {list(shape)}.")
        self._num_embeddings, self._embedding_dim = shape
        self._padding_idx, self._max_norm, self._norm_type = padding_idx, max_norm, norm_type
        self._sparse, self._scale_grad_by_freq, self._name = sparse, scale_grad_by_freq, name
        if _weight is None:
            self.weight = self.create_parameter(shape, weight_attr, dtype, device=device)
        elif tensor_argument("Embedding", _weight)._shape == shape:
            self.weight = self._adopted(_weight, weight_attr, dtype, device)
        else:
            raise ShapeError(
                f"Embedding: _weight must have shape {list(shape)}, but got {list(_weight._shape)}."
            )
        if _freeze:
            self.weight.trainable = False
        if padding_idx is not None:
            row = narrow(detach(self.weight), 0, padding_row("Embedding", padding_idx, shape[0]))
            update(store, row, like(row, 0))

    def _adopted(
        self, given: Tensor, attr: AttrLike, dtype: DTypeLike | None, device: Any
    ) -> Tensor:
        """A parameter on the memory of `given`, or on a copy if the settings ask for another."""
        table = given.to(device=device, dtype=None if dtype is None else as_dtype(dtype))
        if table is given and attr is None:
            return given if isinstance(given, Parameter) else Parameter(given)
        if isinstance(given, Parameter):
            raise ValueError(
                "Embedding: a parameter that is given as _weight is shared as it is, so it cannot "
                "take a weight_attr, or another dtype or device. Give _weight.detach() for a copy."
            )
        settings = ParamAttr._to_attr(attr)
        if settings is False or settings.initializer is not None:
            raise ValueError("Embedding: beside _weight, weight_attr cannot choose the values.")
        weight = self.create_parameter(
            table._shape, settings, table.dtype, False, Constant(0), table.place
        )
        weight.set_value(table)
        return weight

    def forward(self, x: Tensor) -> Tensor:
        return F.embedding(
            x,
            self.weight,
            self._padding_idx,
            self._max_norm,
            self._norm_type,
            self._sparse,
            self._scale_grad_by_freq,
        )

    def extra_repr(self) -> str:
        padding = "" if self._padding_idx is None else f", padding_idx={self._padding_idx}"
        return (
            f"{self._num_embeddings}, {self._embedding_dim}{padding}, sparse={self._sparse}, "
            f"scale_grad_by_freq={self._scale_grad_by_freq}{_named(self._name)}"
        )


class Identity(Layer):
    """Returns its input. It accepts any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Layer):
    """Merges the axes from `start_axis` to `stop_axis`."""

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Tensor) -> Tensor:
        return flatten(input, self.start_axis, self.stop_axis)


class Dropout(Layer):
    """Zeroes random elements in training. See `functional.dropout` for the options."""

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: int | Sequence[int] | None = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.p, self.inplace, self.axis, self.mode, self.name = p, inplace, axis, mode, name

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.axis, self.training, self.inplace, self.mode)

    def extra_repr(self) -> str:
        settings = f"p={self.p}, axis={self.axis}, mode={self.mode}, inplace={self.inplace}"
        return settings + _named(self.name)


class _ChannelDropout(Layer):
    def __init__(self, p: float, data_format: str, name: str | None) -> None:
        super().__init__()
        self.p, self.data_format, self.name = p, data_format, name

    def extra_repr(self) -> str:
        return f"p={self.p}, data_format={self.data_format}{_named(self.name)}"


class Dropout2D(_ChannelDropout):
    """Zeroes random channels of images in training."""

    def __init__(self, p: float = 0.5, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(p, data_format, name)

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.data_format)


class Dropout3D(_ChannelDropout):
    """Zeroes random channels of volumes in training."""

    def __init__(self, p: float = 0.5, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(p, data_format, name)

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout3d(input, self.p, self.training, self.data_format)


_BLOCKS = "kernel_sizes dilations paddings strides name"
AlphaDropout = layer_for("AlphaDropout", F.alpha_dropout, "p name", prefix="")
FeatureAlphaDropout = layer_for("FeatureAlphaDropout", F.feature_alpha_dropout, "p name", prefix="")
Unfold = layer_for("Unfold", F.unfold, _BLOCKS, prefix="")
Fold = layer_for("Fold", F.fold, f"output_sizes {_BLOCKS}", prefix="")
Unflatten = layer_for("Unflatten", unflatten, "axis shape name", prefix="")
ChannelShuffle = layer_for("ChannelShuffle", F.channel_shuffle, "groups data_format name")
PixelShuffle = layer_for("PixelShuffle", F.pixel_shuffle, "upscale_factor data_format name")
PixelUnshuffle = layer_for("PixelUnshuffle", F.pixel_unshuffle, "downscale_factor data_format name")
CosineSimilarity = layer_for(
    "CosineSimilarity", F.cosine_similarity, "axis eps", inputs=2, dim="axis"
)
PairwiseDistance = layer_for(
    "PairwiseDistance",
    F.pairwise_distance,
    "p epsilon keepdim name",
    inputs=2,
    prefix="",
    eps="epsilon",
)
PairwiseDistance.norm = attribute_alias("p")
