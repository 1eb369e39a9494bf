"""Random numbers that are drawn by rejection, and the gradient of a gamma variate."""

from __future__ import annotations

from typing import NoReturn

import numpy as np

from .._core.dtypes import DType
from .._core.primitive import Primitive
from .._core.shapes import Spec, broadcast_shapes


def _draw(key: np.ndarray, *parameters: np.ndarray, family: str, dtype: DType) -> np.ndarray:
    source = np.random.Generator(np.random.Philox(key=key.view(np.uint64)))
    try:
        return getattr(source, family)(*parameters)
    except ValueError as error:
        raise ValueError(f"{family}: a parameter is out of range ({error}).") from None


variate = Primitive(  # By rejection, so two uniform numbers key a stream of any length.
    "variate",
    infer=lambda key, *given, family, dtype: Spec(
        broadcast_shapes(*(x.shape for x in given)), dtype
    ),
    reference=_draw,
    fallible=True,
)


def _drift_reference(shape: np.ndarray, x: np.ndarray) -> np.ndarray:
    """How fast the variate `x` moves with `shape` while its quantile stays fixed.

    This is the implicit gradient of Figurnov, Mohamed and Mnih (2018). The distribution function's
    derivative is a central difference, taken in whichever tail is smaller.
    """
    from scipy import special

    step = 1e-5 * np.sqrt(shape)
    lower = special.gammainc(shape - step, x) - special.gammainc(shape + step, x)
    upper = special.gammaincc(shape + step, x) - special.gammaincc(shape - step, x)
    density = np.exp(special.xlogy(shape - 1, x) - x - special.gammaln(shape))
    return np.where(x < shape, lower, upper) / (2 * step * density)


def _no_second_derivative() -> NoReturn:
    raise NotImplementedError("rsample: a gamma variate has only a first derivative by its shape.")


gamma_drift = Primitive(
    "gamma_drift",
    "shape x -> out",
    infer=lambda shape, x: x,
    reference=_drift_reference,
    vjp=_no_second_derivative,
)
gamma_following = Primitive(  # `x`, as a function of the `shape` that it was drawn with.
    "gamma_following",
    "shape x -> out",
    infer=lambda shape, x: x,
    reference=lambda shape, x: x.copy(),
    vjp=[lambda g, shape, out: g * gamma_drift(shape, out), None],
)
