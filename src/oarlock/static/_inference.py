"""Exporting part of a program, and making a program of an exported model."""

from __future__ import annotations

import functools
import io
from typing import Any

from .. import jit
from .._compiler.trees import leaves_of
from .._core.shapes import Spec
from .._core.state import hooked
from .._core.tensor import Tensor
from .._exchange.export.exporter import Exported, exported
from .._exchange.models import read_model
from .._formats.weights import write_weights
from .._tracing.input_spec import InputSpec
from ..jit._saving import exporting
from ..nn import Layer
from ..nn._parameter import Parameter
from ._building import new_input
from ._executor import evaluate, runnable
from ._program import Program, Step, Variable, default_main_program, program_guard
from ._scope import global_scope
from ._typing import types_of

_HINTS = {"clip_extra", "legacy_format", "skip_prune_program"}


def normalize_program(program: Program, feed_vars: Any, fetch_vars: Any, **kwargs: Any) -> Program:
    """The part of `program` that leads from `feed_vars` to `fetch_vars`, for testing."""
    for option in kwargs.keys() - _HINTS:
        raise TypeError(f"There is no option {option!r} for exporting a program.")
    inputs, wanted = list(leaves_of(feed_vars)), list(leaves_of(fetch_vars))
    if not inputs or not wanted or any(type(x) is not Variable for x in inputs):
        raise ValueError("feed_vars and fetch_vars must be variables of the program.")
    part = program.clone(for_test=True)
    part.global_block().ops = runnable(part, part.steps_for(wanted), inputs, wanted)
    part.feeds = {x.name: x for x in inputs}
    return part


class _Part(Layer):
    """A normalised program, as a layer."""

    def __init__(self, feed_vars: Any, fetch_vars: Any, program: Any = None, **hints: Any) -> None:
        super().__init__()
        part = normalize_program(program or default_main_program(), feed_vars, fetch_vars, **hints)
        inputs, wanted = list(part.feeds.values()), list(leaves_of(fetch_vars))
        self.specs = [InputSpec(x._shape, x.dtype, x.name) for x in inputs]
        self._evaluate = functools.partial(evaluate, part.global_block().ops, inputs, wanted)
        global_scope().take(part)
        for position, x in enumerate(part.lasting.values()):
            add: Any = self.add_parameter if isinstance(x, Parameter) else self.register_buffer
            add(f"state_{position}", x)

    def forward(self, *given: Tensor) -> list[Tensor]:
        return self._evaluate(given)


def save_inference_model(
    path_prefix: str, feed_vars: Any, fetch_vars: Any, executor: Any, **kwargs: Any
) -> None:
    """Export the part of a program that leads from `feed_vars` to `fetch_vars`, as `jit.save`."""
    with hooked(None):
        part = _Part(feed_vars, fetch_vars, **kwargs)
        jit.save(part, path_prefix, part.specs)


def _serialized(feed_vars: Any, fetch_vars: Any, options: dict[str, Any]) -> Exported:
    with hooked(None), exporting(part := _Part(feed_vars, fetch_vars, **options)) as tensors:
        names = [x.name for x in leaves_of(fetch_vars)]
        return exported(part, part.specs, tensors, output_names=names)


def serialize_program(feed_vars: Any, fetch_vars: Any, **kwargs: Any) -> bytes:
    """The program that `save_inference_model` would write. Its outputs keep their names."""
    return _serialized(feed_vars, fetch_vars, kwargs).program


def serialize_persistables(feed_vars: Any, fetch_vars: Any, executor: Any, **kwargs: Any) -> bytes:
    """The weights that go with it."""
    write_weights(file := io.BytesIO(), _serialized(feed_vars, fetch_vars, kwargs).arrays)
    return file.getvalue()


def _fill(program: Program, layer: jit.TranslatedLayer) -> list[Variable]:
    """Make `program` a call of `layer`, and return its outputs."""
    method = layer._methods["forward"]
    types = functools.cache(lambda: list(leaves_of(types_of(layer, inputs, {}))))

    def spec_of(position: int) -> Spec:
        return types()[position].spec

    with program_guard(program, Program()):
        inputs = [new_input(name, spec) for name, spec in method._inputs]
        outputs = [
            Variable(functools.partial(spec_of, position), each.attributes["name"])
            for position, each in enumerate(method._runner.program.named("fetch"))
        ]
    program.append(Step("model", layer, (inputs, {}), outputs, uses=layer.parameters()))
    for x in layer.parameters():
        global_scope().claim(x, is_starting=True)
    return outputs


def load_inference_model(path_prefix: str, executor: Any, **kwargs: Any) -> list[Any]:
    """An exported model as a program, the names of its inputs, and its outputs."""
    with hooked(None):
        outputs = _fill(program := Program(), jit.load(path_prefix, **kwargs))
    return [program, list(program.feeds), outputs]


class _Serialized(Program):
    def __init__(self, data: bytes) -> None:
        super().__init__()
        self.data = data


def deserialize_program(data: bytes) -> Program:
    """It is empty until `deserialize_persistables` gives it its weights."""
    return _Serialized(bytes(data))


def deserialize_persistables(program: Program, data: bytes, executor: Any) -> None:
    if not isinstance(program, _Serialized):
        raise TypeError("deserialize_persistables: the program must be from deserialize_program.")
    with hooked(None):
        layer = jit.TranslatedLayer(read_model(program.data, bytes(data)))
        Program.__init__(program)
        _fill(program, layer)
