"""Counting a network's arithmetic, by Paddle's rules: a multiply-add is one operation."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import nn
from .._core.tensor import Tensor
from .._ops.conversion import to_tensor
from .._ops.creation import zeros
from ._probe import print_table, probe
from .model_summary import _shapes

__all__ = ["flops"]


def _convolution(layer: Any, x: Tensor, y: Tensor) -> int:
    taps = layer._in_channels // layer._groups * math.prod(layer.weight._shape[2:])
    return y.size * (taps + (layer.bias is not None))


def _adaptive_mean(layer: Any, x: Tensor, y: Tensor) -> int:
    return y.size * (math.prod(a // b for a, b in zip(x._shape[2:], y._shape[2:])) + 1)


_RULES: dict[tuple[type, ...], Callable[[Any, Tensor, Tensor], int]] = {
    (nn.Conv1D, nn.Conv2D, nn.Conv3D): _convolution,
    (nn.Conv1DTranspose, nn.Conv2DTranspose, nn.Conv3DTranspose): _convolution,
    (nn.Linear,): lambda layer, x, y: y.size * x._shape[-1],
    (nn.BatchNorm, nn.BatchNorm1D, nn.BatchNorm2D, nn.BatchNorm3D): lambda _, x, y: 2 * x.size,
    (nn.AvgPool1D, nn.AvgPool2D, nn.AvgPool3D, nn.LeakyReLU): lambda _, x, y: y.size,
    (nn.AdaptiveAvgPool1D, nn.AdaptiveAvgPool2D, nn.AdaptiveAvgPool3D): _adaptive_mean,
    (nn.ReLU, nn.ReLU6, nn.Dropout): lambda *_: 0,
}


def _adding(rule: Callable[[Any, Tensor, Tensor], int]) -> Callable[..., None]:
    def hook(m: Any, x: Sequence[Tensor], y: Tensor) -> None:
        m.total_ops += rule(m, x[0], y)

    return hook


# Libraries count for themselves with these hooks, which fill buffers of the layer.
register_hooks = {kind: _adding(rule) for kinds, rule in _RULES.items() for kind in kinds}


def count_parameters(m: Any, x: Any, y: Any) -> None:
    m.total_params[0] = sum(each.size for each in m.parameters())


def count_io_info(m: nn.Layer, x: Sequence[Tensor], y: Any) -> None:
    m.register_buffer("input_shape", to_tensor(x[0].shape))
    m.register_buffer("output_shape", to_tensor((y if isinstance(y, Tensor) else y[0]).shape))


def _custom(count: Callable[..., Any], layer: nn.Layer, inputs: Any, outputs: Any) -> int:
    """What `count` adds to `layer.total_ops`."""
    vars(layer)["total_ops"] = 0
    try:
        count(layer, inputs, outputs)
        return int(np.sum(np.asarray(layer.total_ops)))
    finally:
        delattr(layer, "total_ops")


def flops(
    net: nn.Layer,
    input_size: Any,
    custom_ops: Mapping[type, Callable[..., Any]] | None = None,
    print_detail: bool = False,
) -> int:
    """The operations of the innermost layers of `net`, for an input of the shape `input_size`.

    `custom_ops` maps a class to a `function(layer, inputs, outputs)` that adds to
    `layer.total_ops`. Layers that have no rule are named, and count as zero.
    """
    custom = custom_ops or {}
    names = {
        layer: name or layer.full_name()
        for name, layer in net.named_sublayers(include_self=True)
        if type(layer) in custom or not layer.sublayers()
    }
    rows: list[list[Any]] = []
    unknown: dict[str, None] = {}

    def note(layer: nn.Layer, inputs: Any, outputs: Any) -> None:
        rules = [rule for kinds, rule in _RULES.items() if isinstance(layer, kinds)]
        if type(layer) in custom:
            count = _custom(custom[type(layer)], layer, inputs, outputs)
        elif rules:
            count = rules[0](layer, inputs[0], outputs)
        else:
            count, unknown[type(layer).__name__] = 0, None
        size = sum(each.size for each in layer.parameters())
        rows.append([names[layer], _shapes(inputs), _shapes(outputs), size, count])

    probe(net, [zeros(input_size)], names, note)
    if unknown:
        print(f"There is no rule for {', '.join(unknown)}. They count as zero FLOPs.")
    if print_detail:
        print_table(["Layer Name", "Input Shape", "Output Shape", "Params", "Flops"], rows)
    total = sum(row[-1] for row in rows)
    print(f"Total Flops: {total}     Total Params: {sum(each.size for each in net.parameters())}")
    return total
