"""The only module that uses llvmlite. It loads LLVM, so it is imported for the first kernel."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import itertools
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from llvmlite import binding

from .cache import DiskCache
from .targets import Target, host_architecture

_lock = threading.RLock()
_library_numbers = itertools.count()
if hasattr(os, "register_at_fork"):  # A child must not inherit LLVM in the middle of a call.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )

disk_cache = functools.cache(DiskCache)


@functools.cache
def host_features() -> frozenset[str]:
    with _lock:
        try:
            return frozenset(name for name, has in binding.get_host_cpu_features().items() if has)
        except RuntimeError:  # LLVM cannot tell on some systems.
            return frozenset()


@functools.cache
def _triple(target: Target) -> str:
    native = target.architecture == host_architecture()
    return binding.get_process_triple() if native else f"{target.architecture}-unknown-linux-gnu"


@functools.cache
def _machine(target: Target) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple(_triple(target)).create_target_machine(
        cpu=target.cpu,
        features=target.extension and f"+{target.extension}",
        opt=2,
        reloc="pic",
        codemodel="small",
    )


def compile_object(source: str, target: Target) -> bytes:
    """Object code for the module `source`, for any target, whether or not this host runs it."""
    with _lock:
        machine = _machine(target)
        with binding.create_context() as context, binding.parse_assembly(source, context) as module:
            module.triple, module.data_layout = _triple(target), str(machine.target_data)
            module.verify()
            _simplify(module, machine)
            return machine.emit_object(module)


def _simplify(module: Any, machine: Any) -> None:
    """The emitter vectorises and unrolls by itself, so a few clean-up passes are enough."""
    options = binding.create_pipeline_tuning_options(speed_level=2)
    with binding.create_pass_builder(machine, options) as builder:
        passes = binding.create_new_module_pass_manager()
        try:
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.add_loop_rotate_pass()
            passes.add_new_gvn_pass()
            passes.add_aggressive_dce_pass()
            passes.run(module, builder)
        finally:  # Its own `close` finds an empty `_dispose` first, and leaks the passes.
            binding.newpassmanagers.NewPassManager._dispose(passes)
            passes.detach()


@functools.cache
def _jit(target: Target) -> Any:
    return immortal(binding.create_lljit_compiler(_machine(target), suppress_errors=True))


def immortal(value: Any) -> Any:
    """Worker threads may still be inside generated code while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def load(
    source: str, target: Target, exports: Sequence[str], imports: Mapping[str, int] | None = None
) -> list[int]:
    """The addresses of the functions `exports` of the module `source`. They stay valid for good."""
    identity = f"{binding.llvm_version_info} {_triple(target)} {target.name}\n{source}"
    key = hashlib.sha256(identity.encode()).hexdigest()
    with _lock:
        code = disk_cache().read(key)
        if code is None:
            code = compile_object(source, target)
            disk_cache().write(key, code)
        builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in (imports or {}).items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        library = immortal(builder.link(_jit(target), f"library{next(_library_numbers)}"))
        return [library[name] for name in exports]
