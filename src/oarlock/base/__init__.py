"""`paddle.base`, which was `paddle.fluid`: older spellings of names that live elsewhere."""

from ..device import (
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)
from ..framework import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    ParamAttr,
    XPUPlace,
    get_flags,
    in_dygraph_mode,
    in_dynamic_or_pir_mode,
    in_pir_mode,
    set_flags,
)
from ..nn.initializer import set_global_initializer
from ..static import (
    CompiledProgram,
    Executor,
    Program,
    Scope,
    default_main_program,
    default_startup_program,
    global_scope,
    program_guard,
    scope_guard,
)
from ..utils import require_version, unique_name
from . import core, data_feeder, dygraph, framework
from .dygraph import disable_dygraph, enable_dygraph
from .framework import Variable, cpu_places

__all__ = [
    "CPUPlace",
    "CUDAPinnedPlace",
    "CUDAPlace",
    "CompiledProgram",
    "CustomPlace",
    "Executor",
    "ParamAttr",
    "Program",
    "Scope",
    "Variable",
    "XPUPlace",
    "core",
    "cpu_places",
    "data_feeder",
    "default_main_program",
    "default_startup_program",
    "disable_dygraph",
    "dygraph",
    "enable_dygraph",
    "framework",
    "get_flags",
    "global_scope",
    "in_dygraph_mode",
    "in_dynamic_or_pir_mode",
    "in_pir_mode",
    "is_compiled_with_cinn",
    "is_compiled_with_cuda",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "program_guard",
    "require_version",
    "scope_guard",
    "set_flags",
    "set_global_initializer",
    "unique_name",
]  # fmt: skip
