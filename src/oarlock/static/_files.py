"""Saving and loading the state of a program, and exporting one."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .. import jit
from .._compiler.trees import leaves_of, mapped
from .._core.shapes import Spec
from .._core.state import hooked
from .._core.tensor import Tensor
from .._formats import checkpoint
from .._tracing.input_spec import InputSpec
from ..nn import Layer
from ..nn._parameter import Parameter
from ..utils._files import replace_together
from ._building import new_input
from ._executor import evaluate, runnable
from ._program import Program, Step, Variable, default_main_program, program_guard
from ._scope import global_scope
from ._typing import types_of

_SUFFIXES = {"param": ".pdparams", "opt": ".pdopt"}


def save(program: Program, model_path: str, protocol: int = 4, **configs: Any) -> None:
    """Write its parameters to `model_path + ".pdparams"`, and its other state to `".pdopt"`."""
    for option in configs:
        raise TypeError(f"static.save: there is no option {option!r}.")
    with hooked(None):
        writers: dict[str, Any] = {}
        for mode, suffix in _SUFFIXES.items():
            arrays = mapped(Tensor.numpy, program.state_dict(mode))
            writers[suffix] = functools.partial(checkpoint.save, arrays, protocol=protocol)
        replace_together(os.fspath(model_path), writers)


def load_program_state(model_path: str, var_list: Iterable[Tensor] | None = None) -> dict[str, Any]:
    """What `save` wrote, as arrays by name."""
    prefix, found = os.fspath(model_path), dict[str, Any]()
    prefix = prefix.removesuffix(".pdparams").removesuffix(".pdopt").removesuffix(".pdmodel")
    with hooked(None):
        for suffix in _SUFFIXES.values():
            if suffix == ".pdparams" or os.path.exists(prefix + suffix):
                found |= checkpoint.load(prefix + suffix, return_numpy=True, keep_name_table=True)
    names = found.pop("StructuredToParameterName@@", {})  # It was saved from a layer.
    found = {names.get(key, key): value for key, value in found.items()}
    return found if var_list is None else {x.name: found[x.name] for x in var_list}


def set_program_state(program: Program, state_dict: Mapping[str, Any]) -> None:
    """Give the program's state the values that `state_dict` has for it."""
    program.set_state_dict(state_dict)


def load(program: Program, model_path: str, executor: Any = None, var_list: Any = None) -> None:
    """Restore what `save` wrote. The file must have every parameter, or those of `var_list`."""
    state = load_program_state(model_path, var_list)
    needed = program.all_parameters() if var_list is None else var_list
    if lacking := [x.name for x in needed if x.name not in state]:
        raise ValueError(f"static.load: {model_path} has no values for {lacking}.")
    set_program_state(program, state)


class _Pruned(Layer):
    """What a program computes of `wanted` from `inputs`, for testing."""

    def __init__(self, program: Program, inputs: list[Variable], wanted: list[Tensor]) -> None:
        super().__init__()
        program = program.clone(for_test=True)
        steps = runnable(program, program.steps_for(wanted), inputs, wanted)
        self._evaluate = functools.partial(evaluate, steps, inputs, wanted)
        for position, x in enumerate(program.lasting.values()):
            add: Any = self.add_parameter if isinstance(x, Parameter) else self.register_buffer
            add(f"state_{position}", x)

    def forward(self, *given: Tensor) -> list[Tensor]:
        return self._evaluate(given)


def save_inference_model(
    path_prefix: str, feed_vars: Any, fetch_vars: Any, executor: Any, **kwargs: Any
) -> None:
    """Export the part of a program that leads from `feed_vars` to `fetch_vars`, as `jit.save`."""
    program = kwargs.pop("program", None) or default_main_program()
    for option in kwargs.keys() - {"clip_extra", "legacy_format", "skip_prune_program"}:
        raise TypeError(f"save_inference_model: there is no option {option!r}.")
    inputs, wanted = list(leaves_of(feed_vars)), list(leaves_of(fetch_vars))
    if not inputs or not wanted or any(type(x) is not Variable for x in inputs):
        raise ValueError("save_inference_model: feed_vars and fetch_vars must be variables.")
    with hooked(None):
        global_scope().take(program)
        specs = [InputSpec(x._shape, x.dtype, x.name) for x in inputs]
        jit.save(_Pruned(program, inputs, wanted), path_prefix, specs)


def load_inference_model(path_prefix: str, executor: Any, **kwargs: Any) -> list[Any]:
    """An exported model as a program, the names of its inputs, and its outputs."""
    with hooked(None), program_guard(program := Program(), Program()):
        layer = jit.load(path_prefix, **kwargs)
        method = layer._methods["forward"]
        inputs = [new_input(name, spec) for name, spec in method._inputs]
        types = functools.cache(lambda: list(leaves_of(types_of(layer, inputs, {}))))

        def spec_of(position: int) -> Spec:
            return types()[position].spec

        fetches = method._runner.program.named("fetch")
        outputs: Sequence[Variable] = [
            Variable(functools.partial(spec_of, position), each.attributes["name"])
            for position, each in enumerate(fetches)
        ]
        program.append(Step("model", layer, (inputs, {}), outputs, uses=layer.parameters()))
        for x in layer.parameters():
            global_scope().claim(x, is_starting=True)
    return [program, list(program.feeds), outputs]
