"""Discrete Fourier transforms.

`norm` says which direction divides by the number of points: "backward", "forward", or "ortho" for
both by its root. A size cuts the input short or pads it with zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from typing_extensions import Unpack

from ._core import dtypes
from ._core.dims import same_shape, smaller
from ._core.dtypes import INTEGRAL, DTypeLike
from ._core.errors import DTypeError, ShapeError
from ._core.primitive import Primitive
from ._core.shapes import Shape
from ._core.spans import span
from ._core.tensor import Tensor
from ._ops import operators as _operators
from ._ops.arguments import aliases, as_axes, as_axis, as_int, as_ints, tensor_argument
from ._ops.operands import dtype_or, inexact, widen
from ._ops.permuting import roll
from ._ops.results import Options, created, deliver
from ._primitives import fourier
from ._primitives.elementwise import astype
from ._primitives.linalg.notation import complex_dtype, conjugate
from ._primitives.movement import embed, iota, select

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2", "hfftn", "ifft", "ifft2",
    "ifftn", "ifftshift", "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2",
    "rfftfreq", "rfftn",
]  # fmt: skip

_Transform = Callable[..., Tensor]


def _fitted(x: Tensor, sizes: Shape, axes: Shape) -> Tensor:
    """`x`, cut short or padded with zeros to `sizes` along `axes`."""
    wanted = dict(zip(axes, sizes))
    shape = tuple(wanted.get(axis, size) for axis, size in enumerate(x._shape))
    if same_shape(shape, x._shape):
        return x
    region = tuple(map(span, map(smaller, shape, x._shape)))
    x = select(x, region=region)
    return x if same_shape(shape, x._shape) else embed(x, shape=shape, regions=(region,))


def _transform(
    name: str, primitive: Primitive, hermitian: bool, x: Tensor, s: Any, axes: Any, norm: str | None
) -> Tensor:
    x, norm = widen(inexact(name, x)), norm or "backward"
    if norm not in fourier.DUAL:
        raise ValueError(f"{name}: norm must be 'backward', 'forward' or 'ortho', not {norm!r}.")
    sizes = None if s is None else as_ints(name, s)
    axes = range(-len(sizes or x._shape), 0) if axes is None else axes
    axes = tuple(as_axis(name, axis, x.ndim) for axis in as_ints(name, axes))
    if not x.ndim or not len(sizes or axes) == len(axes) == len(set(axes)) > 0:
        raise ShapeError(
            f"{name}: shape {list(x._shape)} has no distinct axes {list(axes)} for the sizes {s}."
        )
    if sizes is None:
        sizes = tuple(x._shape[axis] for axis in axes)
        sizes = (*sizes[:-1], 2 * sizes[-1] - 2) if primitive is fourier.irfftn else sizes
    if any(size < 1 for size in sizes):
        raise ShapeError(f"{name}: each axis needs at least one point, but got {list(sizes)}.")
    if primitive is not fourier.rfftn:
        x = astype(x, complex_dtype(x.dtype))
    elif x.dtype._kind == "complex":
        raise DTypeError(f"{name}: expected a real tensor, but got {x.dtype._label}.")
    x = _fitted(
        x, (*sizes[:-1], sizes[-1] // 2 + 1) if primitive is fourier.irfftn else sizes, axes
    )
    if hermitian:  # The real side is the spectrum, so the direction is the opposite one.
        return conjugate(primitive(conjugate(x), s=sizes, axes=axes, norm=fourier.DUAL[norm]))
    return primitive(x, s=sizes, axes=axes, norm=norm)


def _family(
    label: str, primitive: Primitive, what: str, hermitian: bool = False
) -> Sequence[_Transform]:
    """The transforms along one axis, two axes and any axes."""

    def one(
        x: Tensor,
        n: int | None = None,
        axis: int = -1,
        norm: str = "backward",
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        sizes, axes = None if n is None else [n], [-1 if axis is None else axis]
        return deliver(_transform(label, primitive, hermitian, x, sizes, axes, norm), out)

    def several(suffix: str, default_axes: Any) -> _Transform:
        def function(
            x: Tensor,
            s: Sequence[int] | None = None,
            axes: Sequence[int] | None = default_axes,
            norm: str = "backward",
            name: str | None = None,
            *,
            out: Tensor | None = None,
        ) -> Tensor:
            if default_axes and axes is not None and len(axes) != 2:
                raise ValueError(f"{label}2: expected two axes, but got {list(axes)}.")
            return deliver(_transform(label + suffix, primitive, hermitian, x, s, axes, norm), out)

        return named(function, suffix, "two axes" if default_axes else "several axes", dim="axes")

    def named(function: _Transform, suffix: str, where: str, dim: str) -> _Transform:
        function.__name__ = function.__qualname__ = label + suffix
        function.__doc__ = f"{what}, along {where}."
        return aliases(input="x", dim=dim)(function)

    return named(one, "", "one axis", dim="axis"), several("2", (-2, -1)), several("n", None)


fft, fft2, fftn = _family("fft", fourier.fftn, "The spectrum of a signal")
ifft, ifft2, ifftn = _family("ifft", fourier.ifftn, "The signal that has a spectrum")
rfft, rfft2, rfftn = _family("rfft", fourier.rfftn, "Half the spectrum of a real signal")
irfft, irfft2, irfftn = _family("irfft", fourier.irfftn, "The real signal from half its spectrum")
hfft, hfft2, hfftn = _family("hfft", fourier.irfftn, "The real spectrum from half its signal", True)
ihfft, ihfft2, ihfftn = _family("ihfft", fourier.rfftn, "Half the signal of a real spectrum", True)


def _frequencies(label: str, half: bool) -> _Transform:
    def function(
        n: int,
        d: float = 1.0,
        dtype: DTypeLike | None = None,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> Tensor:
        n = as_int(label, n)
        if n < 1 or d == 0:
            raise ValueError(f"{label}: expected n > 0 and d != 0, but got {n} and {d}.")
        cycles = iota(size=n // 2 + 1) if half else (iota(size=n) + n // 2) % n - n // 2
        dtype = dtype_or(dtype)
        dtype = dtypes.float32 if dtype._kind in INTEGRAL else dtype
        return created(label, astype(astype(cycles, dtypes.float64) / (n * d), dtype), options)

    function.__name__ = function.__qualname__ = label
    function.__doc__ = f"The frequencies that `{label[:-4]}` gives for `n` points, `d` apart."
    return function


fftfreq, rfftfreq = _frequencies("fftfreq", half=False), _frequencies("rfftfreq", half=True)


def _shifted(name: str, x: Tensor, axes: Any, direction: int) -> Tensor:
    axes = as_axes(name, axes, tensor_argument(name, x).ndim)
    return roll(x, [direction * (x._shape[axis] // 2) for axis in axes] or 0, axes)


@aliases(input="x", dim="axes")
def fftshift(x: Tensor, axes: Any = None, name: str | None = None) -> Tensor:
    """A spectrum with frequency zero moved to the middle of `axes`, or of every axis."""
    return _shifted("fftshift", x, axes, 1)


@aliases(input="x", dim="axes")
def ifftshift(x: Tensor, axes: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", x, axes, -1)


_operators.make_composites(__name__)
