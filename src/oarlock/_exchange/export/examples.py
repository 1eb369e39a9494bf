"""Inputs for tracing a function of which only the input specs are known."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..._core.tensor import Tensor, wrap
from ...static import InputSpec

_BATCHES = (2, 3, 5, 4)
# Sizes for the other axes. Irregular ones show most, but some networks need round or small ones.
_SERIES = (
    (67, 101, 139, 83),
    (64, 128, 192, 96),
    (224, 256, 320, 288),
    (19, 23, 37, 29),
    (16, 32, 48, 64),
    (5, 7, 8, 6),
)
_MODEST = 1 << 17  # Positions in one input. Volumes try the smaller series first.


def _sizes(spec: InputSpec, series: Sequence[int], sample: int, shifts: Sequence[int]) -> list[int]:
    def open_size(axis: int) -> int:
        sizes = series if axis else _BATCHES
        return sizes[(sample + (shifts[axis] if axis else 0)) % len(sizes)]

    return [open_size(axis) if size < 0 else size for axis, size in enumerate(spec.shape)]


def _filled(spec: InputSpec, shape: list[int], rng: np.random.Generator) -> Tensor:
    assert spec.dtype is not None
    is_inexact = spec.dtype._kind in ("float", "complex")
    values = rng.standard_normal(shape) if is_inexact else np.ones(shape)  # An id, mask or length.
    return wrap(np.asarray(values).astype(spec.dtype._numpy))


def candidates(specs: Sequence[InputSpec]) -> Iterator[list[list[Tensor]]]:
    """Sets of samples, the most telling first. In those, axes have sizes of their own."""
    seen, rng = [], np.random.default_rng(0)
    axes = max((spec.shape[1:].count(-1) for spec in specs), default=0)
    for series in sorted(_SERIES, key=lambda series: max(series) ** axes > _MODEST):
        for by_input, by_axis in ((1, 1), (0, 1), (0, 0)):
            shapes = [
                [
                    _sizes(
                        spec,
                        series,
                        k,
                        [i * by_input + a * by_axis for a in range(len(spec.shape))],
                    )
                    for i, spec in enumerate(specs)
                ]
                for k in range(len(series))
            ]
            if shapes not in seen:
                seen.append(shapes)
                yield [[_filled(*pair, rng) for pair in zip(specs, each)] for each in shapes]
