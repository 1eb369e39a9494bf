"""Static programs, and what converted functions use of them."""

from .._core.tensor import Tensor
from ..metric import accuracy
from ..nn._parameter import create_parameter
from . import nn
from ._averaging import ExponentialMovingAverage
from ._building import create_global_var, device_guard, name_scope
from ._building import enable_static as enable_static
from ._callbacks import py_func
from ._executor import BuildStrategy, CompiledProgram, Executor, cpu_places, cuda_places
from ._files import (
    is_persistable,
    load,
    load_from_file,
    load_program_state,
    load_vars,
    save,
    save_to_file,
    save_vars,
    set_program_state,
)
from ._inference import (
    deserialize_persistables,
    deserialize_program,
    load_inference_model,
    normalize_program,
    save_inference_model,
    serialize_persistables,
    serialize_program,
)
from ._metrics import Print, auc, ctr_metric_bundle
from ._program import (
    Program,
    default_main_program,
    default_startup_program,
    program_guard,
)
from ._scope import Scope, global_scope, scope_guard
from ._training import append_backward, gradients
from .input import InputSpec, data

Variable = Tensor  # In Paddle too, `isinstance(tensor, Variable)` holds.

__all__ = [
    "BuildStrategy", "CompiledProgram", "Executor", "ExponentialMovingAverage", "InputSpec",
    "Print", "Program", "Scope", "Variable", "accuracy", "append_backward", "auc", "cpu_places",
    "create_global_var", "create_parameter", "ctr_metric_bundle", "cuda_places", "data",
    "default_main_program", "default_startup_program", "deserialize_persistables",
    "deserialize_program", "device_guard", "global_scope", "gradients", "is_persistable", "load",
    "load_from_file", "load_inference_model", "load_program_state", "load_vars", "name_scope", "nn",
    "normalize_program", "program_guard", "py_func", "save", "save_inference_model", "save_to_file",
    "save_vars", "scope_guard", "serialize_persistables", "serialize_program", "set_program_state",
]  # fmt: skip
