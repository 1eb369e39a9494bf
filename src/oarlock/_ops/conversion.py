"""Making tensors from Python and NumPy data, reading them back, and changing their dtype."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core import dtypes
from .._core.devices import HOST, beside, placed
from .._core.dims import is_open
from .._core.dtypes import BY_NUMPY, DType, DTypeLike, as_dtype
from .._core.errors import DTypeError, OutOfRangeError, ShapeError
from .._core.repeating import shared
from .._core.state import state
from .._core.tensor import Tensor, from_numbers, literal, wrap
from .._core.views import copy, detach
from .._primitives import elementwise
from .._primitives.movement import filled
from .arguments import as_ints, in_place, lone, method, tensor_argument
from .attributes import (
    is_complex,
    is_empty,
    is_floating_point,
    is_integer,
    is_tensor,
    numel,
    replace_data,
)
from .dlpack import can_share, from_dlpack, to_dlpack
from .hints import DeviceLike
from .places import as_device, names_a_place

__all__ = [
    "as_tensor",
    "cast",
    "cast_",
    "from_dlpack",
    "from_numpy",
    "is_complex",
    "is_empty",
    "is_floating_point",
    "is_integer",
    "is_tensor",
    "numel",
    "to_dlpack",
    "to_tensor",
    "tolist",
]
__uncast__ = __all__

_BATCH_BYTES = range(1 << 20, 1 << 25)  # A larger array is a weight, whose block would stay idle.


def _tensors_in(items: Sequence[Any]) -> list[Tensor]:
    """The tensors at any depth of lists. Long lists of numbers take no loop in Python."""
    kinds, found = set(map(type, items)), []
    if any(issubclass(kind, Tensor) for kind in kinds):
        found = [item for item in items if isinstance(item, Tensor)]
    if any(issubclass(kind, (list, tuple)) for kind in kinds):
        lists = [item for item in items if isinstance(item, (list, tuple))]
        found += _tensors_in(list(itertools.chain.from_iterable(lists)))
    return found


def _is_wide(x: Tensor) -> bool:
    """Whether `x` has digits that float32 may lack."""
    if x.dtype is dtypes.int64:
        return bool((abs(x._array()) > 2**24).any())
    return dtypes.real_part(x.dtype) is dtypes.float64


def unwrapped(data: Any) -> Any:
    """`data` with each tensor, at any depth of lists, replaced by its array."""
    if isinstance(data, (list, tuple)):
        return [unwrapped(item) for item in data]
    return data._array() if isinstance(data, Tensor) else data


def _python_dtype(found: DType) -> DType:
    """The dtype for Python numbers, which have no width of their own."""
    default = dtypes.default_float()
    if found._kind == "complex":
        return dtypes.complex128 if default is dtypes.float64 else dtypes.complex64
    if found._kind == "float":
        return default
    return dtypes.int64 if found is dtypes.int32 else found


def _new_array(data: Any, dtype: DType | None) -> np.ndarray:
    """The values of `data` in new, row-major memory.

    As in Paddle, a list keeps the dtype that NumPy finds for it if one of its own items is a
    tensor, and else counts as Python numbers. Deeper tensors matter only if that would round them.
    """
    typed, tensors = isinstance(data, (np.ndarray, np.generic)), []
    if not typed:
        if not isinstance(data, (int, float, complex, list, tuple, range)):
            raise TypeError(
                "to_tensor: expected a number, a list, a tuple, an ndarray or a Tensor, but got "
                f"{type(data).__name__}."
            )
        if isinstance(data, (list, tuple)) and (tensors := _tensors_in(data)):
            typed = any(isinstance(item, Tensor) for item in data) or any(map(_is_wide, tensors))
            data = unwrapped(data)
    array = np.asarray(data)
    if array.dtype == object and tensors:  # NumPy 1 finds no common type for bfloat16 and others.
        array = np.vectorize(float)(array)
    if array.dtype.type is np.uint16 and dtype in (None, dtypes.bfloat16):
        return array.astype(np.uint16, order="C").view(dtypes.bfloat16._numpy)
    if array.dtype.kind in "OSUMm":
        raise DTypeError(f"to_tensor: expected numbers, but got elements of type {array.dtype}.")
    if dtype is None:
        found = BY_NUMPY[array.dtype]
        dtype = found if typed else _python_dtype(found)
    if array.dtype == dtype._numpy:
        return array.astype(dtype._numpy, order="C")
    if array.dtype.kind == "c" and dtype._kind in ("int", "float"):
        array = array.real
    with np.errstate(all="ignore"):
        result = array.astype(dtype._numpy, order="C")
    if dtype is dtypes.int64 and array.dtype == np.float64 and isinstance(data, (list, tuple)):
        rounded = (abs(array) >= 2.0**53) & (abs(array) < 2.0**63)  # Integers beside a float.
        if rounded.any():
            result[rounded] = [int(number.real) for number in np.array(data, object)[rounded]]
    return result


def _numbers_in(data: Any) -> Any:
    if isinstance(data, (list, tuple)):
        return list(map(_numbers_in, data))
    return data._array().tolist() if isinstance(data, Tensor) else data


def _open_dtype(numbers: Any) -> DType:
    kinds = {number.__class__ for number in np.array(numbers, object).flat}
    if kinds == {bool}:
        return dtypes.bool_
    return dtypes.default_float() if float in kinds else dtypes.int64


def loose_tensor(data: Any, dtype: DType | None = None) -> Tensor:
    """`to_tensor` for an operand: a tensor keeps its device, and other data goes where needed."""
    if isinstance(data, Tensor):
        return cast(detach(data), dtype or data.dtype)
    if state.sizes is not None and is_open(numbers := _numbers_in(data)):
        tensors = _tensors_in([data])
        return from_numbers(
            numbers, dtype or (tensors[0].dtype if tensors else _open_dtype(numbers))
        )
    return literal(_new_array(data, dtype))


def _is_like_a_batch(data: Any, dtype: DType | None) -> bool:
    if type(data) is not np.ndarray or data.nbytes not in _BATCH_BYTES or not data.flags.carray:
        return False
    return data.dtype == np.float32 and dtype in (None, dtypes.float32)


def to_tensor(
    data: Any,
    dtype: DTypeLike | None = None,
    place: DeviceLike | None = None,
    stop_gradient: bool = True,
) -> Tensor:
    """A copy of `data`. NumPy data keeps its dtype, except that uint16 holds bfloat16's bits."""
    device = None if place is None else as_device("to_tensor", place)
    wanted = None if dtype is None else as_dtype(dtype)
    # A kernel copies into memory that has been used before, with no page to fault in.
    is_batch = _is_like_a_batch(data, wanted) and state.backend.compiling_host
    result = placed(copy(wrap(data)) if is_batch else loose_tensor(data, wanted), device)
    if not stop_gradient:
        result.stop_gradient = False
    return result


def as_tensor(
    data: Any,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`to_tensor`, with PyTorch's names for the arguments."""
    return to_tensor(data, dtype, device, not requires_grad)


def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor on the memory of `ndarray`, or on a copy where that memory is unsuitable."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected an ndarray, but got {type(ndarray).__name__}.")
    dtype = BY_NUMPY[ndarray.dtype]
    if not can_share(ndarray):
        return to_tensor(ndarray, place="cpu")
    return wrap(shared(ndarray.view(dtype._numpy, np.ndarray)))


def _initialize(
    self: Tensor,
    *args: Any,
    value: Any = None,
    place: DeviceLike | None = None,
    device: DeviceLike | None = None,
    persistable: bool = False,
    zero_copy: bool = False,
    name: str | None = None,
    stop_gradient: bool = True,
) -> None:
    """Make a tensor from an array, another tensor's memory, a list (as floats), or sizes."""
    given = list(args)
    if len(given) == 2 and names_a_place(given[1]):
        place = given.pop()
    place = device if place is None else place
    if value is None and len(given) == 1 and not isinstance(given[0], (int, np.integer)):
        value = given.pop()
    if value is None:
        result = filled(as_ints("Tensor", given or 0), 0, dtypes.float32)
    elif given:
        raise TypeError("Tensor: give either sizes or a value, not both.")
    elif isinstance(value, Tensor):
        result = detach(value)
    elif isinstance(value, np.ndarray):
        result = from_numpy(value) if zero_copy else loose_tensor(value)
    else:
        result = loose_tensor(value, dtypes.float32)
    if place is not None or not (zero_copy or isinstance(value, Tensor)):
        result = placed(result, as_device("Tensor", place))
    self._become(result)
    self.stop_gradient = stop_gradient
    if persistable:
        self.persistable = True
    if name is not None:
        self.name = name


@method
def numpy(self: Tensor, set_to_1d: bool = False, /) -> np.ndarray:
    """A row-major copy of the values. bfloat16 comes as its bits, in uint16.

    `set_to_1d` is left from Paddle 2.5, and has no effect in Paddle 3 either.
    """
    array = self._array().copy()
    return array.view(np.uint16) if self.dtype is dtypes.bfloat16 else array


@method
def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    if copy is False:
        raise ValueError("A tensor is always copied into an ndarray. Use np.from_dlpack to share.")
    if dtype is None or dtype == np.uint16:
        return np.asarray(numpy(self), dtype)
    return self._array().astype(dtype, order="C")


@method
def tolist(x: Tensor) -> Any:
    """The values as nested lists of Python numbers."""
    return tensor_argument("tolist", x)._array().tolist()


def _only_element(name: str, x: Tensor) -> Any:
    array = lone(name, x)._array()
    if array.size != 1:
        raise ShapeError(f"{name}: the tensor must have one element, but has shape {[*x._shape]}.")
    return array.item()


@method
def item(self: Tensor, *args: int) -> Any:
    """The only element, or the one at a flat position or a full index, as a Python number."""
    if not args:
        return _only_element("item", self)
    try:
        return self._array().item(*args)
    except (IndexError, ValueError):
        raise OutOfRangeError(
            f"item: {list(args)} names no element of a tensor of shape {list(self._shape)}."
        ) from None


def _index(self: Tensor) -> int:
    if self.dtype._kind not in dtypes.INTEGRAL or self._shape.count(1) != self.ndim:
        raise TypeError(
            "Only a one-element integer tensor can be an index, but got "
            f"{self.dtype._label} {list(self._shape)}."
        )
    return int(self._array().item())


def _length(self: Tensor) -> int:
    if not self._shape:
        raise DTypeError("len: a 0-d tensor has no length.")
    return self._shape[0]


def _format(self: Tensor, spec: str) -> str:
    return format(_only_element("format", self), spec) if spec or not self.ndim else str(self)


@method
def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    """A copy of `x` with elements of `dtype`."""
    result = elementwise.astype(tensor_argument("cast", x), as_dtype(dtype))
    return copy(x) if result is x else result


cast_ = method(in_place(cast))


@method
def astype(self: Tensor, dtype: DTypeLike) -> Tensor:
    """This tensor itself if it has `dtype`, and otherwise a converted copy."""
    return elementwise.astype(self, as_dtype(dtype))


@method
def type_as(self: Tensor, other: Tensor) -> Tensor:
    return elementwise.astype(self, tensor_argument("type_as", other).dtype)


@method
def to(
    self: Tensor,
    *args: Any,
    device: Any = None,
    dtype: DTypeLike | None = None,
    other: Tensor | None = None,
    blocking: bool | None = None,
    non_blocking: bool | None = None,
    copy: bool = False,
) -> Tensor:
    """This tensor on a device, with a dtype, or with those of another tensor."""
    for argument in args:
        if isinstance(argument, Tensor):
            other = argument
        elif names_a_place(argument):
            device = argument
        elif argument is not None and not isinstance(argument, bool):  # A bool is `blocking`.
            dtype = argument
    moved = self if other is None else beside(self, tensor_argument("to", other))
    if device is not None:
        moved = placed(self, as_device("to", device))
    if dtype is None:
        dtype = (self if other is None else other).dtype
    copy = copy or isinstance(dtype, str)  # As in Paddle, even if it names the present dtype.
    return cast(self, dtype) if copy and moved is self else astype(moved, dtype)


@method
def cpu(self: Tensor) -> Tensor:
    """This tensor itself if it is on the CPU, and otherwise a copy there."""
    return placed(self, HOST)


@method
def cuda(self: Tensor, device_id: int | None = None, blocking: bool = True) -> Tensor:
    """This tensor itself if it is on the GPU, and otherwise a copy there."""
    return placed(self, as_device("cuda", "gpu" if device_id is None else device_id))


@method
def set_value(self: Tensor, value: Tensor | np.ndarray) -> None:
    """Overwrite the values with others of the same shape and dtype, unseen by the tape."""
    if not isinstance(value, (Tensor, np.ndarray, np.generic)):
        raise TypeError(
            f"set_value: expected a Tensor or an ndarray, but got {type(value).__name__}."
        )
    replace_data("set_value", self, value if isinstance(value, Tensor) else loose_tensor(value))


def _converter(dtype: DType) -> Callable[[Tensor], Tensor]:
    return lambda self: elementwise.astype(self, dtype)


_CONVERTERS = {"half": "float16", "float": "float32", "double": "float64", "byte": "uint8"}
_CONVERTERS |= {"char": "int8", "short": "int16", "int": "int32", "long": "int64"}
_CONVERTERS |= {"cfloat": "complex64", "cdouble": "complex128"}
_CONVERTERS |= {label: label for label in (*_CONVERTERS.values(), "bool", "bfloat16")}

for _name, _member in {
    "__init__": _initialize,
    "__bool__": lambda self: bool(_only_element("bool", self)),
    "__int__": lambda self: int(_only_element("int", self)),
    "__float__": lambda self: float(_only_element("float", self)),
    "__complex__": lambda self: complex(_only_element("complex", self)),
    "__index__": _index,
    "__len__": _length,
    "__format__": _format,
    **{name: _converter(as_dtype(label)) for name, label in _CONVERTERS.items()},
}.items():
    setattr(Tensor, _name, _member)
