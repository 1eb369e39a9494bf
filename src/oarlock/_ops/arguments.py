"""Reading the arguments that many functions share, and making functions into Tensor methods."""

from __future__ import annotations

import functools
import math
import operator
import re
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._autograd.writes import apply_in_place
from .._core.dims import Dim, is_open
from .._core.errors import DTypeError, OutOfRangeError, ShapeError
from .._core.shapes import Shape
from .._core.state import state
from .._core.tensor import Tensor
from .._core.views import reshape

Function = TypeVar("Function", bound=Callable[..., Any])

_ONLY_INT = frozenset({int})


def method(function: Function) -> Function:
    """Also make `function` a method of Tensor."""
    setattr(Tensor, function.__name__, function)
    return function


def in_place(function: Function) -> Function:
    """The form of `function` that stores its result in its first argument."""

    @functools.wraps(function)
    def mutate(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return apply_in_place(function, tensor_argument(mutate.__name__, x), *args, **kwargs)

    mutate.__name__ = mutate.__qualname__ = f"{function.__name__}_"
    mutate.__doc__ = f"`{function.__name__}`, stored in its first argument."
    return mutate  # type: ignore[return-value]


def aliases(**names: str) -> Callable[[Function], Function]:
    """Accept other spellings of keywords, as in `@aliases(input="x", dim="axis")`."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def renamed(*args: Any, **kwargs: Any) -> Any:
            for alias in kwargs.keys() & names.keys() if kwargs else ():
                if names[alias] in kwargs:
                    raise ValueError(
                        f"{function.__name__}: give {names[alias]} or {alias}, not both."
                    )
                kwargs[names[alias]] = kwargs.pop(alias)
            return function(*args, **kwargs)

        vars(renamed)["_aliases"] = names
        return renamed  # type: ignore[return-value]

    return decorate


def attribute(error: Exception, name: str) -> None:
    """Make `error` name the operation that the user called, in place of the one that failed."""
    error.args = (re.sub(r"^\w+(?=: )", name, str(error)),)


def named_in_errors(function: Function) -> Function:
    """Report the errors of the operations that `function` is made of under its own name."""

    @functools.wraps(function)
    def named(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except (ShapeError, DTypeError, OutOfRangeError) as error:
            attribute(error, function.__name__)
            raise

    return named  # type: ignore[return-value]


def tensor_argument(name: str, x: Any) -> Tensor:
    if not isinstance(x, Tensor):
        raise TypeError(f"{name}: expected a Tensor, but got {type(x).__name__}.")
    return x


def lone(name: str, x: Tensor) -> Tensor:
    """`x`, which must have one element, in a shape that is not open."""
    if state.sizes is None or not is_open(x._shape):
        return x
    if any(size != 1 for size in x._shape):
        raise ShapeError(f"{name}: the tensor must have one element, but has shape {[*x._shape]}.")
    return reshape(x, shape=())


def _whole(number: Any) -> Any:
    """A float that is still open is taken to be whole."""
    is_whole = number.is_integer() if type(number) is float else isinstance(number, float)
    return math.trunc(number) if is_whole else number


def as_int(name: str, value: Any) -> int:
    """A Python int from an int, a NumPy integer, or a tensor that holds one whole number."""
    value = lone(name, value) if isinstance(value, Tensor) else value
    try:
        number = _whole(value._array().item()) if isinstance(value, Tensor) else value
        return number if type(number) is Dim else operator.index(number)
    except (TypeError, ValueError):
        raise TypeError(f"{name}: expected an integer, but got {value!r}.") from None


def as_ints(name: str, values: Any) -> Shape:
    """Python ints from one integer, a tensor of them, or a sequence of either."""
    if isinstance(values, (list, tuple)) and _ONLY_INT.issuperset(map(type, values)):
        return tuple(values)
    if isinstance(values, Tensor):
        values = list(map(_whole, values._array().ravel().tolist()))
    if isinstance(values, np.ndarray):
        values = values.ravel().tolist()
    if not isinstance(values, (list, tuple, range)):
        values = [values]
    return tuple([value if type(value) is int else as_int(name, value) for value in values])


def as_axis(name: str, axis: Any, rank: int) -> int:
    """`axis` counted from the front. A 0-d tensor accepts 0 and -1, both giving 0."""
    axis, limit = axis if type(axis) is int else int(as_int(name, axis)), rank or 1
    if not -limit <= axis < limit:
        raise OutOfRangeError(f"{name}: axis {axis} is out of range for a tensor of {rank} axes.")
    return axis % limit


def as_axes(name: str, axes: Any, rank: int) -> Shape:
    """Distinct axes in ascending order. None or an empty list means all."""
    if axes is None:
        return tuple(range(rank))
    if type(axes) is int and rank:
        return (as_axis(name, axes, rank),)
    given = as_ints(name, axes)
    result = sorted({as_axis(name, axis, rank) for axis in given})
    if len(result) != len(given):
        raise ValueError(f"{name}: the axes {list(given)} repeat.")
    return tuple(result) if result and rank else tuple(range(rank))
