"""Handing results to the user: shapes, `out=`, the options of new tensors, and second names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

from .._autograd.writes import update, write
from .._core.devices import beside, device_of, placed
from .._core.dims import same_shape
from .._core.node import Leaf
from .._core.shapes import Shape, collapsed
from .._core.state import state
from .._core.tensor import Tensor
from .._core.views import detach, reshape
from .._primitives.assignment import store
from .arguments import Function, tensor_argument
from .places import as_device, place_of

LOOSE = object()  # As a `device`: the tensor is an operand, and goes where the others are.


class Options(TypedDict, total=False):
    """The keywords that every function which makes a tensor accepts."""

    out: Tensor | None
    device: Any
    requires_grad: bool
    pin_memory: bool  # A hint for transfers to a device.


class Indexed(NamedTuple):
    """Chosen values, and the positions that they had."""

    values: Tensor
    indices: Tensor


def deliver(result: Tensor, out: Tensor | None) -> Tensor:
    """`result`, a new tensor, or else `out` once it has taken its values, shape and dtype."""
    if out is None:
        return result
    edge = tensor_argument("out", out)._fresh()._edge
    trained = edge is not None and isinstance(edge[0], Leaf)  # It stays a leaf, as in `set_value`.
    if out._spec != result._spec:
        result = beside(result, out)
        out._become(detach(result) if trained else result)
        if trained:
            out._edge, out._view = edge, None
    elif trained:
        update(store, out, result)
    else:
        write(out, result)
    return out


def deliver_pair(values: Tensor, indices: Tensor, out: Sequence[Tensor] | None) -> Indexed:
    if out is None:
        return Indexed(values, indices)
    values_out, indices_out = out
    return Indexed(deliver(values, values_out), deliver(indices, indices_out))


def near(x: Tensor, options: Options) -> Options:
    """`options`, in which the device is that of `x` unless they name one."""
    if state.backend.device is None or options.get("device") is not None:
        return options
    return {**options, "device": place_of(device_of(x))}


def created(name: str, result: Tensor, options: Options) -> Tensor:
    """A new tensor on its device, with `options` applied."""
    if not options:
        return placed(result)
    for keyword in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"{name}() got an unexpected keyword argument {keyword!r}")
    out, device = options.get("out"), options.get("device")
    if device is not LOOSE and (out is None or device is not None):
        result = placed(result, as_device(name, device))
    result = deliver(result, out)
    if options.get("requires_grad"):
        result.stop_gradient = False
    return result


def synonym(name: str, function: Function) -> Function:
    """Also make `function` the method `name` of Tensor."""
    setattr(Tensor, name, function)
    return function


def reduced(result: Tensor, shape: Shape, axes: Shape, keepdim: bool) -> Tensor:
    """`result` in the shape that reducing `axes` of `shape` leaves."""
    if keepdim:
        wanted = collapsed(shape, axes)
    else:
        wanted = tuple([size for axis, size in enumerate(shape) if axis not in axes])
    return result if same_shape(result._shape, wanted) else reshape(result, shape=wanted)


def with_rank_of(x: Tensor, result: Tensor, axis: Any = 0) -> Tensor:
    """Undo what `along_axis` did to a 0-d `x`. With no axis, the result stays flat."""
    return result if x.ndim or axis is None else reshape(result, shape=())
