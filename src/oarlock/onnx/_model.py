"""From an exported program to an ONNX model, with its branches and loops."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from .._core.dtypes import bool_, int64
from .._core.shapes import Spec
from .._exchange.export.exporter import Exported
from .._formats.programs import Growing, read_program
from .._ir.program import ABSENT, STRUCTURAL, Block, Operation, walk
from .._operators import keywords_of
from ..utils._files import replace_together
from ..version import oarlock_version
from . import (  # noqa: F401  They fill RULES.
    _detection,
    _elementwise,
    _networks,
    _quantization,
    _tensors,
)
from ._graph import RULES, Graph, Refused, Value, element_type

OPSET, LATEST_OPSET = 17, onnx.defs.onnx_opset_version()
MOST_BYTES = 2**31 - 2**27  # Of weights in the model's own file, which protobuf limits to 2 GiB.
_SMALL_BYTES = 1024  # These stay in it regardless: readers need shapes and axes at hand.

# An attribute that a rule does not name must have its usual value, or not bear on the result.
_USUAL: dict[str, list[Any]] = {
    **{name: [False] for name in ("exclusive", "flatten", "global_pooling", "reverse")},
    "data_format": ["NCHW", "NCDHW"],
    "decimals": [0],
    "is_test": [True],
    "none_axes": [[]],
    "only_observer": [False],
    "output_size": [[], -1],
    "padding_algorithm": ["EXPLICIT"],
    "padding_idx": [-1],
    "trainable_statistics": [False],
}
_WITHOUT_BEARING = {
    "bit_length", "dropout_prob", "dtype", "input_size", "momentum", "qmin", "reduce_all",
    "round_type", "sorted", "sparse", "stable", "summarize", "use_global_stats",
}  # fmt: skip


def _declared(name: str, kind: Spec | Growing, sizes: Sequence[Any] = ()) -> onnx.ValueInfoProto:
    if isinstance(kind, Growing):
        return helper.make_tensor_sequence_value_info(name, element_type(kind.item.dtype), None)
    shape = sizes or [None] * len(kind.shape)
    return helper.make_tensor_value_info(name, element_type(kind.dtype), shape)


def _at_border(name: str, spec: Spec) -> onnx.ValueInfoProto:
    sizes = [f"{name}_dim{axis}" if size < 0 else size for axis, size in enumerate(spec.shape)]
    return _declared(name, spec, sizes)


class _Writer:
    def __init__(self, graph: Graph, types: Mapping[int, Any]) -> None:
        self.g, self.types = graph, types
        self.values: dict[int, Any] = {ABSENT: None}

    def write(self, operations: Sequence[Operation]) -> None:
        for operation in operations:
            if operation.blocks:
                self._region(operation)
            elif operation.name not in STRUCTURAL:
                try:
                    self._call(operation)
                except Refused as case:
                    raise NotImplementedError(
                        f"onnx.export: Oarlock cannot write {operation.name} {case} as ONNX."
                    ) from None

    def _read(self, value: int) -> Any:
        if value not in self.values:
            raise NotImplementedError("onnx.export: Oarlock cannot write an adaptive pool's mask.")
        return self.values[value]

    def _typed(self, found: Any, kind: Any) -> Any:
        if isinstance(kind, Spec):
            return replace(found.to(kind.dtype), shape=kind.shape)
        return list(map(self._typed, found, kind)) if isinstance(kind, list) else found

    def _call(self, operation: Operation) -> None:
        write, keywords = RULES[operation.name], keywords_of(operation.attributes)
        wanted = inspect.signature(write).parameters
        for name in keywords.keys() - wanted.keys() - _WITHOUT_BEARING:
            if keywords[name] not in _USUAL.get(name, ()):
                raise Refused(f"with {name}={keywords[name]!r}")
        operands = [self._read(value) for value in operation.operands]
        found = write(self.g, *operands, **{k: v for k, v in keywords.items() if k in wanted})
        for value, result in zip(operation.results, found if type(found) is tuple else [found]):
            self.values[value] = result and self._typed(result, self.types[value])
        if operation.name == "array_write_":
            self.values[operation.operands[0]] = found

    def _named(self, name: str, value: int) -> onnx.ValueInfoProto:
        """From here on, the program's `value` is what ONNX has under this name."""
        kind = self.types[value]
        shape, dtype = kind.item if isinstance(kind, Growing) else kind
        self.values[value] = Value(self.g, name, dtype, shape)
        return _declared(name, kind)

    def _body(self, block: Block, lists: list[int], is_loop: bool) -> onnx.GraphProto:
        g, before, inputs = self.g, {value: self.values[value] for value in lists}, []
        if is_loop:
            inputs = [_declared(g.name("turn"), Spec((), dtype)) for dtype in (int64, bool_)]
            inputs += [self._named(g.name("carried"), each) for each in (*block.arguments, *lists)]
        with g.inner() as nodes:
            self.write(block.operations)
            given = [*block.operations[-1].operands, *lists]
            values, kinds = ([table[each] for each in given] for table in (self.values, self.types))
            if is_loop:
                values[0], kinds[0] = values[0].reshape([]), Spec((), bool_)
            outputs = [_declared(g.Identity(x).name, kind) for x, kind in zip(values, kinds)]
        self.values.update(before)
        return helper.make_graph(nodes, g.name("block"), inputs, outputs)

    def _region(self, operation: Operation) -> None:
        """ONNX's sequences never change, so a list that grows inside is one more result."""
        grown = {each.operands[0] for each in walk([operation]) if each.name == "array_write_"}
        lists = sorted(grown & self.values.keys())
        results = [*operation.results, *lists]
        if not results:  # It only asserts.
            return
        condition, *carried = (self.values[each] for each in (*operation.operands, *lists))
        condition = condition.reshape([])
        bodies = [self._body(block, lists, operation.name == "while") for block in operation.blocks]
        if operation.name == "if":
            branches = dict(zip(("then_branch", "else_branch"), bodies))
            names = self.g.node("If", [condition], len(results), **branches)
        else:
            names = self.g.node("Loop", [None, condition, *carried], len(results), body=bodies[0])
        for name, value in zip(names, results):
            self._named(name, value)


def _refuse_unknown(operations: list[Operation], types: Mapping[int, Any]) -> None:
    calls = list(walk(operations))
    unknown = sorted({each.name for each in calls} - RULES.keys() - STRUCTURAL.keys())
    kinds = [types[value] for each in calls for value in each.results]
    if any(isinstance(kind, Spec) and kind.dtype._kind == "complex" for kind in kinds):
        unknown.append("complex numbers")
    if unknown:
        raise NotImplementedError(
            f"onnx.export: Oarlock cannot write {', '.join(unknown)} as ONNX."
        )


def _needed(nodes: Sequence[onnx.NodeProto], names: set[str]) -> list[onnx.NodeProto]:
    """The nodes that lead to `names`, to which all that they read is added."""
    kept = []
    for node in reversed(nodes):
        if names.intersection(node.output):
            kept.append(node)
            names.update(node.input)
            for block in (each.g for each in node.attribute if each.HasField("g")):
                names.update(result.name for result in block.output)
                inner = _needed(block.node, names)
                del block.node[:]
                block.node.extend(inner)
    return kept[::-1]


def _graph_of(exported: Exported) -> tuple[onnx.GraphProto, dict[str, np.ndarray]]:
    """The graph without its constants, and those."""
    program, types = read_program(exported.program), exported.types
    _refuse_unknown(program.operations, types)
    inputs = {each.attributes["name"]: each.results[0] for each in program.named("data")}
    g = Graph(list(inputs))
    outputs = {g.name(x.attributes["name"]): x.operands[0] for x in program.named("fetch")}
    writer = _Writer(g, types)
    for name, value in inputs.items():
        writer._named(name, value)
    for value, weight in program.weights.items():
        writer.values[value] = g.weight(weight.name, exported.arrays[weight.name])
    writer.write(program.operations)
    for name, value in outputs.items():
        g.Identity(writer.values[value])
        g.nodes[-1].output[0] = name
    firsts, lasts = (
        [_at_border(name, types[x]) for name, x in each.items()] for each in (inputs, outputs)
    )
    used = set(outputs)
    graph = helper.make_graph(_needed(g.nodes, used), "model", firsts, lasts)
    return graph, {name: array for name, array in g.constants.items() if name in used}


def _outside(name: str, array: np.ndarray, file: str, offset: int) -> onnx.TensorProto:
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=kind)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": file, "offset": offset, "length": array.nbytes}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def save(exported: Exported, prefix: str, opset: int) -> None:
    """Weights that are too large for the model's file go to one beside it."""
    graph, constants = _graph_of(exported)
    is_large = sum(array.nbytes for array in constants.values()) > MOST_BYTES
    apart: list[np.ndarray] = []
    for name, array in constants.items():
        if is_large and array.nbytes > _SMALL_BYTES:
            place = f"{os.path.basename(prefix)}.onnx.data", sum(each.nbytes for each in apart)
            graph.initializer.append(_outside(name, array, *place))
            apart.append(array)
        else:
            graph.initializer.append(numpy_helper.from_array(array, name))
    opsets = [helper.make_opsetid("", OPSET)]
    producer = {"producer_name": "oarlock", "producer_version": oarlock_version}
    model = helper.make_model(graph, opset_imports=opsets, **producer)
    if opset != OPSET:
        model = version_converter.convert_version(model, opset)
    model.ir_version = helper.find_min_ir_version_for(list(model.opset_import))

    def write_model(file: Any) -> None:
        file.write(model.SerializeToString())

    def write_weights(file: Any) -> None:
        file.writelines(array.tobytes() for array in apart)

    replace_together(prefix, {".onnx": write_model, ".onnx.data": write_weights if apart else None})
