"""Rarer attributes and methods of Tensor, among them private ones that Paddle's libraries call."""

from __future__ import annotations

import enum
import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.devices import HOST, device_of, placed
from .._core.node import Leaf, Node
from .._core.tensor import Tensor
from .._core.views import detach
from .._primitives.indexing import SelectedRows
from .._primitives.movement import copy, narrow
from .arguments import method, tensor_argument
from .attributes import rebind
from .broadcasting import broadcast_shape, broadcast_shapes, broadcast_tensors
from .conversion import numpy, to, to_tensor
from .hints import DeviceLike
from .joining import concat, stack
from .places import as_device
from .results import deliver

__all__: list[str] = []


class VarType(enum.Enum):
    """How a tensor stores its values."""

    DENSE_TENSOR = LOD_TENSOR = 7
    SELECTED_ROWS = 8


class DenseTensor:
    """The values of a tensor, without its name and history."""

    def __init__(self, owner: Tensor | None = None) -> None:
        self._owner = to_tensor([]) if owner is None else owner

    def set(self, array: np.ndarray, place: Any = None, zero_copy: bool = False) -> None:
        """Take the values, the shape and the dtype of `array`."""
        value = to_tensor(array, place=self._owner.place if place is None else place)
        if value._spec == self._owner._spec and value.place == self._owner.place:
            self._owner.set_value(value)
        else:
            rebind(self._owner, value)

    def shape(self) -> list[int]:
        return list(self._owner._shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(numpy(self._owner), dtype)

    def _dtype(self) -> Any:
        return self._owner.dtype

    def _is_initialized(self) -> bool:
        return _is_initialized(self._owner)

    def _share_data_with(self, other: DenseTensor) -> DenseTensor:
        rebind(self._owner, other._owner)
        return self


class Rows:
    """A row-sparse gradient, as its values and the rows of the table that they belong to."""

    def __init__(self, owner: SelectedRows) -> None:
        self._owner = owner

    def get_tensor(self) -> DenseTensor:
        return DenseTensor(self._owner)

    def rows(self) -> list[int]:
        return self._owner._rows._array().tolist()

    def height(self) -> int:
        return self._owner._height

    def numel(self) -> int:
        return int(self._owner.size)


class GradNode:
    """A step of the backward pass, to look at."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def name(self) -> str:
        return "GradNodeAccumulation" if isinstance(self._node, Leaf) else self._node.name

    @property
    def next_functions(self) -> list[GradNode]:
        return [GradNode(edge[0]) for edge in self._node.edges if edge is not None]


def _grad_fn(self: Tensor) -> GradNode | None:
    edge = self._fresh()._edge
    return None if edge is None else GradNode(edge[0])


def _applied(name: str, x: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    if not x.stop_gradient:
        raise RuntimeError(f"{name}: the tensor must not need a gradient. Detach it.")
    return tensor_argument(name, func(x))


@method
def apply(self: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """`func` of this tensor, which must not need a gradient."""
    return _applied("apply", self, func)


@method
def apply_(self: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """`apply`, stored in this tensor."""
    return deliver(_applied("apply_", self, func), self)


@method
def get_device(self: Tensor) -> int:
    """The number of this tensor's device, which is -1 on the CPU."""
    return -1 if (device := device_of(self)) == HOST else device.number


@method
def pin_memory(self: Tensor, blocking: bool = True) -> Tensor:
    """This tensor on the CPU. XLA stages transfers itself, so any memory serves."""
    return placed(self, HOST)


@method
def reconstruct_from_(self: Tensor, other: Tensor) -> None:
    """Show the memory of `other`, and take its `stop_gradient`."""
    rebind(self, other)
    self.stop_gradient = other.stop_gradient


@method
def set_tensor(self: Tensor, other: Tensor) -> None:
    """Become a copy of `other`, with its shape and dtype."""
    rebind(self, copy(detach(tensor_argument("set_tensor", other))))


@method
def _is_initialized(self: Tensor) -> bool:
    return 0 not in self._shape


@method
def _copy_to(self: Tensor, place: DeviceLike, blocking: bool = True) -> Tensor:
    return placed(copy(detach(self)), as_device("_copy_to", place))


@method
def _share_buffer_to(self: Tensor, other: Tensor) -> None:
    rebind(other, self)


@method
def _clear_data(self: Tensor) -> None:
    self.set_()


for _name, _member in {
    "value": lambda self: self,
    "get_tensor": lambda self: DenseTensor(self),
    "get_selected_rows": lambda self: Rows(self) if isinstance(self, SelectedRows) else None,
    "grad_fn": property(_grad_fn),
    "layout": "NCHW",
    "type": property(
        lambda x: VarType.SELECTED_ROWS if x.is_selected_rows() else VarType.DENSE_TENSOR
    ),
    "is_same_shape": lambda self, y: self.shape == y.shape,
    "is_sparse_coo": lambda self: False,
    "is_sparse_csr": lambda self: False,
    "dense_dim": lambda self: self.ndim,
    "sparse_dim": lambda self: 0,
    "num_shard": None,
    "placements": None,
    "process_mesh": None,
    **{
        f.__name__: f for f in (broadcast_shape, broadcast_shapes, broadcast_tensors, concat, stack)
    },
    "_clear": _clear_data,
    "_clear_to_zero_allocation": _clear_data,
    "_grad_ivar": lambda self: self.grad,
    "_is_shared_buffer_with": lambda self, other: self._storage is other._storage,
    "_md5sum": lambda self: hashlib.md5(numpy(self).tobytes(), usedforsecurity=False).hexdigest(),
    "_numel": lambda self: int(self.size),
    "_place_str": property(lambda self: str(self.place)),
    "_share_underline_tensor_to": _share_buffer_to,
    "_slice": lambda self, begin, end: narrow(detach(self), 0, range(begin, end)),
    "_to": to,
}.items():
    setattr(Tensor, _name, _member)
