"""Exporting a layer or a function in Paddle's format."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Iterator, Sequence
from typing import Any

from .._compiler.trees import leaves_of, mapped
from .._core.signals import held
from .._core.state import state, using
from .._core.tensor import Tensor
from .._exchange.export import exported, write_files
from .._exchange.export.exporter import Exported
from .._formats.programs import read_program
from .._ir.program import Program
from .._tracing.guards import layers_in
from .._tracing.input_spec import InputSpec
from ..nn import Layer
from ._function import StaticFunction
from .translated_layer import TranslatedLayer

__all__ = ["save"]

# They tune Paddle's own writer. Here the weights are always in one file, and an input that is
# asked for is kept.
_HINTS = ("clip_extra", "combine_params", "skip_prune_program")


@contextlib.contextmanager
def _evaluating(layers: Sequence[Layer]) -> Iterator[None]:
    """In evaluation mode. No layer keeps a tensor from the export, which has no values."""
    tables = [table for each in layers for table in (vars(each), each._buffers)]
    copies, modes = list(map(dict, tables)), [layer.training for layer in layers]
    for layer in layers:
        layer.training = False
    try:
        yield
    finally:
        for layer, mode in zip(layers, modes):
            layer.training = mode
        for table, before in zip(tables, copies):
            for name in [name for name, x in table.items() if x is not before.get(name)]:
                if any(isinstance(leaf, Tensor) for leaf in leaves_of(table[name])):
                    table[name] = before.get(name)
                    if name not in before:
                        del table[name]


@contextlib.contextmanager
def _on_host(tensors: Sequence[Tensor]) -> Iterator[None]:
    """The exporter reads weights on the CPU, so those on a device show copies there for a while."""
    homes = [(x, x._fresh()._data, x._view) for x in tensors]
    try:
        for x in tensors:
            x._data, x._view = (
                x._array() if state.backend.device is None else x._array().copy(),
                None,
            )
        with using(state.backend.on_host()):
            yield
    finally:
        for x, data, view in homes:
            x._data, x._view = data, view


def _as_spec(value: Any) -> Any:
    if isinstance(value, InputSpec) and value.dtype is None:
        raise ValueError(f"jit.save: {value} needs a dtype.")
    return InputSpec.from_tensor(value) if isinstance(value, Tensor) else value


def _known_spec(function: StaticFunction) -> Sequence[Any] | None:
    """The specs that `to_static` was given, or else those of the latest call."""
    if function.input_spec is None and function._latest is not None:
        return None if None in function._latest else [InputSpec(*x) for x in function._latest]
    return function.input_spec


def _other_methods(layer: Any, with_called: bool) -> dict[str, tuple[Any, Sequence[Any]]]:
    """The converted methods beside `forward`, each with its specs."""
    if isinstance(layer, TranslatedLayer):
        loaded = {name: each for name, each in layer._methods.items() if name != "forward"}
        return {name: (getattr(layer, name), each.input_spec()) for name, each in loaded.items()}
    found = {}
    for name in dir(layer) if isinstance(layer, Layer) else ():
        member = inspect.getattr_static(layer, name, None)
        if name != "forward" and isinstance(member, StaticFunction):
            method = getattr(layer, name)
            if (spec := _known_spec(method) if with_called else method.input_spec) is not None:
                found[name] = method.dygraph_function, spec
    return found


def _arguments(layer: Any, input_spec: Sequence[Any] | None) -> Sequence[Any]:
    function = layer.forward if isinstance(layer, Layer) else layer
    if input_spec is None and isinstance(function, StaticFunction):
        input_spec = _known_spec(function)
    if input_spec is None and isinstance(layer, TranslatedLayer):
        input_spec = layer._methods["forward"].input_spec()
    if not isinstance(input_spec, (list, tuple)):
        raise ValueError(
            "jit.save: give input_spec, a list with an InputSpec or a tensor for each argument."
        )
    return mapped(_as_spec, tuple(input_spec))


def _names_in(arguments: Any) -> list[str | None]:
    return [each.name for each in leaves_of(arguments) if isinstance(each, InputSpec)]


def _with_optional(layer: Any, given: Sequence[Any]) -> tuple[Sequence[Any], set[Any]]:
    """Specs may name only some of those that `to_static` has. The rest are dropped if unused."""
    function = layer.forward if isinstance(layer, Layer) else layer
    if not isinstance(function, StaticFunction) or function.input_spec is None:
        return given, set()
    declared = _arguments(function, None)
    named, known = {*_names_in(given)}, {*_names_in(declared)}
    if None in known or not named < known:
        return given, set()
    own = {each.name: each for each in leaves_of(given) if isinstance(each, InputSpec)}
    merged = mapped(lambda x: own.get(x.name, x) if isinstance(x, InputSpec) else x, declared)
    return merged, known - named


@contextlib.contextmanager
def exporting(function: Any) -> Iterator[list[Tensor]]:
    """Gives the parameters and buffers of the layers that `function` has."""
    layers = layers_in(function, getattr(function, "__self__", None))
    members = (x for each in layers for x in (*each._parameters.values(), *each._buffers.values()))
    tensors = [x._stored for x in members if x is not None]
    with held, _evaluating(layers), _on_host(tensors):
        yield tensors


def program_of(function: StaticFunction) -> Program:
    arguments = _arguments(function, None)
    with exporting(function.dygraph_function) as tensors:
        export = exported(function.dygraph_function, arguments, tensors, as_json=True)
    return read_program(export.program)


def prefix_of(caller: str, path: str | os.PathLike[str]) -> str:
    prefix = os.fspath(path)
    if not os.path.basename(prefix):
        raise ValueError(
            f"{caller}: path must end in a prefix for the files, but it is {prefix!r}."
        )
    return prefix


def exports_of(
    caller: str,
    layer: Any,
    input_spec: Sequence[Any] | None,
    configs: dict[str, Any],
    only_main: bool = False,
) -> dict[str, Exported]:
    """By what follows the prefix in the names of their files. With `only_main`, it is JSON."""
    wanted = configs.pop("output_spec", None)
    if wanted is not None and not (type(wanted) in (list, tuple) and {*map(type, wanted)} == {int}):
        raise TypeError(f"{caller}: output_spec must be a list of the positions of outputs.")
    for option, value in configs.items():
        if option not in _HINTS and value:
            raise NotImplementedError(f"{caller}: Oarlock does not support {option}.")
    if not callable(layer):
        raise TypeError(f"{caller}: expected a Layer or a function, but got {layer!r}.")
    function = getattr(layer, "dygraph_function", layer)
    arguments, optional = _with_optional(layer, _arguments(layer, input_spec))
    methods = {"": (function, arguments)}
    others = {} if only_main else _other_methods(layer, with_called=input_spec is None)
    for name, (method, spec) in others.items():
        methods[f".{name}"] = method, _arguments(method, spec)
    exports = {}
    with exporting(function) as tensors:
        for infix, (method, arguments) in methods.items():
            kept, spare = (None, ()) if infix else (wanted, optional)
            exports[infix] = exported(method, arguments, tensors, kept, spare, as_json=only_main)
    return exports


def save(
    layer: Any,
    path: str | os.PathLike[str],
    input_spec: Sequence[Any] | None = None,
    **configs: Any,
) -> None:
    """Write `path + ".json"` and `path + ".pdiparams"`, which Paddle and `jit.load` both read.

    `layer`, or a function, is exported as it runs in evaluation mode. Sizes of None stay open.
    A layer's other converted methods go to `path + ".method.json"`, and so on.
    With `FLAGS_enable_pir_api=0`, each program is a `.pdmodel` of Paddle 2 instead.
    """
    prefix = prefix_of("jit.save", path)
    exports = exports_of("jit.save", layer, input_spec, configs)
    named = [*layer.named_parameters(), *layer.named_buffers()] if isinstance(layer, Layer) else []
    write_files(prefix, exports, {x.name: key for key, x in named})
