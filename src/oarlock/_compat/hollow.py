"""Modules of features that are left out, which libraries import whether they use them or not.

Each imports, with the names listed here. None is an attribute of its package before that, so
`hasattr` probes fail as they should.
"""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from ..utils._unsupported import refusals
from .forwarding import forwarded, is_forwarded
from .missing import paddle_name

_EXTENSIONS = """BuildExtension CUDAExtension CppExtension _import_module_from_library
    _jit_compile load load_op_meta_info_and_register_op setup"""
_CHECKPOINTS = "LocalTensorIndex LocalTensorMetadata Metadata flatten_state_dict"

# A feature, its names, and the modules that have them. Their parents exist too.
_FEATURES = [
    (
        "C++ extensions",
        _EXTENSIONS,
        [f"utils.cpp_extension{inner}" for inner in ("", ".cpp_extension", ".extension_utils")],
    ),
    ("offloading from a GPU", "create_async_load", ["incubate.tensor.manipulation"]),
    (
        "the inner workings of distributed checkpoints",
        _CHECKPOINTS,
        ["distributed.checkpoint.metadata", "distributed.checkpoint.utils"],
    ),
]
_MODULES = {
    f"oarlock.{path}": (feature, names) for feature, names, paths in _FEATURES for path in paths
}
_SETTINGS = {"oarlock.utils.cpp_extension.cpp_extension": {"CUDA_HOME": None}}


def is_hollow(name: str) -> bool:
    return any(f"{path}.".startswith(f"{name}.") for path in _MODULES)


def hollow(name: str) -> ModuleType:
    """The module of this dotted name, for which `is_hollow` holds."""
    module = sys.modules.get(name)
    if module is not None and "__getattr__" in vars(module):
        return module
    feature = next(each for path, (each, _) in _MODULES.items() if path.startswith(name))

    def missing(attribute: str) -> ModuleType:
        if is_forwarded(f"{name}.{attribute}"):
            return forwarded(f"{name}.{attribute}")
        path = paddle_name(f"{name}.{attribute}")
        raise AttributeError(f"{path} is missing, because Oarlock does not support {feature}.")

    module = sys.modules[name] = ModuleType(name)
    spec = ModuleSpec(name, None, is_package=True)
    vars(module).update(refusals(*_MODULES.get(name, (feature, ""))), _feature=feature)
    vars(module).update(_SETTINGS.get(name, {}))
    vars(module).update(__spec__=spec, __path__=[], __getattr__=missing)
    return module
