"""Making tensors: constants, ranges, grids, triangles and copies."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from typing_extensions import Unpack

from .._autograd.writes import write
from .._core import dtypes
from .._core.devices import placed
from .._core.dims import is_open, larger, smaller, surely
from .._core.dtypes import DType, DTypeLike, array_of, float64, int64
from .._core.errors import ShapeError
from .._core.shapes import Shape
from .._core.spans import span
from .._core.tensor import Tensor
from .._primitives import elementwise
from .._primitives.elementwise import astype, like, promoted, where
from .._primitives.linalg import notation
from .._primitives.movement import (
    broadcast,
    copy,
    diagonal,
    embed,
    iota,
    reshape,
    rows_and_columns,
    select,
    transpose,
)
from .._primitives.reduction import nonzero
from .arguments import aliases, as_int, in_place, method, tensor_argument
from .conversion import unwrapped
from .hints import IntLike, ScalarLike, ShapeLike
from .operands import as_number, as_scalar, as_shape, dtype_or, flattened, loose_sizes
from .results import Options, created, deliver, near, synonym

__all__ = [
    "arange", "assign", "clone", "complex", "diag", "diagflat", "empty",
    "empty_like", "eye", "full", "full_like", "linspace", "logspace", "meshgrid", "ones",
    "ones_like", "polar", "tril", "tril_", "tril_indices", "triu", "triu_", "triu_indices",
    "zeros", "zeros_like",
]  # fmt: skip


def _full(name: str, shape: Shape, value: Any, dtype: DType, options: Options) -> Tensor:
    scalar = as_scalar(name, float(value) if isinstance(value, str) else value, dtype)
    return created(name, copy(broadcast(scalar, shape=shape)), options)


@aliases(size="shape")
def full(
    shape: ShapeLike,
    fill_value: ScalarLike | str,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """A tensor of `fill_value`. Without `dtype`, even an integer gives the default float."""
    default = None
    if isinstance(fill_value, (bool, np.bool_)):
        default = dtypes.bool_
    elif isinstance(fill_value, (builtins.complex, np.complexfloating)):
        default = dtypes.complex128
    return _full("full", as_shape("full", shape), fill_value, dtype_or(dtype, default), options)


@aliases(input="x")
def full_like(
    x: Tensor,
    fill_value: ScalarLike | str,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """A tensor of `fill_value` with the shape, and by default the dtype, of `x`."""
    shape = tensor_argument("full_like", x)._shape
    return _full("full_like", shape, fill_value, dtype_or(dtype, x.dtype), near(x, options))


@method
def new_full(
    x: Tensor,
    size: ShapeLike,
    fill_value: ScalarLike | str,
    *,
    dtype: DTypeLike | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """A tensor of `fill_value` with, by default, the dtype of `x`."""
    shape = as_shape("new_full", size)
    return _full("new_full", shape, fill_value, dtype_or(dtype, x.dtype), near(x, options))


class _Plain(Protocol):
    def __call__(
        self,
        shape: ShapeLike,
        dtype: DTypeLike | None = None,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> Tensor: ...


class _Similar(Protocol):
    def __call__(
        self,
        x: Tensor,
        dtype: DTypeLike | None = None,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> Tensor: ...


def _constant_family(word: str, value: int) -> tuple[_Plain, _Similar]:
    """The functions `word` and `word_like`. The method `new_word` is attached as well."""

    def plain(
        shape: ShapeLike,
        dtype: DTypeLike | None = None,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> Tensor:
        return _full(word, as_shape(word, shape), value, dtype_or(dtype), options)

    def similar(
        x: Tensor,
        dtype: DTypeLike | None = None,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> Tensor:
        shape = tensor_argument(similar.__name__, x)._shape
        return _full(similar.__name__, shape, value, dtype_or(dtype, x.dtype), near(x, options))

    def new(
        x: Tensor, *size: Any, dtype: DTypeLike | None = None, **options: Unpack[Options]
    ) -> Tensor:
        return sized(*size, dtype=dtype_or(dtype, x.dtype), **near(x, options))

    plain.__name__ = plain.__qualname__ = word
    plain.__doc__ = f"A tensor of `shape` in which every element is {value}."
    similar.__name__ = similar.__qualname__ = f"{word}_like"
    similar.__doc__ = f"`{word}` with the shape, and by default the dtype, of `x`."
    sized: Callable[..., Tensor] = loose_sizes(plain)
    synonym(f"new_{word}", new)
    return sized, aliases(input="x")(similar)


zeros, zeros_like = _constant_family("zeros", 0)
ones, ones_like = _constant_family("ones", 1)
empty, empty_like = _constant_family("empty", 0)  # Zeros, so that no run depends on stale memory.


@method
def fill_(x: Tensor, value: ScalarLike) -> Tensor:
    """Set every element of `x` to `value`."""
    write(x, as_scalar("fill_", value, x.dtype))
    return x


@method
def zero_(x: Tensor) -> Tensor:
    """Set every element of `x` to zero."""
    return fill_(x, 0)


def step_count(start: float, end: float, step: float, dtype: DType) -> float:
    """In the result's precision, so that rounding adds no element that equals `end`."""
    if is_open((start, end, step)):
        return (end - start) / step
    real = np.float32 if dtypes.widened(dtype) is dtypes.float32 else np.float64
    return float((real(end) - real(start)) / real(step))


def arange(
    start: ScalarLike = 0,
    end: ScalarLike | None = None,
    step: ScalarLike = 1,
    dtype: DTypeLike | None = None,
    *,
    name: str | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """The numbers from `start` up to, but not including, `end`, or from 0 up to a lone `start`."""
    given = (0, start, step) if end is None else (start, end, step)
    start, end, step = numbers = [as_number("arange", value) for value in given]
    whole = all(isinstance(number, int) for number in numbers)
    dtype = dtype_or(dtype, int64 if whole else None)
    if step == 0 or not all(is_open(n) or math.isfinite(n) for n in numbers):
        raise ValueError(f"arange: cannot count from {start} to {end} in steps of {step}.")
    size = -((start - end) // step) if whole else math.ceil(step_count(start, end, step, dtype))
    values = astype(iota(size=larger(size, 0)), int64 if whole else float64)
    values = values if surely(step == 1) else values * step
    return created(
        "arange", astype(values if surely(start == 0) else values + start, dtype), options
    )


def _evenly_spaced(name: str, start: float, stop: float, num: Any) -> Tensor:
    (count,) = as_shape(name, as_int(name, num))
    steps, step = astype(iota(size=count), float64), (stop - start) / larger(count - 1, 1)
    return where(steps < count / 2, start + steps * step, stop - (count - 1 - steps) * step)


@aliases(end="stop", steps="num")
def linspace(
    start: ScalarLike,
    stop: ScalarLike,
    num: IntLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`, both included."""
    dtype = dtype_or(dtype)
    convert: Any = math.trunc if dtype._kind == "int" else lambda number: number * 1.0
    first, last = (convert(as_number("linspace", value)) for value in (start, stop))
    return created("linspace", astype(_evenly_spaced("linspace", first, last, num), dtype), options)


def logspace(
    start: ScalarLike,
    stop: ScalarLike,
    num: IntLike,
    base: ScalarLike = 10.0,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`base` to the power of `linspace(start, stop, num)`."""
    first, last, base = (as_number("logspace", value) for value in (start, stop, base))
    return placed(astype(base ** _evenly_spaced("logspace", first, last, num), dtype_or(dtype)))


@aliases(n="num_rows", m="num_columns")
def eye(
    num_rows: IntLike,
    num_columns: IntLike | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """A matrix with ones on the diagonal and zeros elsewhere."""
    rows, columns = as_shape("eye", [num_rows, num_rows if num_columns is None else num_columns])
    on_diagonal = elementwise.equal(*rows_and_columns(rows, columns))
    return created("eye", astype(on_diagonal, dtype_or(dtype)), options)


def _triangle(name: str, x: Tensor, offset: Any, part: Callable[[Tensor, int], Tensor]) -> Tensor:
    if tensor_argument(name, x).ndim < 2:
        raise ShapeError(f"{name}: expected at least 2 axes, but got shape {list(x._shape)}.")
    return part(x, as_int(name, offset))


@method
@aliases(input="x")
def tril(
    x: Tensor, diagonal: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`x` with zeros above `diagonal`, in its last two axes."""
    return deliver(_triangle("tril", x, diagonal, notation.tril), out)


@method
@aliases(input="x")
def triu(
    x: Tensor, diagonal: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`x` with zeros below `diagonal`, in its last two axes."""
    return deliver(_triangle("triu", x, diagonal, notation.triu), out)


tril_ = method(in_place(tril))
triu_ = method(in_place(triu))


def tril_indices(row: int, col: int | None, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The rows, and under them the columns, of the elements that `tril` keeps."""
    return _positions(tril(ones([row, row if col is None else col], "bool"), offset), dtype)


def triu_indices(
    row: int, col: int | None = None, offset: int = 0, dtype: DTypeLike = "int64"
) -> Tensor:
    """The rows, and under them the columns, of the elements that `triu` keeps."""
    return _positions(triu(ones([row, row if col is None else col], "bool"), offset), dtype)


def _positions(mask: Tensor, dtype: DTypeLike) -> Tensor:
    return astype(copy(transpose(nonzero(mask), axes=(1, 0))), dtypes.as_dtype(dtype))


@method
def diag(x: Tensor, offset: int = 0, padding_value: float = 0, name: str | None = None) -> Tensor:
    """A matrix with the vector `x` on the diagonal `offset`, or that diagonal of a matrix."""
    offset = as_int("diag", offset)
    top, left = max(-offset, 0), max(offset, 0)
    if tensor_argument("diag", x).ndim == 2:
        count = larger(smaller(x._shape[0] - top, x._shape[1] - left), 0)
        return copy(diagonal(select(x, region=(span(top, top + count), span(left, left + count)))))
    if x.ndim > 2:
        raise ShapeError(f"diag: expected a vector or a matrix, but got shape {list(x._shape)}.")
    x = flattened(x)
    size = x._shape[0] + abs(offset)
    by_column = embed(x, shape=(size,), regions=((span(left, left + x._shape[0]),),))
    on_diagonal = elementwise.equal(*rows_and_columns(size, size, offset))
    return where(on_diagonal, by_column, like(x, padding_value))


@method
def diagflat(x: Tensor, offset: int = 0, name: str | None = None) -> Tensor:
    """The matrix with all the elements of `x` on the diagonal `offset`."""
    return diag(flattened(tensor_argument("diagflat", x)), offset)


def meshgrid(*args: Any, indexing: str | None = "ij", name: str | None = None) -> list[Tensor]:
    """One grid per vector, which varies along that vector's axis. "xy" swaps the first two axes."""
    vectors = args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args
    if indexing not in ("ij", "xy", None):
        raise ValueError(f"meshgrid: indexing must be 'ij' or 'xy', but got {indexing!r}.")
    if any(tensor_argument("meshgrid", x).ndim > 1 for x in vectors):
        shapes = [list(x._shape) for x in vectors]
        raise ShapeError(f"meshgrid: expected vectors, but got the shapes {shapes}.")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = tuple(math.prod(vectors[axis]._shape) for axis in axes)
    lines = [(shape[axis], *[1] * (len(axes) - 1 - axis)) for axis in axes]
    return [copy(broadcast(reshape(x, shape=s), shape=shape)) for x, s in zip(vectors, lines)]


@method
@aliases(input="x")
def clone(x: Tensor, name: str | None = None) -> Tensor:
    """A copy of `x` through which gradients flow."""
    return copy(tensor_argument("clone", x))


def assign(x: Any, output: Tensor | None = None) -> Tensor:
    """A copy of a tensor, an array, a list or a number, stored in `output` if there is one."""
    if not isinstance(x, Tensor):
        array = array_of([x] if np.isscalar(x) else unwrapped(x))
        x = elementwise.as_operand(array)
    return deliver(copy(x), output)


def complex(
    real: Tensor, imag: Tensor, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The complex numbers `real + imag * 1j`."""
    return deliver(elementwise.make_complex(*promoted("complex", real, imag)), out)


@method
def polar(
    abs: Tensor, angle: Tensor, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The complex numbers with the given magnitudes and angles."""
    abs, angle = promoted("polar", abs, angle)
    return complex(abs * elementwise.cos(angle), abs * elementwise.sin(angle), out=out)
