"""Products of *levels*: the small whole numbers of a quantised model. Their sums are exact.

One operand holds them in int16 or int8, and the weight as floats. Neither may exceed `HIGHEST` in
size, and beside int8 the weight must fit that too.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.dtypes import FLOATING, int8, int16
from .._core.primitive import Primitive
from .._core.shapes import Spec, common_dtype, require
from .._core.tensor import Tensor
from .convolution import conv
from .elementwise import Elementwise, cast
from .matmul import matmul

HIGHEST = 128


def _infer_levels(x: Spec) -> Spec:
    common_dtype(FLOATING, x)
    return Spec(x.shape, int16)


def _on_levels(product: Primitive) -> Primitive:
    def infer(x: Spec, weight: Spec, **params: Any) -> Spec:
        require(x.dtype in (int8, int16), "the first operand must be int8 or int16")
        return product.infer(Spec(x.shape, common_dtype(FLOATING, weight)), weight, **params)

    def decomposition(x: Tensor, weight: Tensor, **params: Any) -> Tensor:
        return product(cast(x, dtype=weight.dtype), weight, **params)

    return Primitive(
        f"level_{product.name}", "x weight -> out", infer=infer, decomposition=decomposition
    )


to_levels = Elementwise(  # NaN becomes 0.
    "to_levels",
    "x -> out",
    infer=_infer_levels,
    reference=lambda x: np.rint(np.nan_to_num(x).clip(-HIGHEST, HIGHEST)).astype(np.int16),
)
level_conv, level_matmul = map(_on_levels, (conv, matmul))
