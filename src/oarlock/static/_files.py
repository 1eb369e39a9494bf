"""Saving and loading the state of a program."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._compiler.trees import mapped
from .._core.state import hooked
from .._core.tensor import Tensor
from .._exchange.models import read_arrays, weight_path
from .._formats import checkpoint
from .._formats.weights import write_weights
from ..utils._files import replace_together, replacing
from ._program import Program, Variable, default_main_program
from ._scope import global_scope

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


def is_persistable(var: Tensor) -> bool:
    return bool(var.persistable)


def _by_file(
    folder: str, program: Program | None, chosen: Any, predicate: Any, filename: str | None
) -> dict[str, dict[str, Tensor]]:
    """The chosen tensors by name, for each file. They show the values of the current scope."""
    if chosen is None:
        chosen = filter(
            predicate or is_persistable, (program or default_main_program()).list_vars()
        )
    tensors = {x.name: x for x in chosen}
    for name, x in tensors.items():
        if type(x) is Variable:
            raise ValueError(f"{name} keeps no values between runs, so it has no file.")
        global_scope().claim(x)
    if filename is not None:
        return {os.path.join(folder, filename): tensors}
    return {weight_path(folder, name): {name: x} for name, x in tensors.items()}


def save_vars(
    executor: Any,
    dirname: str,
    main_program: Program | None = None,
    vars: Iterable[Tensor] | None = None,
    predicate: Callable[[Tensor], bool] | None = None,
    filename: str | None = None,
) -> None:
    """Write `vars`, or those that `predicate` picks: all to `filename`, or each to its name."""
    with hooked(None):
        for path, tensors in _by_file(dirname, main_program, vars, predicate, filename).items():
            with replacing(path) as file:
                write_weights(file, {name: x._array() for name, x in tensors.items()})


def load_vars(
    executor: Any,
    dirname: str,
    main_program: Program | None = None,
    vars: Iterable[Tensor] | None = None,
    predicate: Callable[[Tensor], bool] | None = None,
    filename: str | None = None,
) -> None:
    """Restore what `save_vars` wrote. Nothing changes unless all of it can be read."""
    with hooked(None):
        pairs = []
        for path, tensors in _by_file(dirname, main_program, vars, predicate, filename).items():
            arrays = read_arrays(path, {name: x._spec for name, x in tensors.items()})
            pairs += [(x, arrays[name]) for name, x in tensors.items()]
        for x, array in pairs:
            x.set_value(array)


def save_to_file(path: str, content: bytes) -> None:
    if not isinstance(content, bytes):
        raise ValueError(f"save_to_file: content must be bytes, not {type(content).__name__}.")
    with replacing(path) as file:
        file.write(content)


def load_from_file(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
