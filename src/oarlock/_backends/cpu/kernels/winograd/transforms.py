"""The transforms along one axis. They work on a kernel's values and on arrays alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...codegen.ir import Value

PATCH, SPAN, PLANES = 4, 6, 36
# Polynomials are evaluated at 0, ±A, ±B and infinity. These round far better than ±1 and ±2.
_A, _B = 0.625, 1.5
_SCALES = (1 / (_A * _B) ** 2, 0.5 / (_A**2 * (_A**2 - _B**2)), 0.5 / (_B**2 * (_B**2 - _A**2)))


def _sum(x: Any, factor: float, y: Any) -> Any:
    return x.multiply_add(factor, y) if isinstance(x, Value) else x * factor + y


def from_inputs(d: Sequence[Any]) -> list[Any]:
    ends = [_sum(d[i], (_A * _B) ** 2, _sum(d[i + 2], -(_A**2) - _B**2, d[i + 4])) for i in (0, 1)]
    middle: list[Any] = []
    for point, other in ((_A, _B), (_B, _A)):
        even, odd = _sum(d[2], -(other**2), d[4]), _sum(d[1], -(other**2), d[3])
        middle += _sum(odd, point, even), _sum(odd, -point, even)
    return [ends[0], *middle, ends[1]]


def evaluated(terms: Sequence[Any]) -> list[Any]:
    """A polynomial of three or four terms, at the six points."""
    middle: list[Any] = []
    for point in (_A, _B):
        even = _sum(terms[2], point**2, terms[0])
        odd = _sum(terms[3], point**2, terms[1]) if len(terms) == 4 else terms[1]
        middle += _sum(odd, point, even), _sum(odd, -point, even)
    return [terms[0], *middle, terms[-1]]


def gathered(m: Sequence[Any], count: int) -> list[Any]:
    """The transpose of `evaluated`, for `count` terms."""
    sums, differences = (m[1] + m[2], m[3] + m[4]), (m[1] - m[2], m[3] - m[4])
    terms = [m[0] + sums[0] + sums[1]]
    for power in range(1, count):
        near, far = differences if power % 2 else sums
        rest = _sum(far, _B**power, m[5]) if power == count - 1 else far * _B**power
        terms.append(_sum(near, _A**power, rest))
    return terms


def scaled(m: Sequence[Any]) -> list[Any]:
    return [*(x * _SCALES[(i + 1) // 2] for i, x in enumerate(m[:5])), m[5]]


def squared(transform: Callable[[Sequence[Any]], list[Any]], values: Sequence[Any]) -> list[Any]:
    """`transform` along both axes of a row-major square."""
    size = round(len(values) ** 0.5)
    columns = [transform(values[column::size]) for column in range(size)]
    return [value for row in zip(*columns) for value in transform(row)]


def filter_planes(*taps: Any) -> list[Any]:
    return squared(lambda g: scaled(evaluated(g)), taps)
