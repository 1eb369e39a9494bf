"""The host's back end while a profiler records."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from .._core.dtypes import BY_NUMPY
from .._core.primitive import Primitive
from .._core.shapes import Spec
from .._core.state import Backend, called, state, using
from .._ir import timing


def _specs(arrays: Sequence[Any]) -> list[Spec]:
    return [Spec(array.shape, BY_NUMPY[array.dtype]) for array in arrays]


class TimedHost:
    compiling_host = None
    recall = staticmethod(called)

    def __init__(self, host: Backend) -> None:
        self._host = host

    def __getattr__(self, name: str) -> Any:
        return getattr(self._host, name)

    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        return self._timed(self._host.run, primitive, arrays, params)

    def update(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> None:
        self._timed(self._host.update, primitive, arrays, params)

    def _timed(self, method: Any, primitive: Primitive, arrays: list[Any], params: Any) -> Any:
        with using(self._host):  # The calls that this one makes in turn are part of it.
            start = time.perf_counter_ns()
            results = method(primitive, arrays, params)
            end = time.perf_counter_ns()
        made = results if type(results) is tuple else [results]
        if results is None:
            made = [arrays[position] for position in primitive.overwrites]
        work = timing.work_of_call(primitive, _specs(arrays), _specs(made), params, state.layer)
        timing.report(work, start, end)
        return results
