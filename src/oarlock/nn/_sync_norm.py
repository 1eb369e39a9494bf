"""Batch normalisation over the batches of all the ranks of a job."""

from __future__ import annotations

import math

from .._autograd.writes import update
from .._core import job
from .._core.dtypes import widened
from .._core.tensor import Tensor, constant
from .._core.views import detach
from .._ops.arguments import aliases
from .._primitives.activation import multiply_add
from .._primitives.elementwise import astype
from .._primitives.movement import concat, filled, reshape
from .._primitives.reduction import reduce_sum
from ._layer import Layer
from ._norm import _BatchNormBase
from ._parameter import AttrLike
from .functional._geometry import channels_first, is_channels_last, restored
from .functional._norm import _channel_shape, _parameter, _scale, _track

__all__ = ["SyncBatchNorm"]


class SyncBatchNorm(_BatchNormBase):
    """In training, normalises by the statistics of all ranks' batches, whose sizes may differ."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        settings = (momentum, epsilon, weight_attr, bias_attr, data_format)
        super().__init__(num_features, *settings, name=name)

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """`layer`, with each BatchNorm1D, 2D and 3D replaced by one that shares its parameters."""
        if isinstance(layer, _BatchNormBase) and not isinstance(layer, cls):
            settings = (layer._momentum, layer._epsilon, None, None, layer._data_format)
            result = cls(layer._num_features, *settings)
            for key in ("weight", "bias", "_mean", "_variance", "_use_global_stats", "training"):
                setattr(result, key, getattr(layer, key))
            return result
        for key, child in list(layer.named_children()):
            layer.add_sublayer(key, cls.convert_sync_batchnorm(child))
        return layer

    @aliases(x="input")
    def forward(self, input: Tensor) -> Tensor:
        uses_batch = self.training if self._use_global_stats is None else not self._use_global_stats
        if not uses_batch or job.position().size == 1:
            return super().forward(input)
        name = type(self).__name__
        last = is_channels_last(name, self._data_format)
        x = channels_first(name, input, last)
        wide, channels, shape = widened(x.dtype), x._shape[1:2], _channel_shape(x)
        weight = _parameter(name, x, self.weight, 1, channels)
        bias = _parameter(name, x, self.bias, 0, shape)
        values = astype(x, wide)
        centre = _mean_over_ranks(values)
        centred = values - reshape(centre, shape=shape)
        variance = _mean_over_ranks(centred * centred)
        found = detach(centre), detach(variance)
        update(_track, self._mean, self._variance, *found, constant(self._momentum, wide))
        scale = _scale(variance, weight, constant(self._epsilon, wide))
        result = multiply_add(centred, reshape(scale, shape=shape), bias)
        return restored(astype(result, x.dtype), last)


def _mean_over_ranks(x: Tensor) -> Tensor:
    """The mean of each channel. Its gradient reaches the values on every rank."""
    sums = reshape(reduce_sum(x, axes=(0, *range(2, x.ndim))), shape=x._shape[1:2])
    count = filled((1,), x._shape[0] * math.prod(x._shape[2:]), x.dtype)
    totals = job.peers.total(concat(sums, count, axis=0), "SyncBatchNorm")
    return totals[:-1] / detach(totals)[-1]
