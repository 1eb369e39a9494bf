"""Reparametrising a layer's weight, and treating many parameters or gradients as one vector."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TypeVar

from .._autograd.backward import gradient_of
from .._autograd.sparse_rows import summed, tidied
from .._autograd.writes import update
from .._core import dtypes
from .._core.devices import device_of
from .._core.errors import ShapeError
from .._core.shapes import collapsed
from .._core.state import exactly
from .._core.tensor import Tensor
from .._core.views import detach
from .._ops.arguments import as_axis
from .._ops.norms import vector_norm
from .._ops.operands import flattened, widen
from .._ops.places import place_of
from .._primitives.activation import clip
from .._primitives.assignment import store
from .._primitives.elementwise import astype, like, sqrt
from .._primitives.indexing import SelectedRows
from .._primitives.movement import concat, copy, filled, narrow, reshape
from .._primitives.random import generator
from .._primitives.reduction import reduce_sum
from ._clip import ClipGradByValue
from ._common import Linear
from ._conv import Conv1DTranspose, Conv2DTranspose, Conv3DTranspose
from ._layer import Layer
from ._parameter import ParamAttr, Parameter
from ._spectral import as_matrix, over_singular_value
from .functional import normalize
from .initializer import Constant

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "remove_weight_norm",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]

AnyLayer = TypeVar("AnyLayer", bound=Layer)

_INPUTS_FIRST = (Linear, Conv1DTranspose, Conv2DTranspose, Conv3DTranspose)


def _parameter_of(operation: str, layer: Layer, name: str) -> Parameter:
    if layer._parameters.get(name) is None:
        raise ValueError(f"{operation}: {type(layer).__name__} has no parameter {name!r}.")
    return layer._parameters[name]


def _add_parameter(layer: Layer, name: str, values: Tensor, trainable: bool) -> None:
    attr = ParamAttr(initializer=Constant(), trainable=trainable)
    place = place_of(device_of(values))
    setattr(layer, name, layer.create_parameter(values._shape, attr, values.dtype, device=place))
    update(store, getattr(layer, name), values)


class _WeightNorm:
    """A hook that computes a weight from its direction `v` and its length `g`."""

    def __init__(self, name: str, axes: tuple[int, ...]) -> None:
        self.name, self.axes = name, axes

    def length(self, v: Tensor) -> Tensor:
        return sqrt(reduce_sum(v * v, axes=self.axes) + 1e-12)

    def __call__(self, layer: Layer, inputs: object) -> None:
        v, g = getattr(layer, f"{self.name}_v"), getattr(layer, f"{self.name}_g")
        scale = reshape(g, shape=collapsed(v._shape, self.axes)) / self.length(v)
        setattr(layer, self.name, v * scale)


def weight_norm(layer: AnyLayer, name: str = "weight", dim: int | None = 0) -> AnyLayer:
    """Learn a weight as a direction, `<name>_v`, and a length, `<name>_g`.

    There is one length for each position along `dim`, or one in all if `dim` is None or -1.
    """
    weight = _parameter_of("weight_norm", layer, name)
    kept = [] if dim in (None, -1) else [as_axis("weight_norm", dim, weight.ndim)]
    hook = _WeightNorm(name, tuple(axis for axis in range(weight.ndim) if axis not in kept))
    length = reshape(hook.length(weight), shape=tuple(weight._shape[axis] for axis in kept))
    delattr(layer, name)
    _add_parameter(layer, f"{name}_v", weight, weight.trainable)
    _add_parameter(layer, f"{name}_g", length, weight.trainable)
    hook(layer, ())
    layer.register_forward_pre_hook(hook)
    return layer


def remove_weight_norm(layer: AnyLayer, name: str = "weight") -> AnyLayer:
    """Undo `weight_norm`, keeping the weight's present value."""
    for key, (hook, *_) in layer._forward_pre_hooks.items():
        if isinstance(hook, _WeightNorm) and hook.name == name:
            hook(layer, ())
            weight, trainable = getattr(layer, name), getattr(layer, f"{name}_v").trainable
            for suffix in ("", "_v", "_g"):
                delattr(layer, name + suffix)
            _add_parameter(layer, name, weight, trainable)
            del layer._forward_pre_hooks[key]
            return layer
    raise ValueError(f"remove_weight_norm: weight_norm was not applied to {name!r}.")


class _SpectralNorm:
    """A hook that divides a weight by its largest singular value, found by power iteration."""

    def __init__(self, name: str, iterations: int, eps: float, axis: int) -> None:
        self.name, self.iterations, self.eps, self.axis = name, iterations, eps, axis

    def __call__(self, layer: Layer, inputs: object) -> None:
        weight, u, v = (getattr(layer, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        iterations = self.iterations if layer.training else 0
        setattr(
            layer, self.name, over_singular_value(weight, self.axis, u, v, iterations, self.eps)
        )


def spectral_norm(
    layer: AnyLayer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> AnyLayer:
    """Keep a weight's largest singular value at 1. `dim` is its axis of outputs."""
    weight = _parameter_of("spectral_norm", layer, name)
    if n_power_iterations < 1:
        raise ValueError(
            f"spectral_norm: n_power_iterations must be positive, but got {n_power_iterations}."
        )
    dim = int(isinstance(layer, _INPUTS_FIRST)) if dim is None else dim
    hook = _SpectralNorm(name, n_power_iterations, eps, as_axis("spectral_norm", dim, weight.ndim))
    delattr(layer, name)
    layer.add_parameter(f"{name}_orig", weight)
    setattr(layer, name, copy(weight))
    for part, size in zip("uv", as_matrix(detach(weight), hook.axis)._shape):
        start = normalize(generator.normal((size,), dtypes.widened(weight.dtype)), 2, 0, eps)
        layer.register_buffer(f"{name}_{part}", astype(start, weight.dtype))
    layer.register_forward_pre_hook(hook)
    return layer


def parameters_to_vector(parameters: Iterable[Tensor], name: str | None = None) -> Tensor:
    """The elements of all `parameters`, one after another."""
    parts = [flattened(parameter) for parameter in parameters]
    if not parts:
        raise ValueError("parameters_to_vector: there are no parameters.")
    return concat(*parts, axis=0)


def vector_to_parameters(
    vec: Tensor, parameters: Iterable[Tensor], name: str | None = None
) -> None:
    """Copy consecutive parts of `vec` into `parameters`."""
    targets = list(parameters)
    sizes = [math.prod(target._shape) for target in targets]
    if vec._shape != (sum(sizes),):
        raise ShapeError(
            f"vector_to_parameters: the parameters need a vector of shape [{sum(sizes)}], but got "
            f"{list(vec._shape)}."
        )
    start = 0
    for target, size in zip(targets, sizes):
        part = narrow(detach(vec), 0, range(start, start + size))
        update(store, target, reshape(part, shape=target._shape))
        start += size


def _with_gradients(parameters: Tensor | Iterable[Tensor]) -> list[tuple[Tensor, Tensor]]:
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    return [(each, grad) for each in listed if (grad := gradient_of(each)) is not None]


def _nonzero_part(grad: Tensor, order: float) -> Tensor:
    """As much of `grad` as its norm depends on. Only a negative order notices absent rows."""
    if not isinstance(grad, SelectedRows):
        return grad
    return summed(grad) if order >= 0 and grad._shape[0] else grad._dense()


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scale the gradients until their joint norm is at most `max_norm`. Returns the old norm."""
    grads, order = [grad for _, grad in _with_gradients(parameters)], float(norm_type)
    if not grads:
        return filled((), 0, dtypes.float32)
    with exactly(False):
        norms = [flattened(vector_norm(widen(_nonzero_part(grad, order)), order)) for grad in grads]
        total = vector_norm(concat(*(astype(n, norms[0].dtype) for n in norms), axis=0), order)
        if error_if_nonfinite and not math.isfinite(total):
            raise RuntimeError(f"clip_grad_norm_: the gradients' norm is {float(total)}.")
        factor = clip(float(max_norm) / (total + 1e-6), like(total, 0), like(total, 1))
        for grad in grads:
            update(store, grad, astype(widen(grad) * factor, grad.dtype))
    return total


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit every element of the gradients to [-clip_value, clip_value], despite `need_clip`."""
    for parameter, grad in _with_gradients(parameters):
        with exactly(False):
            clipped = ClipGradByValue(clip_value)._clip(grad)
        if isinstance(grad, SelectedRows):
            parameter.grad = tidied(clipped)
        else:
            update(store, grad, clipped)
