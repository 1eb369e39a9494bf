"""Running a model for inference, compiled, from any number of threads."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from .._compiler.capturing import Capturing, Refusal
from .._core.graph import Executable
from .._core.shapes import Spec
from .._core.state import Backend, exactly, using
from .._core.tensor import wrap
from .folding import folded
from .interpreter import Runner
from .models import Model

_SIZES_KEPT = 32


class Server:
    """Each size of input gets a plan of its own, on kernels and packed weights that all share.

    A model whose course depends on the data runs operator by operator instead. Either way a
    request's results never depend on the requests before it.
    """

    def __init__(self, model: Model, backend: Backend) -> None:
        program, self._constants = folded(model.program, model.arrays)
        self.inputs, self.outputs = model.inputs, model.outputs
        self._runner, self._backend = Runner(program, model.source), backend
        self._compiles = True
        self._executable = functools.lru_cache(_SIZES_KEPT)(self._compile)

    def _compile(self, epoch: int, *specs: Spec) -> Executable | None:
        examples = [np.empty(shape, dtype._numpy) for shape, dtype in specs]
        capture = Capturing(self._backend)
        try:
            with using(capture, capture):
                inputs = [wrap(capture.new_argument(example)) for example in examples]
                outputs = [y.clone() for y in self._runner(inputs, self._constants)]
            graph = capture.close([output._data for output in outputs], [])
            self._compiles = not capture.feeds and len(capture.arrays) == len(examples)
            return self._backend.compile(graph, examples, False) if self._compiles else None
        except Refusal:
            self._compiles = False
            return None
        finally:
            capture.release()

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """New arrays, for inputs in row-major order."""
        tensors = list(map(wrap, arrays))
        for expected, x in zip(self.inputs, tensors, strict=True):
            expected.check(x._spec)
        with using(self._backend), exactly(False):
            specs = (x._spec for x in tensors)
            executable = self._executable(self._backend.epoch, *specs) if self._compiles else None
            if executable is not None:
                return executable(list(arrays))
            return [y.clone()._array() for y in self._runner(tensors, self._constants)]

    def forget_sizes(self) -> None:
        self._executable.cache_clear()
