"""Preparing models and optimizers for level O2."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from .. import nn
from .._core.dtypes import DType, DTypeLike, as_dtype, float16, float32
from .._core.tensor import Tensor
from .._core.views import detach
from .._primitives.elementwise import astype
from ..nn._norm import _InstanceNormBase, _RunningNorm
from ..nn._state import convert
from ..optimizer import Optimizer
from .auto_cast import _level, _low_dtype

__all__ = ["amp_decorate", "decorate"]


def decorate(
    models: nn.Layer | Sequence[nn.Layer],
    optimizers: Any = None,
    level: str = "O1",
    dtype: DTypeLike = "float16",
    master_weight: bool | None = None,
    save_dtype: DTypeLike | None = None,
    master_grad: bool = False,
    excluded_layers: Any = None,
) -> Any:
    """At level O2, cast the models to `dtype` in place. Returns them, and any optimizers too.

    Batch norms stay as they are, as do `excluded_layers` (layers or classes, with what they
    contain) and, for float16, layer and instance norms. Optimizers keep float32 master weights
    unless `master_weight` is False. With `master_grad`, gradients accumulate in float32.
    `state_dict` returns its floating entries in `save_dtype`, if that is given.
    """
    level, low = _level("decorate", level, "O0", "OD", "O1", "O2"), _low_dtype("decorate", dtype)
    layers = _listed("models", models, nn.Layer)
    steppers = _listed("optimizers", [] if optimizers is None else optimizers, Optimizer)
    excluded = _listed("excluded_layers", excluded_layers or [], nn.Layer, classes_too=True)
    saved = None if save_dtype is None else as_dtype(save_dtype)
    if saved is not None and saved._kind != "float":
        raise ValueError(f"decorate: save_dtype must be floating, but it is {save_dtype!r}.")
    if level == "O2":
        for model in layers:
            _narrow(model, low, excluded, bool(master_grad))
            if saved is not None:
                _save_as(model, saved)
        for optimizer in steppers:
            optimizer._use_master_weights(master_weight is not False)
    return models if optimizers is None else (models, optimizers)


amp_decorate = decorate


def _listed(argument: str, given: Any, kind: type, classes_too: bool = False) -> list[Any]:
    found = list(given) if isinstance(given, (list, tuple)) else [given]
    for each in found:
        is_class = classes_too and isinstance(each, type) and issubclass(each, kind)
        if not (is_class or isinstance(each, kind)):
            raise TypeError(
                f"decorate: {argument} must be one {kind.__name__} or a list of them, but got "
                f"{type(each).__name__}."
            )
    return found


def _narrow(model: nn.Layer, dtype: DType, excluded: list[Any], master_grad: bool) -> None:
    classes = [_RunningNorm, *(each for each in excluded if isinstance(each, type))]
    classes += [nn.LayerNorm, _InstanceNormBase] if dtype is float16 else []
    layers = model.sublayers(include_self=True)
    roots: list[Any] = [layer for layer in layers if isinstance(layer, tuple(classes))]
    roots += [each for each in excluded if not isinstance(each, type)]
    spared = {id(layer) for root in roots for layer in root.sublayers(include_self=True)}
    for layer in layers:
        if id(layer) in spared:
            continue
        layer._dtype = dtype._label if layer._dtype == "float32" else layer._dtype
        for tensor in (*layer._parameters.values(), *layer._buffers.values()):
            if tensor is not None and tensor.dtype is float32:
                convert(tensor, dtype)
        if master_grad:
            widen_gradients(layer.parameters(include_sublayers=False))


def widen_gradients(parameters: Sequence[Tensor]) -> None:
    """Have the gradients of those that are 16 bits wide accumulate in float32."""
    for parameter in parameters:
        if parameter.dtype._narrow and (leaf := parameter._leaf()) is not None:
            leaf.dtype = float32


def _save_as(model: nn.Layer, dtype: DType) -> None:
    for tensor in model.state_dict(use_hook=False).values():
        tensor._saved_dtype = dtype  # So that `set_state_dict` takes it back.
    model.register_state_dict_hook(functools.partial(_cast_entries, dtype))


def _cast_entries(dtype: DType, entries: dict[str, Any]) -> None:
    for key, tensor in entries.items():
        if isinstance(tensor, Tensor) and tensor.dtype._kind == "float" and tensor.dtype != dtype:
            entries[key] = astype(detach(tensor), dtype)
            entries[key].name = tensor.name
