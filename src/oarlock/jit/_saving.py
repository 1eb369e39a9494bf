"""Exporting a layer or a function in Paddle's format."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import IO, Any

from .._compiler.trees import mapped
from .._core.state import state, using
from .._core.tensor import Tensor
from .._exchange.export import exported
from .._exchange.models import PROGRAM_SUFFIX, WEIGHTS_SUFFIX
from .._formats.weights import write_weights
from .._tracing.traces import layers_in
from ..nn import Layer
from ..static import InputSpec
from ..utils._files import replace_together
from ._function import StaticFunction
from .translated_layer import TranslatedLayer

__all__ = ["save"]

# They tune Paddle's own writer. Here the weights are always in one file, and no input is pruned.
_HINTS = ("clip_extra", "combine_params", "skip_prune_program")


@contextlib.contextmanager
def _evaluating(layers: Sequence[Layer]) -> Iterator[None]:
    modes = [layer.training for layer in layers]
    for layer in layers:
        layer.training = False
    try:
        yield
    finally:
        for layer, mode in zip(layers, modes):
            layer.training = mode


@contextlib.contextmanager
def _on_host(tensors: Sequence[Tensor]) -> Iterator[None]:
    """The exporter runs the model on the CPU, so its tensors show copies there for a while."""
    away = [(x, x._data, x._view) for x in tensors if state.backend.device is not None]
    try:
        for x, _, _ in away:
            x._data, x._view = x._array().copy(), None
        with using(state.backend.on_host()):
            yield
    finally:
        for x, data, view in away:
            x._data, x._view = data, view


def _as_spec(value: Any) -> Any:
    if isinstance(value, InputSpec) and value.dtype is None:
        raise ValueError(f"jit.save: {value} needs a dtype.")
    return InputSpec.from_tensor(value) if isinstance(value, Tensor) else value


def _arguments(layer: Any, input_spec: Sequence[Any] | None) -> Sequence[Any]:
    function = layer.forward if isinstance(layer, Layer) else layer
    if input_spec is None and isinstance(function, StaticFunction):
        input_spec = function.input_spec
        if input_spec is None and function._latest is not None and None not in function._latest:
            input_spec = [InputSpec(*spec) for spec in function._latest]
    if input_spec is None and isinstance(layer, TranslatedLayer):
        input_spec = layer._input_spec()
    if not isinstance(input_spec, (list, tuple)):
        raise ValueError(
            "jit.save: give input_spec, a list with an InputSpec or a tensor for each argument."
        )
    return mapped(_as_spec, tuple(input_spec))


def save(
    layer: Any,
    path: str | os.PathLike[str],
    input_spec: Sequence[Any] | None = None,
    **configs: Any,
) -> None:
    """Write `path + ".json"` and `path + ".pdiparams"`, which Paddle and `jit.load` both read.

    `layer`, or a function, is exported as it runs in evaluation mode. Sizes of None stay open.
    """
    for option, value in configs.items():
        if option not in _HINTS and value:
            raise NotImplementedError(f"jit.save: Oarlock does not support {option}.")
    prefix = os.fspath(path)
    if not os.path.basename(prefix):
        raise ValueError(
            f"jit.save: path must end in a prefix for the files, but it is {prefix!r}."
        )
    if not callable(layer):
        raise TypeError(f"jit.save: expected a Layer or a function, but got {layer!r}.")
    function = getattr(layer, "dygraph_function", layer)
    layers = layers_in(function, getattr(function, "__self__", None))
    members = (x for each in layers for x in (*each._parameters.values(), *each._buffers.values()))
    tensors = [x for x in members if x is not None]
    arguments = _arguments(layer, input_spec)
    with _evaluating(layers), _on_host(tensors):
        program, arrays = exported(function, arguments, tensors)

    def program_to(file: IO[bytes]) -> None:
        file.write(program)

    def weights_to(file: IO[bytes]) -> None:
        write_weights(file, arrays)

    # Paddle cannot load a program beside weights that are of no use.
    writers = {PROGRAM_SUFFIX: program_to, WEIGHTS_SUFFIX: weights_to if arrays else None}
    replace_together(prefix, writers)
