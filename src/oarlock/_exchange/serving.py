"""Running a model for inference, compiled, from any number of threads."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence

import numpy as np

from .._compiler.capturing import Capturing, Refusal
from .._core.devices import HOST, Device, manager, placed
from .._core.shapes import Spec
from .._core.state import Backend, Executable, default_backend, exactly, using
from .._core.tensor import Tensor, wrap
from .folding import folded
from .interpreter import Runner
from .models import Model

_SIZES_KEPT = 32


class Server:
    """Each size of input gets a plan of its own, on kernels and packed weights that all share.

    A model whose course depends on the data runs operator by operator instead. Either way a
    request's results never depend on the requests before it.

    `host` is a back end for the CPU alone. It prepares the model for any other `device` too.
    """

    def __init__(self, model: Model, host: Backend, device: Device = HOST) -> None:
        with using(host):
            program, self._constants = folded(model.program, model.arrays)
        self.inputs, self.outputs = model.inputs, model.outputs
        self._runner, self._host, self._device = Runner(program, model.source), host, device
        self._backend = host if device == HOST else default_backend()
        self._compiles = True
        self._executable = functools.lru_cache(_SIZES_KEPT)(self._compile)

    def _compile(self, epoch: Hashable, *specs: Spec) -> Executable | None:
        examples = [np.empty(shape, dtype._numpy) for shape, dtype in specs]
        capture = Capturing(self._host)
        try:
            with using(capture, capture):
                inputs = [wrap(capture.new_argument(example)) for example in examples]
                outputs = [y.clone() for y in self._runner(inputs, self._constants)]
            graph = capture.close([output._data for output in outputs], [])
            self._compiles = not capture.feeds and len(capture.arrays) == len(examples)
            if not self._compiles:
                return None
            return self._backend.compile(graph, [self._placed(x)._data for x in examples], False)
        except Refusal:
            self._compiles = False
            return None
        finally:
            capture.release()

    def _placed(self, array: np.ndarray) -> Tensor:
        return placed(wrap(array), self._device)

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """New arrays, for inputs in row-major order."""
        with using(self._backend), exactly(False), manager().choosing(self._device):
            tensors = list(map(self._placed, arrays))
            for expected, x in zip(self.inputs, tensors, strict=True):
                expected.check(x._spec)
            specs = (x._spec for x in tensors)
            executable = self._executable(self._backend.epoch, *specs) if self._compiles else None
            if executable is not None:
                return list(map(self._backend.read, executable([x._data for x in tensors])))
            return [y.clone()._array() for y in self._runner(tensors, self._constants)]

    def forget_sizes(self) -> None:
        self._executable.cache_clear()
