"""Rules for products, convolutions, recurrent layers and linear algebra.

16-bit operands of a product stay narrow, for a device's matrix units, and are summed in float32.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ...._core.dtypes import BY_NUMPY, widened
from ...._core.shapes import Shape
from ...._core.tensor import Tensor
from ...._primitives.convolution import Geometry
from ...._primitives.differentiation import pullback
from ...._primitives.recurrent import CELLS, Cell
from .evaluation import expand, lowers, target, wide


def _factor(x: Any) -> Any:
    return wide(x) if x.dtype.itemsize < 2 else x


def _precision(x: Any, allows_tf32: bool) -> lax.Precision:
    """By default a GPU rounds float32 factors to TF32. 16-bit ones lose nothing."""
    is_fast = x.dtype.itemsize <= 2 or (allows_tf32 and x.dtype == np.float32)
    return (
        lax.Precision.DEFAULT
        if is_fast and target.get().platform == "gpu"
        else lax.Precision.HIGHEST
    )


def product(x: Any, y: Any) -> Any:
    total = widened(BY_NUMPY[x.dtype])._numpy
    precision = _precision(_factor(x), target.get().numerics.has_tf32_products)
    return jnp.matmul(_factor(x), _factor(y), precision=precision, preferred_element_type=total)


@lowers("matmul", narrow=True)
def _matmul(x: Any, y: Any, *bias: Any, transpose_x: bool, transpose_y: bool) -> Any:
    x, y = x.mT if transpose_x else x, y.mT if transpose_y else y
    if x.dtype == bool:
        x, y = x.astype(np.int32), y.astype(np.int32)
    return functools.reduce(jnp.add, map(wide, bias), product(x, y))


def _convolve(x: Any, weight: Any, geometry: Geometry) -> Any:
    stride, padding, dilation, groups = geometry
    precision = _precision(x, target.get().numerics.has_tf32_convolutions)
    return lax.conv_general_dilated(
        x, weight, stride, padding, None, dilation, None, groups, precision=precision
    )


@lowers("conv", narrow=True)
def _conv(x: Any, weight: Any, *bias: Any, geometry: Geometry) -> Any:
    result = wide(_convolve(_factor(x), _factor(weight), geometry))
    return sum((wide(b).reshape(-1, *[1] * (x.ndim - 2)) for b in bias), result)


def transposed(function: Any, shape: Shape, g: Any) -> Any:
    if not g.size:
        return jnp.zeros(shape, g.dtype)
    return jax.linear_transpose(function, jax.ShapeDtypeStruct(shape, g.dtype))(g)[0]


@lowers("conv_transpose", narrow=True)
def _conv_input(g: Any, weight: Any, *, shape: Shape, geometry: Geometry) -> Any:
    return transposed(lambda x: _convolve(x, _factor(weight), geometry), shape, _factor(g))


@lowers("conv_weight_grad", narrow=True)
def _conv_weight(x: Any, g: Any, *, shape: Shape, geometry: Geometry) -> Any:
    return transposed(lambda weight: _convolve(_factor(x), weight, geometry), shape, _factor(g))


def _cell_gradients(*values: Tensor, cell: Cell) -> Sequence[Tensor | None]:
    grads, (active, *operands) = values[: cell.states], values[cell.states :]
    return pullback(functools.partial(cell.step, active), operands, grads, [True] * len(operands))


def _define_recurrent(name: str, cell: Cell) -> None:
    """A loop that XLA runs, since the decomposition would repeat the cell for every time step."""

    def gates(*projections: Any) -> list[Any]:
        return [part for each in projections for part in jnp.split(each, cell.gates, 1)]

    @lowers(name)
    def forward(inputs: Any, weight: Any, bias: Any, active: Any, *initial: Any) -> list[Any]:
        def step(states: list[Any], now: tuple[Any, Any]) -> tuple[Any, Any]:
            hidden = product(states[0], turned) + bias
            states = expand(cell.step, [now[1], *gates(now[0], hidden), *states])
            return states, [*states, hidden]

        turned = weight.T
        return lax.scan(step, list(initial), (inputs, active))[1]

    @lowers(f"{name}_grad")
    def backward(*values: Any, arity: int) -> list[Any]:
        count = cell.states
        grads, (inputs, weight, _, active, *initial) = values[:count], values[count : count + arity]
        *history, hidden = values[count + arity :]
        before = [jnp.concatenate([x[None], later[:-1]]) for x, later in zip(initial, history)]

        def step(carried: list[Any], now: Any) -> tuple[Any, Any]:
            given, projections, is_active, states = now
            totals = list(map(jnp.add, carried, given))
            operands = [*totals, is_active, *gates(*projections), *states]
            found = expand(_cell_gradients, operands, cell=cell)
            slopes = [jnp.concatenate(found[i : i + cell.gates], 1) for i in (0, cell.gates)]
            first, *others = found[2 * cell.gates :]
            return [first + product(slopes[1], weight), *others], slopes

        series = (grads, (inputs, hidden), active, before)
        carried, slopes = lax.scan(step, list(map(jnp.zeros_like, initial)), series, reverse=True)
        return [
            slopes[0],
            product(lax.collapse(slopes[1], 0, 2).T, lax.collapse(before[0], 0, 2)),
            slopes[1].sum((0, 1)),
            *carried,
        ]


for _name, _cell in CELLS.items():
    _define_recurrent(_name, _cell)

for _name in ("fftn", "ifftn", "rfftn", "irfftn"):
    lowers(_name, when=lambda axes, **_: len(axes) <= 3)(getattr(jnp.fft, _name))
lowers("det")(jnp.linalg.det)
lowers("slogdet")(lambda x: list(jnp.linalg.slogdet(x)))


@lowers("triangular_solve")
def _substitute(a: Any, b: Any, *, upper: bool, unit: bool) -> Any:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (jnp.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    return lax.linalg.triangular_solve(a, b, left_side=True, lower=not upper, unit_diagonal=unit)
