"""Primitives that overwrite a tensor, or a view of one."""

from __future__ import annotations

import numpy as np

from .._core.dtypes import ANY
from .._core.pending import Looks, viewed
from .._core.primitive import Primitive
from .._core.shapes import Spec, broadcasts_to, common_dtype, require


def _infer_store(target: Spec, value: Spec) -> Spec:
    common_dtype(ANY, target, value)
    fits = broadcasts_to(value.shape, target.shape)
    require(fits, "the value must broadcast to the shape of the target")
    return target


store = Primitive(
    "assign",
    "target value -> out",
    infer=_infer_store,
    reference=np.copyto,
    vjp=[None, lambda g: g],
    overwrites=(0,),
)


def _infer_put(whole: Spec, part: Spec, *, looks: Looks) -> Spec:
    spec = whole
    for primitive, settings in looks:
        spec = primitive.infer(spec, **dict(settings))
    require(spec == part, "the part must fill the view")
    return whole


def _put(whole: np.ndarray, part: np.ndarray, *, looks: Looks) -> None:
    target = whole if viewed(whole, looks) is not None else whole.copy()
    np.copyto(viewed(target, looks), part)
    if target is not whole:
        np.copyto(whole, target)


put = Primitive(  # The whole, with the view at the end of `looks` replaced.
    "put", "whole part -> out", infer=_infer_put, reference=_put, overwrites=(0,), moves_only=True
)
