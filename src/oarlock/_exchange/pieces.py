"""Running a straight stretch of a program as one native call, whatever its sizes."""

from __future__ import annotations

import functools
import logging
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .._compiler.capturing import Capturing, Refusal
from .._compiler.open_sizes import OpenRecorder
from .._core.devices import HOST, Device, placed
from .._core.layouts import Layout
from .._core.pending import outline_of
from .._core.shapes import Shape, dense_strides
from .._core.signals import holding
from .._core.state import Backend, Executable, Host, open_to, using
from .._core.tensor import Tensor, wrap
from .._ir import timing
from .._ir.binding import GuardedSizes
from .._ir.graph import Graph

_SIZES_KEPT = 32
_MOST_TEMPLATES = 12  # A stretch that needs more depends on its exact sizes.
_BOUND_BITS = 12  # Open sizes are below a power of this many bits, which the planner may count on.
_log = logging.getLogger("oarlock.cpu")

# Of an array: its shape, the order of its axes in memory, and its dtype.
Form = tuple[Shape, Shape | None, np.dtype]
Template = Callable[..., Executable | None]  # From the open sizes, unless they fail its guards.


class NeedsPython(Exception):
    """The stretch needs Python at each run, as for a random draw or a list that changes."""


class _OpenCapturing(OpenRecorder, Capturing):
    pass


def _dense(array: np.ndarray) -> tuple[np.ndarray, Shape | None]:
    """`array`, copied unless it fills its memory, and the order of its axes unless row-major."""
    if array.flags.c_contiguous:
        return array, None
    order = tuple(sorted(range(array.ndim), key=lambda axis: -array.strides[axis]))
    return (array, order) if array.transpose(order).flags.c_contiguous else (array.copy(), None)


class Piece:
    """`function`, from tensors to tensors, compiled. It raises `Refusal` if that cannot be.

    An axis is open if `open_axes` says so, or once it has had two sizes. Without `open_axes`,
    every plan is made as one with open sizes would be, so that opening an axis changes no result.
    """

    def __init__(
        self,
        function: Callable[[list[Tensor]], list[Tensor]],
        host: Host,
        backend: Backend,
        device: Device,
        open_axes: set[tuple[int, int]] | None = None,
    ) -> None:
        self._function, self._host, self._backend, self._device = function, host, backend, device
        self._is_fixed = open_axes == set()
        self._open_axes, self._first = open_axes or set(), list[Shape]()
        self._templates: dict[Hashable, list[Template]] = {}
        self._lock = threading.Lock()
        self._executable = functools.lru_cache(_SIZES_KEPT)(self._compile)

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        if self._device == HOST:
            pairs = list(map(_dense, arrays))
            arrays, forms = [x for x, _ in pairs], [(x.shape, order, x.dtype) for x, order in pairs]
        else:
            forms = [(x.shape, None, x.dtype) for x in arrays]
        return self._executable(self._backend.epoch, timing.sink is None, *forms)(list(arrays))

    def forget_sizes(self) -> None:
        self._executable.cache_clear()

    def _captured(self, examples: list[Any]) -> Graph:
        capture = _OpenCapturing(self._host)
        try:
            with using(capture, capture):
                inputs = [wrap(capture.new_argument(example)) for example in examples]
                outputs = [y.clone() for y in self._function(inputs)]
            graph = capture.close([output._data for output in outputs], [])
            if capture.feeds or len(capture.arrays) > len(examples):
                raise NeedsPython
            return graph
        finally:
            capture.release()

    @holding
    def _compile(self, epoch: Hashable, may_be_open: bool, *forms: Form) -> Executable:
        is_empty = any(0 in shape for shape, _, _ in forms)
        if may_be_open and self._device == HOST and not (self._is_fixed or is_empty):
            with self._lock:
                found = self._from_template(epoch, forms)
            if found is not None:
                return found
        examples = [
            outline_of(shape, kind, dense_strides(shape, order)) for shape, order, kind in forms
        ]
        graph = self._captured(examples)
        if self._device != HOST:
            examples = [
                placed(wrap(np.empty(x.shape, x.dtype)), self._device)._data for x in examples
            ]
        return self._backend.compile(graph, examples, False)

    def _from_template(self, epoch: Hashable, forms: Sequence[Form]) -> Executable | None:
        shapes = [shape for shape, _, _ in forms]
        self._first = self._first or shapes
        limits: list[list[int]] = []  # Each size, or the negated bound of one that is open.
        numbers = []
        for position, (shape, first) in enumerate(zip(shapes, self._first)):
            limits.append(list(shape))
            for axis, size in enumerate(shape):
                if first[axis : axis + 1] != (size,):
                    self._open_axes.add((position, axis))
                if size > 1 and (position, axis) in self._open_axes:
                    limits[-1][axis] = (
                        -1 << -(-(size - 1).bit_length() // _BOUND_BITS) * _BOUND_BITS
                    )
                    numbers.append(size)
        key = (epoch, *((tuple(each), *form[1:]) for each, form in zip(limits, forms)))
        templates = self._templates.setdefault(key, [])
        for known in templates:
            if (found := known(*numbers)) is not None:
                return found
        if len(templates) < _MOST_TEMPLATES and (template := self._tried(limits, forms)):
            templates.append(template)
            return template(*numbers)
        template = self._tried(list(map(list, shapes)), forms)
        return template() if template else None

    def _tried(self, limits: list[list[int]], forms: Sequence[Form]) -> Template | None:
        try:
            return self._template(limits, forms)
        except (Refusal, NeedsPython):
            raise
        except Exception:  # Known sizes make a better message, or may be all that is supported.
            _log.debug("A stretch cannot be planned for open sizes.", exc_info=True)
            return None

    def _template(self, limits: list[list[int]], forms: Sequence[Form]) -> Template:
        with open_to(sizes := GuardedSizes()):
            examples = []
            for each, (example, order, dtype) in zip(limits, forms):
                shape = tuple(
                    n if top > 0 else sizes.input(n, 2, -top) for n, top in zip(example, each)
                )
                examples.append(Layout.of(shape, dtype, dense_strides(shape, order)))
            return self._host.compile_open(self._captured(examples), examples, sizes)
