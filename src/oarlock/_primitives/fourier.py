"""Discrete Fourier transforms over `axes`, of `s` points along each."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import dtypes
from .._core.dtypes import FLOATING
from .._core.primitive import Primitive, Rule
from .._core.shapes import Shape, Spec, common_dtype
from .._core.tensor import Tensor
from .elementwise import like, where
from .linalg.notation import complex_dtype
from .movement import iota, reshape

# A transform's adjoint is the opposite transform under this norm.
DUAL = {"backward": "forward", "forward": "backward", "ortho": "ortho"}


def _with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _infer_full(x: Spec, **settings: Any) -> Spec:
    return Spec(x.shape, common_dtype(("complex",), x))


def _infer_half(x: Spec, *, s: Shape, axes: Shape, norm: str) -> Spec:
    dtype = complex_dtype(common_dtype(FLOATING, x))
    return Spec(_with_size(x.shape, axes[-1], s[-1] // 2 + 1), dtype)


def _infer_real(x: Spec, *, s: Shape, axes: Shape, norm: str) -> Spec:
    dtype = dtypes.real_part(common_dtype(("complex",), x))
    return Spec(_with_size(x.shape, axes[-1], s[-1]), dtype)


def _multiplicity(half: Tensor, size: int, axis: int) -> Tensor:
    """How many of `size` frequencies each one in half a real signal's spectrum stands for."""
    frequency = reshape(
        iota(size=size // 2 + 1), shape=(size // 2 + 1, *[1] * (half.ndim - 1 - axis))
    )
    return where((frequency > 0) & (2 * frequency < size), like(half, 2), like(half, 1))


def _define(name: str, infer: Rule, vjp: Rule) -> Primitive:
    def reference(x: np.ndarray, **settings: Any) -> np.ndarray:
        import scipy.fft

        return getattr(scipy.fft, name)(x, **settings)

    return Primitive(name, infer=infer, reference=reference, vjp=[vjp])


def _half_vjp(g: Tensor, s: Shape, axes: Shape, norm: str) -> Tensor:
    return irfftn(g / _multiplicity(g, s[-1], axes[-1]), s=s, axes=axes, norm=DUAL[norm])


def _real_vjp(g: Tensor, s: Shape, axes: Shape, norm: str) -> Tensor:
    half = rfftn(g, s=s, axes=axes, norm=DUAL[norm])
    return half * _multiplicity(half, s[-1], axes[-1])


fftn: Primitive = _define(
    "fftn", _infer_full, lambda g, s, axes, norm: ifftn(g, s=s, axes=axes, norm=DUAL[norm])
)
ifftn: Primitive = _define(
    "ifftn", _infer_full, lambda g, s, axes, norm: fftn(g, s=s, axes=axes, norm=DUAL[norm])
)
rfftn: Primitive = _define("rfftn", _infer_half, _half_vjp)
irfftn: Primitive = _define("irfftn", _infer_real, _real_vjp)
