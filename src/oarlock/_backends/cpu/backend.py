"""The CPU back end: plans each primitive once per layout of its operands, then reuses the plan."""

from __future__ import annotations

import contextlib
import functools
import inspect
import logging
import os
import platform
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ..._core.dtypes import BY_NUMPY, float32
from ..._core.pending import resolved
from ..._core.primitive import Primitive
from ..._core.shapes import Spec
from ..._core.state import Executable, Recall, called, plainly
from ..._core.tensor import wrap
from ..._ir import reference
from ..._ir.graph import Graph
from ..._ir.interpreter import Interpreter
from ..._primitives.elementwise import astype
from .codegen.targets import Target, chosen_target
from .lowering import needs_widening
from .plan import Unsupported
from .program import Program
from .recalls import Recalls
from .runtime import allocator, cores, driver
from .runtime.extension import extension
from .templates import Templates

_MAX_PLAN_BYTES = 1 << 26  # Kernels are kept regardless, so a forgotten plan never compiles again.
_BYTES_PER_PLAN = 4096  # Its key and its Python objects, roughly.
_LARGEST_PLANS_KEPT = 8  # Or the tables of a long signal would evict each other at every step.
_log = logging.getLogger("oarlock.cpu")

_Runner = Callable[[list[Any]], Any]


class CpuBackend(reference.NumpyBackend):
    def __init__(self) -> None:
        self._plans: dict[tuple[Any, ...], _Runner] = {}
        self._templates, self._recalls = Templates(), Recalls(self)
        self._plan_bytes = self._largest_plan = 0
        self.epoch = 0
        self._threads = 0
        if hasattr(os, "register_at_fork"):  # The plans name a pool whose threads stay behind.
            os.register_at_fork(after_in_child=self._forget_plans)

    @functools.cached_property
    def target(self) -> Target | None:
        """The instruction set, or None if the NumPy references are to do all the work."""
        try:
            target = chosen_target()
            if target is not None:  # An empty program, so that a system that forbids one says so.
                extension(target).launcher(np.zeros(driver.PROGRAM_HEADER.SIZE, np.int64))()
            elif os.environ.get("OARLOCK_TARGET") != "numpy":
                raise OSError(f"there are no kernels for {platform.machine()}")
        except (ImportError, OSError, RuntimeError) as error:
            warnings.warn(
                f"Oarlock cannot run generated code here ({error}), so it computes with NumPy, "
                "which is much slower. To silence this, set OARLOCK_TARGET=numpy.",
                RuntimeWarning,
                stacklevel=2,
            )
            return None
        return target

    @functools.cached_property
    def layouts(self) -> Callable[[list[Any]], Hashable | None]:
        """From arrays to all that a plan may depend on, or to None if one is not NumPy's."""
        return _layouts if self.target is None else extension(self.target).layouts

    @functools.cached_property
    def recall(self) -> Recall:  # type: ignore[override]
        return extension(self.target).recaller(self._recalls.memory) if self.target else called

    @property
    def compiling_host(self) -> CpuBackend | None:
        return None if self.target is None else self

    @property
    def threads(self) -> int:
        self._threads = self._threads or cores.default_count()
        return self._threads

    @threads.setter
    def threads(self, count: int) -> None:
        self._threads = count
        self._forget_plans()

    @property
    def multiplies_bfloat16(self) -> bool:
        return bool(self.target and self.target.pair_dot)

    def on_host(self, threads: int = 0) -> CpuBackend:
        return _with_threads(threads) if threads else self

    def _forget_plans(self) -> None:
        self._plans.clear()
        self._recalls.forget()
        self._templates = Templates()
        self.epoch += 1

    def run(
        self,
        primitive: Primitive,
        arrays: list[Any],
        params: dict[str, Any],
        in_place: bool = False,
    ) -> Any:
        # Kernels trust their plan, so the key holds all that the plan was made from.
        layouts = self.layouts(arrays)
        key = (primitive, in_place, layouts, *params.items())
        runner = self._plans.get(key)
        if runner is None:
            if layouts is None:  # Left by a recording, on the tape for example.
                return self.run(primitive, _on_host(primitive, arrays), params, in_place)
            runner, size = self._prepare(primitive, arrays, params, in_place)
            self._remember(key, runner, size)
        return runner(arrays)

    def job_for(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        """The `Job` that `run` has just used, if any. Its results always have the same layouts."""
        runner = self._plans.get((primitive, False, self.layouts(arrays), *params.items()))
        return runner.__self__ if inspect.isbuiltin(runner) else None

    def read(self, array: Any) -> np.ndarray:
        self._templates.round += 1
        return resolved(array)

    def update(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> None:
        self.run(primitive, arrays, params, True)

    def compile(self, graph: Graph, inputs: Sequence[np.ndarray], exact: bool) -> Executable:
        from .graphs import CompiledGraph, blueprint_of

        if self.target is None:
            return super().compile(graph, inputs, exact)
        try:
            return CompiledGraph(blueprint_of(graph, inputs, exact, self.target, self.threads))
        except Unsupported as reason:
            return Interpreter(graph, self, str(reason))

    def compile_open(
        self, graph: Graph, inputs: Sequence[Any], sizes: Any
    ) -> Callable[..., Executable | None]:
        from ..._ir.binding import binder
        from .graphs import CompiledGraph, blueprint_of

        if self.target is not None:
            with contextlib.suppress(Unsupported):
                bind = binder(sizes, blueprint_of(graph, inputs, False, self.target, self.threads))
                return lambda *numbers: (found := bind(*numbers)) and CompiledGraph(found, False)
        return super().compile_open(graph, inputs, sizes)

    def release_memory(self) -> None:
        allocator.release_idle()

    def _remember(self, key: tuple[Any, ...], executable: _Runner, size: int) -> None:
        self._plan_bytes += size + _BYTES_PER_PLAN
        self._largest_plan = max(self._largest_plan, size)
        if self._plan_bytes > max(_MAX_PLAN_BYTES, _LARGEST_PLANS_KEPT * self._largest_plan):
            self._plans.clear()  # Those still in use are soon made again.
            self._recalls.forget()
            self._plan_bytes, self._largest_plan = size + _BYTES_PER_PLAN, size
        self._plans[key] = executable

    def _prepare(
        self, primitive: Primitive, arrays: list[Any], params: dict[str, Any], in_place: bool
    ) -> tuple[_Runner, int]:
        """How to run the primitive on operands like these, and the bytes that this holds."""
        target, dtypes = self.target, [BY_NUMPY[array.dtype] for array in arrays]
        if target is not None and not needs_widening(primitive, dtypes):
            plan = functools.partial(self._program, primitive, in_place)
            try:
                program = self._templates.program((primitive, in_place), arrays, params, plan)
                return program.runner(
                    target, functools.partial(_explain_failure, primitive, params)
                )
            except Unsupported as reason:
                _log.debug("%s runs on NumPy: %s", primitive.name, reason)
                target = None
        specs = reference.infer(primitive, arrays, params)
        if target is not None:
            return functools.partial(_in_float32, primitive, params, specs), 0
        evaluate = reference.evaluate_in_place if in_place else reference.evaluate
        return functools.partial(evaluate, primitive, params=params, specs=specs), 0

    def _program(
        self, primitive: Primitive, in_place: bool, arrays: list[Any], params: dict[str, Any]
    ) -> Program:
        from .kernels import plan_for

        assert self.target is not None
        specs = reference.infer(primitive, arrays, params)
        plan = plan_for(primitive, arrays, params, specs, in_place, self.target, self.threads)
        return Program.of(plan, gives_one=not in_place and type(specs) is not list)


def _layouts(arrays: list[Any]) -> Hashable | None:
    if all(isinstance(array, np.ndarray) for array in arrays):
        return tuple((array.shape, array.strides, array.dtype) for array in arrays)
    return None


def _on_host(primitive: Primitive, arrays: list[Any]) -> list[np.ndarray]:
    arrays = list(map(resolved, arrays))
    if not all(isinstance(array, np.ndarray) for array in arrays):
        raise ValueError(
            f"{primitive.name}: this runs on the CPU, but a tensor is on another device. "
            "Move it with .cpu()."
        )
    return arrays


def _explain_failure(primitive: Primitive, params: dict[str, Any], arrays: list[Any]) -> None:
    """The reference raises the precise error."""
    reference.evaluate(primitive, arrays, params, reference.infer(primitive, arrays, params))
    raise IndexError(f"{primitive.name}: an index is out of range.")


@functools.cache
def _with_threads(count: int) -> CpuBackend:
    backend = CpuBackend()
    backend.threads = min(count, cores.default_count())  # More would only wait for each other.
    return backend


def _in_float32(primitive: Primitive, params: dict[str, Any], specs: Any, arrays: list[Any]) -> Any:
    with plainly():
        operands = [astype(x, float32) if x.dtype._narrow else x for x in map(wrap, arrays)]
        results = primitive(*operands, **params)
        if isinstance(specs, Spec):
            return astype(results, specs.dtype)._data
        return tuple(astype(result, spec.dtype)._data for result, spec in zip(results, specs))
