"""Writing ONNX nodes, with Python's numbers and operators."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from .._core.dtypes import BY_NUMPY, DType, bool_, int64
from .._core.shapes import Shape
from .._ops.arguments import Function

END = 2**63 - 1  # Of a slice.
RULES: dict[str, Callable[..., Any]] = {}

_TESTS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_COUNTS = ("ArgMax", "ArgMin", "NonZero", "Shape", "Size")
_DTYPES = dict.fromkeys(_TESTS, bool_) | dict.fromkeys(_COUNTS, int64)


class Refused(Exception):
    """A rule does not cover this call. The message says what about it, as in "of integers"."""


def rule(*names: str) -> Callable[[Function], Function]:
    """A rule takes the graph, an operator's operands, and those of its attributes that it names."""

    def register(write: Function) -> Function:
        RULES.update(dict.fromkeys(names, write))
        return write

    return register


def element_type(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype._numpy)


def _symbol(kind: str, is_reflected: bool = False) -> Callable[..., Value]:
    return lambda *operands: operands[0].graph.op(kind, *operands[:: -1 if is_reflected else 1])


@dataclass(eq=False)
class Value:
    """A tensor. The results of Paddle's operators have a `shape`, with -1 for an open size."""

    graph: Graph
    name: str
    dtype: DType
    shape: Shape = ()
    array: np.ndarray | None = None  # If it is a constant.
    levels: Value | None = None  # The same numbers as int8, if they were made so.

    __add__, __sub__, __mul__, __truediv__ = map(_symbol, ["Add", "Sub", "Mul", "Div"])
    __lt__, __gt__, __ge__ = map(_symbol, ["Less", "Greater", "GreaterOrEqual"])
    __and__, __or__, __invert__, __neg__ = map(_symbol, ["And", "Or", "Not", "Neg"])
    __rsub__, __rtruediv__ = _symbol("Sub", True), _symbol("Div", True)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def numbers(self) -> list[Any]:
        if self.array is None:
            raise Refused("with a setting that is computed")
        return self.array.ravel().tolist()

    def to(self, dtype: DType) -> Value:
        if dtype is self.dtype:
            return self
        if self.array is not None and self.dtype._kind == "int":
            return self.graph.constant(self.array, dtype)
        return self.graph.op("Cast", self, dtype=dtype, to=element_type(dtype))

    def reshape(self, shape: Any) -> Value:
        if self.array is not None and type(shape) is list:
            return self.graph.constant(self.array.reshape(shape), self.dtype)
        return self.graph.op("Reshape", self, shape, allowzero=1)

    def item(self, position: int) -> Value:
        """An element of a vector."""
        if self.array is not None:
            return self.graph.constant(self.array[position], self.dtype)
        return self.graph.op("Gather", self, self.graph.constant(position))

    def size(self, axis: int) -> Value:
        return self.graph.op("Shape", self).item(axis)


class Graph:
    """`graph.Relu(x)` adds a node. Constants belong to the model, and not to one of its blocks."""

    def __init__(self, taken: Sequence[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}
        self._names = set(taken)
        self._count = itertools.count()
        self._small: dict[Any, str] = {}

    def __getattr__(self, kind: str) -> Callable[..., Value]:
        return functools.partial(self.op, kind)

    def name(self, stem: str) -> str:
        """One that is not in use."""
        name = stem
        while name in self._names:
            name = f"{stem}_{next(self._count)}"
        self._names.add(name)
        return name

    def weight(self, name: str, array: np.ndarray) -> Value:
        return Value(self, self.name(name), BY_NUMPY[array.dtype], array.shape, array)

    def constant(self, numbers: Any, dtype: DType = int64) -> Value:
        with np.errstate(all="ignore"):
            array = np.asarray(numbers).astype(dtype._numpy)
        key = (dtype, array.shape, array.tobytes())
        if key not in self._small:
            self._small[key] = self.name("constant")
        return Value(self, self._small[key], dtype, array.shape, array)

    def node(self, kind: str, inputs: Sequence[Value | None], count: int, **more: Any) -> list[str]:
        """The names of its `count` results."""
        self.constants.update((x.name, x.array) for x in inputs if x and x.array is not None)
        outputs = [self.name(kind) for _ in range(count)]
        names = [x.name if x else "" for x in inputs]
        while names[-1:] == [""]:  # ONNX Runtime can crash on an absent last input.
            names.pop()
        self.nodes.append(helper.make_node(kind, names, outputs, outputs[0], **more))
        return outputs

    def op(self, kind: str, *inputs: Any, dtype: DType | None = None, **more: Any) -> Value:
        """A number among the inputs takes the dtype of the first value, and a list is int64."""
        own = next(x.dtype for x in inputs[kind == "Where" :] if type(x) is Value)
        values = [
            x if x is None or type(x) is Value else self.constant(x, int64 if np.ndim(x) else own)
            for x in inputs
        ]
        (name,) = self.node(kind, values, 1, **more)
        return Value(self, name, dtype or _DTYPES.get(kind, own))

    def range(self, count: Value) -> Value:
        return self.op("Range", 0, count, 1)

    @contextlib.contextmanager
    def inner(self) -> Iterator[list[NodeProto]]:
        """Gathers the nodes of a branch or a loop."""
        outer, self.nodes = self.nodes, []
        try:
            yield self.nodes
        finally:
            self.nodes = outer
