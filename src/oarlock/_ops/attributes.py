"""A tensor's name, sizes and layout; replacing its data; copying and pickling it."""

from __future__ import annotations

import itertools
import math
from copy import deepcopy
from typing import Any

import numpy as np

from .._autograd.writes import update
from .._core.devices import HOST, beside, device_of, placed
from .._core.dtypes import BY_NUMPY, int64
from .._core.errors import DTypeError, ShapeError
from .._core.repeating import shared
from .._core.shapes import Shape, dense_strides, describe
from .._core.state import recording, state
from .._core.tensor import Size, Tensor, constant, literal
from .._core.views import copy, detach, logical_strides
from .._primitives.assignment import store
from .arguments import aliases, as_axis, method, tensor_argument
from .places import place_of

_next_name = itertools.count().__next__
_next_copy = itertools.count().__next__


def _get_name(self: Tensor) -> str:
    attributes = vars(self)
    if "name" not in attributes:
        attributes["name"] = f"generated_tensor_{_next_name()}"
    return attributes["name"]


def _set_name(self: Tensor, name: str) -> None:
    vars(self)["name"] = name


class _ElementCount(int):
    """`x.size` is a number, and `x.size()` or `x.size(axis)` reads the shape."""

    _shape: Shape

    def __call__(self, dim: int | None = None) -> Any:
        if dim is None:
            return Size(self._shape)
        return self._shape[as_axis("size", dim, len(self._shape))]


def _size(self: Tensor) -> _ElementCount:
    count = _ElementCount(math.prod(self._shape))
    count._shape = self._shape
    return count


@method
def numel(x: Tensor, name: str | None = None) -> Tensor:
    """The number of elements, as a 0-d tensor."""
    return constant(math.prod(tensor_argument("numel", x)._shape), int64)


@method
def is_empty(x: Tensor, name: str | None = None) -> Tensor:
    """Whether `x` has no elements, as a 0-d tensor."""
    return literal(np.array(0 in tensor_argument("is_empty", x)._shape))


@method
def dim(self: Tensor) -> int:
    return self.ndim


@method
def element_size(self: Tensor) -> int:
    """The bytes that one element takes."""
    return self.dtype.itemsize


@method
@aliases(obj="x")
def is_tensor(x: object) -> bool:
    return isinstance(x, Tensor)


@method
@aliases(input="x")
def is_floating_point(x: Tensor) -> bool:
    return tensor_argument("is_floating_point", x).dtype._kind == "float"


@method
@aliases(input="x")
def is_complex(x: Tensor) -> bool:
    return tensor_argument("is_complex", x).dtype._kind == "complex"


@method
def is_integer(x: Tensor) -> bool:
    return tensor_argument("is_integer", x).dtype._kind == "int"


@method
def stride(self: Tensor, dim: int | None = None) -> Any:
    """The step, in elements, along each axis or along `dim`."""
    strides = list(logical_strides(self))
    return strides if dim is None else strides[as_axis("stride", dim, self.ndim)]


@method
def is_contiguous(self: Tensor) -> bool:
    """Whether the elements follow each other in row-major order."""
    if self._view is None or 0 in self._shape:
        return True
    axes = zip(self._shape, logical_strides(self), dense_strides(self._shape))
    return all(size == 1 or actual == dense for size, actual, dense in axes)


@method
def contiguous(self: Tensor) -> Tensor:
    """This tensor itself if it is contiguous, and otherwise a copy."""
    return self if is_contiguous(self) else copy(self)


def require_host(name: str, x: Tensor) -> None:
    """For functions that hand out the memory of `x` itself."""
    if (device := device_of(x)) != HOST:
        raise ValueError(
            f"{name}: the tensor must be on the CPU, but it is on {device}. Use .cpu()."
        )


@method
def data_ptr(self: Tensor) -> int:
    """The address of the first element."""
    require_host("data_ptr", self)
    state.backend.settle("an address is taken")
    if is_contiguous(self) and not self._array().flags.c_contiguous:  # It is channels-last.
        row_major = copy(detach(self))
        self._data, self._storage, self._view = row_major._data, row_major._storage, None
    return shared(self._array()).ctypes.data


def replace_data(name: str, target: Tensor, value: Tensor) -> None:
    """Store `value` in `target`, which has its shape and dtype, behind the tape's back."""
    if value._spec != target._spec:
        error = ShapeError if value._shape != target._shape else DTypeError
        raise error(
            f"{name}: a value of {describe(value._spec)} does not fit the tensor {target.name} of "
            f"{describe(target._spec)}."
        )
    with recording(False):
        update(store, target, beside(value, target))


def rebind(self: Tensor, value: Tensor) -> None:
    """Point `self` at the memory of `value`, keeping its `stop_gradient`.

    Its history and `.grad` stay too if they still fit.
    """
    value, stop = detach(tensor_argument("data", value)), self.stop_gradient
    edge = self._edge or self._parked
    edge = edge if edge and value._spec == self._spec else None
    self._become(value)
    self._parked = edge
    self.stop_gradient = stop


@method
def copy_(self: Tensor, other: Tensor, blocking: bool = True, non_blocking: bool = False) -> Tensor:
    """Take the values and the shape of `other`, unseen by the tape."""
    if tensor_argument("copy_", other).dtype is self.dtype and other._shape != self._shape:
        rebind(self, beside(copy(detach(other)), self))
    else:
        replace_data("copy_", self, other)
    return self


def _blank(cls: type[Tensor], values: Tensor, stop_gradient: bool) -> Tensor:
    result = object.__new__(cls)
    result._become(values)
    result.stop_gradient = stop_gradient
    return result


def _own_attributes(x: Tensor) -> dict[str, Any]:
    return {key: value for key, value in vars(x).items() if key not in ("_parked", "_retained")}


def _unpickle(cls: type[Tensor], array: np.ndarray, stop_gradient: bool) -> Tensor:
    values = literal(array.astype(BY_NUMPY[array.dtype]._numpy, order="C"))
    return _blank(cls, placed(values), stop_gradient)


def _reduce(self: Tensor, protocol: int) -> tuple[Any, ...]:
    return _unpickle, (type(self), self._array(), self.stop_gradient), _own_attributes(self)


def _deepcopy(self: Tensor, memo: dict[int, Any]) -> Tensor:
    result = memo[id(self)] = _blank(type(self), copy(detach(self)), self.stop_gradient)
    vars(result).update(deepcopy(_own_attributes(self), memo))
    result.name = f"{self.name}_deepcopy_{_next_copy()}"  # Optimizers tell parameters by name.
    return result


for _name, _member in {
    "name": property(_get_name, _set_name),
    "persistable": False,
    "place": property(lambda self: place_of(device_of(self))),
    "device": property(lambda self: repr(device_of(self)).replace("gpu", "cuda")),
    "is_cuda": property(lambda self: device_of(self).kind == "gpu"),
    "is_dist": lambda self: False,
    "is_sparse": lambda self: False,
    "size": property(_size),
    "ndimension": dim,
    "itemsize": property(element_size),
    "strides": property(stride),
    "get_strides": stride,
    "data": property(detach, rebind),
    "__reduce_ex__": _reduce,
    "__deepcopy__": _deepcopy,
}.items():
    setattr(Tensor, _name, _member)
