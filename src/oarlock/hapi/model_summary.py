"""A table of a network's layers, with their shapes and sizes."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Iterator, Mapping
from itertools import repeat
from typing import Any

from .._core.dtypes import DTypeLike, as_dtype
from .._core.tensor import Tensor
from .._ops.creation import zeros
from ..nn import Layer, LayerList, Sequential
from ._probe import print_table, probe
from ._values import leaves, listed

__all__ = ["summary"]


def _examples(size: Any, dtypes: Iterator[DTypeLike]) -> Any:
    """Zeros for a shape, an `InputSpec`, or nested lists of those."""
    if hasattr(size, "dtype"):
        return _examples(tuple(size.shape), repeat(next(dtypes, None) or size.dtype))
    sizes = listed(size)
    if not all(each is None or isinstance(each, numbers.Integral) for each in sizes):
        return [_examples(each, dtypes) for each in sizes]
    shape = [1 if each in (None, -1) else each for each in sizes]
    return zeros(shape, as_dtype(next(dtypes, None) or "float32"))


def _shapes(value: Any) -> Any:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [_shapes(each) for each in value]
    return list(value._shape) if isinstance(value, Tensor) else []


def _megabytes(value: Any) -> float:
    return sum(x.size * x.element_size() for x in leaves(value) if isinstance(x, Tensor)) / 2**20


def _label(layer: Layer) -> str:
    number = layer.full_name().rpartition("_")[2]
    return f"{type(layer).__name__}-{int(number) + 1}" if number.isdigit() else layer.full_name()


def _takes_one(net: Layer) -> bool:
    try:
        inspect.signature(net.forward).bind(None)
    except TypeError:
        return False
    return True


def summary(
    net: Layer, input_size: Any = None, dtypes: Any = None, input: Any = None
) -> dict[str, int]:
    """Print what each layer of `net` does to `input`, or to zeros of `input_size` and `dtypes`.

    In a size, None and -1 count as 1. Returns `total_params` and `trainable_params`.
    """
    if input is None:
        if input_size is None:
            raise ValueError("summary: give input_size or input.")
        kinds = iter(dtypes) if isinstance(dtypes, (list, tuple)) else repeat(dtypes)
        inputs = listed(_examples(input_size, kinds))
    else:
        inputs = [input] if _takes_one(net) else listed(input)
    rows: dict[Layer, list[Any]] = {}
    produced = 0.0

    def note(layer: Layer, inputs: Any, outputs: Any) -> None:
        nonlocal produced
        produced += _megabytes(outputs)
        count = sum(each.size for each in layer.parameters(include_sublayers=False))
        rows[layer] = [_label(layer), _shapes(inputs), _shapes(outputs), f"{count:,}"]

    layers = [x for x in net.sublayers() if not isinstance(x, (Sequential, LayerList))]
    probe(net, inputs, layers or [net], note)
    parameters = net.parameters()
    total = sum(each.size for each in parameters)
    trainable = sum(each.size for each in parameters if not each.stop_gradient)
    counts = {"Total": total, "Trainable": trainable, "Non-trainable": total - trainable}
    sizes = {
        "Input size": _megabytes(inputs),
        "Forward/backward pass size": 2 * produced,
        "Params size": _megabytes(parameters),
    }
    sizes["Estimated Total Size"] = sum(sizes.values())
    print_table(
        ["Layer (type)", "Input Shape", "Output Shape", "Param #"],
        list(rows.values()),
        [f"{name} params: {count:,}" for name, count in counts.items()],
        [f"{name} (MB): {size:.2f}" for name, size in sizes.items()],
    )
    return {"total_params": total, "trainable_params": trainable}
