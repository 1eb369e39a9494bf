"""Which sizes of a call's tensors its `input_spec` leaves open."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._core.tensor import Tensor
from .._tracing.input_spec import InputSpec


def _paired(spec: Any, value: Any) -> Iterator[tuple[InputSpec, Tensor]]:
    if isinstance(spec, InputSpec) and isinstance(value, Tensor):
        yield spec, value
    elif isinstance(spec, dict) and isinstance(value, dict):
        for key in spec.keys() & value.keys():
            yield from _paired(spec[key], value[key])
    elif isinstance(spec, (list, tuple)) and isinstance(value, (list, tuple)):
        for pair in zip(spec, value):
            yield from _paired(*pair)


class OpenAxes:
    """As in Paddle, a tensor that does not fit its spec is accepted. It is traced for itself."""

    def __init__(self, function: Callable[..., Any], specs: Sequence[Any]) -> None:
        self._specs = specs
        self._names = list(inspect.signature(function).parameters) if specs else []

    def of(
        self, args: Sequence[Any], kwargs: dict[str, Any], tensors: Sequence[Tensor]
    ) -> list[frozenset[int]]:
        values = [*args, *(kwargs.get(name) for name in self._names[len(args) :])]
        found = {
            id(x): frozenset(axis for axis, size in enumerate(spec.shape) if size < 0)
            for spec, x in _paired(self._specs, values)
            if len(spec.shape) == x.ndim
        }
        return [found.get(id(x), frozenset()) for x in tensors]
