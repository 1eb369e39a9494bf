"""Static programs, and what converted functions use of them."""

from ..metric import accuracy
from ..nn._parameter import create_parameter
from . import nn
from ._building import create_global_var, device_guard, name_scope
from ._building import enable_static as enable_static
from ._executor import BuildStrategy, CompiledProgram, Executor, cpu_places
from ._files import (
    load,
    load_inference_model,
    load_program_state,
    save,
    save_inference_model,
    set_program_state,
)
from ._metrics import Print, auc
from ._program import (
    Program,
    Variable,
    default_main_program,
    default_startup_program,
    program_guard,
)
from ._scope import Scope, global_scope, scope_guard
from ._training import append_backward, gradients
from .input import InputSpec, data

__all__ = [
    "BuildStrategy", "CompiledProgram", "Executor", "InputSpec", "Print", "Program", "Scope",
    "Variable", "accuracy", "append_backward", "auc", "cpu_places", "create_global_var",
    "create_parameter", "data", "default_main_program", "default_startup_program", "device_guard",
    "global_scope", "gradients", "load", "load_inference_model", "load_program_state", "name_scope",
    "nn", "program_guard", "save", "save_inference_model", "scope_guard", "set_program_state",
]  # fmt: skip
