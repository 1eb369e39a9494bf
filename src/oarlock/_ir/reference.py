"""The back end that runs each primitive's NumPy reference. Other back ends fall back on it."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.devices import HOST, Device
from .._core.dtypes import BY_NUMPY
from .._core.pending import Pending, resolved
from .._core.primitive import Primitive
from .._core.shapes import Spec, describe
from .._core.state import Executable, Host, called, plainly, using
from .._core.tensor import wrap
from .._core.views import ViewPrimitive
from .graph import Graph
from .interpreter import Interpreter


def infer(primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
    return infer_from(primitive, [Spec(a.shape, BY_NUMPY[a.dtype]) for a in arrays], params)


def infer_from(primitive: Primitive, operands: Sequence[Spec], params: dict[str, Any]) -> Any:
    """The specs of the results, which are known not to overflow an address."""
    specs = primitive.check(operands, params)
    for spec in specs if isinstance(specs, list) else [specs]:
        if math.prod(size for size in spec.shape if size > 0) * spec.dtype.itemsize > sys.maxsize:
            raise MemoryError(f"{primitive.name}: cannot allocate a {describe(spec)} tensor.")
    return specs


def evaluate(primitive: Primitive, arrays: list[Any], params: dict[str, Any], specs: Any) -> Any:
    """Run `primitive` on operands that its shape rule has accepted."""
    with np.errstate(all="ignore"):  # Infinities and NaNs are results, not warnings.
        if primitive.reference is None:
            assert primitive.decomposition is not None
            with using(REFERENCE), plainly():
                tensors = primitive.decomposition(*map(wrap, arrays), **params)
            results = [t._data for t in tensors] if isinstance(specs, list) else tensors._data
        elif primitive.overwrites:
            results = arrays[0].copy("K")
            primitive.reference(results, *arrays[1:], **params)
        else:
            if not primitive.moves_only:
                arrays = [a.astype(np.float32) if BY_NUMPY[a.dtype]._narrow else a for a in arrays]
            results = primitive.reference(*arrays, **params)
        if not isinstance(specs, list):
            return _settle(results, specs, arrays)
        settled: list[np.ndarray] = []
        for result, spec in zip(results, specs, strict=True):
            settled.append(_settle(result, spec, arrays + settled))
        return tuple(settled)


def evaluate_in_place(
    primitive: Primitive, arrays: list[Any], params: dict[str, Any], specs: Any
) -> None:
    if primitive.reference is not None:  # That of an overwriting primitive changes operand 0.
        with np.errstate(all="ignore"):
            primitive.reference(*arrays, **params)
        return
    results = evaluate(primitive, arrays, params, specs)
    for position, result in zip(
        primitive.overwrites, results if type(specs) is list else [results]
    ):
        np.copyto(arrays[position], result)


def _settle(result: Any, spec: Spec, others: list[Any]) -> np.ndarray:
    """`result` as an array of its own with the promised dtype."""
    array = np.asarray(result, spec.dtype._numpy)
    shared = any(np.may_share_memory(array, other) for other in others)
    return array.copy() if shared or not array.flags.writeable else array


class NumpyBackend:
    """Keeps tensors in NumPy arrays, and runs the references."""

    defers = False
    epoch = 0
    device = None
    compiling_host: Any = None
    recall = staticmethod(called)

    def device_of(self, array: Any) -> Device | None:
        return HOST

    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        arrays = list(map(resolved, arrays))
        return evaluate(primitive, arrays, params, infer(primitive, arrays, params))

    def update(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> None:
        arrays = list(map(resolved, arrays))
        evaluate_in_place(primitive, arrays, params, infer(primitive, arrays, params))

    def view(self, primitive: ViewPrimitive, array: Any, params: dict[str, Any]) -> Any:
        return primitive.look(array.resolved() if type(array) is Pending else array, **params)

    def literal(self, array: np.ndarray) -> Any:
        return array

    def read(self, array: Any) -> np.ndarray:
        return resolved(array)

    def settle(self, reason: str) -> None:
        """Nothing is ever queued up."""

    def on_host(self, threads: int = 0) -> Host:
        return self

    def compile(self, graph: Graph, inputs: Sequence[np.ndarray], exact: bool) -> Executable:
        return Interpreter(graph, self, "this back end does not compile")

    def compile_open(
        self, graph: Graph, inputs: Sequence[Any], sizes: Any
    ) -> Callable[..., Executable | None]:
        return lambda *numbers: None

    @property
    def multiplies_bfloat16(self) -> bool:
        return False

    def release_memory(self) -> None:
        """It keeps none."""


REFERENCE = NumpyBackend()
