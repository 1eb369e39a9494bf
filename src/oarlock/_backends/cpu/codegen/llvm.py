"""The only module that uses llvmlite. It loads LLVM, so it is imported for the first kernel."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import itertools
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from llvmlite import binding

from ...._core.signals import holding
from .cache import DiskCache
from .targets import Target, host_architecture

_MOST_COMPILERS = 8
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


class Settings(NamedTuple):
    """All that decides which code a source becomes, and so all that the cache must tell apart."""

    triple: str
    cpu: str
    features: str
    version: tuple[int, ...] = tuple(binding.llvm_version_info)
    level: int = 2
    # The linker maps code and constants apart, with any distance between them in a large process.
    # Only absolute addresses always reach. JITLink keeps the two together, but aborts the process
    # where executable memory is denied.
    code_model: str = "large"
    relocation: str = "static"
    # The emitter vectorises and unrolls by itself, so a few clean-up passes are enough.
    passes: tuple[str, ...] = ("sroa", "simplify_cfg", "loop_rotate", "new_gvn", "aggressive_dce")


@functools.cache
def settings_for(target: Target) -> Settings:
    native = target.architecture == host_architecture()
    triple = binding.get_process_triple() if native else f"{target.architecture}-unknown-linux-gnu"
    # In Windows' own format of objects, all sections would have to lie in order and within 4 GiB.
    triple += "-elf" if "windows" in triple else ""
    # The few processors with AVX2 that lack a prefetch for writing ignore it.
    features = [*target.extensions, *["prfchw"] * ("avx2" in target.features)]
    return Settings(triple, target.cpu, ",".join(f"+{name}" for name in features))


def _machine(settings: Settings) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple(settings.triple).create_target_machine(
        cpu=settings.cpu,
        features=settings.features,
        opt=settings.level,
        reloc=settings.relocation,
        codemodel=settings.code_model,
    )


def compile_object(source: str, settings: Settings) -> bytes:
    """Object code for the module `source`, whether or not this host runs it."""
    machine = _machine(settings)
    with binding.create_context() as context, binding.parse_assembly(source, context) as module:
        module.triple, module.data_layout = settings.triple, str(machine.target_data)
        module.verify()
        _simplify(module, machine, settings)
        return _emit(module, machine)


def _emit(module: Any, machine: Any) -> bytes:
    """`machine.emit_object`, without llvmlite's global lock: no other thread has these two."""
    library = binding.ffi.lib
    emit = library.LLVMPY_TargetMachineEmitToMemory
    with binding.ffi.OutputString() as error:
        if not (buffer := getattr(emit, "_cfn", emit)(machine, module, 1, error)):
            raise RuntimeError(str(error))
    try:
        start, size = library.LLVMPY_GetBufferStart(buffer), library.LLVMPY_GetBufferSize(buffer)
        return ctypes.string_at(start, size)
    finally:
        library.LLVMPY_DisposeMemoryBuffer(buffer)


def _simplify(module: Any, machine: Any, settings: Settings) -> None:
    options = binding.create_pipeline_tuning_options(speed_level=settings.level)
    with binding.create_pass_builder(machine, options) as builder:
        passes = binding.create_new_module_pass_manager()
        try:
            for name in settings.passes:
                getattr(passes, f"add_{name}_pass")()
            passes.run(module, builder)
        finally:  # Its own `close` finds an empty `_dispose` first, and leaks the passes.
            binding.newpassmanagers.NewPassManager._dispose(passes)
            passes.detach()


@functools.cache
def _jit(settings: Settings) -> Any:
    return immortal(binding.create_lljit_compiler(_machine(settings), suppress_errors=True))


def _system_symbols() -> dict[str, int]:
    """Windows grows a stack page by page, so code with a large frame calls this to touch each."""
    if sys.platform != "win32":
        return {}
    return {"__chkstk": ctypes.cast(ctypes.windll.ntdll["__chkstk"], ctypes.c_void_p).value or 0}


def immortal(value: Any) -> Any:
    """Worker threads may still be inside generated code while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def _key(source: str, settings: Settings) -> str:
    return hashlib.sha256(f"{settings}\n{source}".encode()).hexdigest()


def _objects(sources: Sequence[str], settings: Settings, threads: int) -> list[bytes]:
    found = {source: disk_cache().read(_key(source, settings)) for source in sources}
    missing = sorted((each for each, code in found.items() if code is None), key=len, reverse=True)
    compiled, codes = functools.partial(compile_object, settings=settings), None
    if min(threads, len(missing)) > 1:
        # No thread can start during shutdown, or past a limit.
        with contextlib.suppress(RuntimeError):
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(min(threads, _MOST_COMPILERS)) as pool:
                codes = list(pool.map(compiled, missing))
    for source, code in zip(missing, codes or map(compiled, missing)):
        disk_cache().write(_key(source, settings), code)
        found[source] = code
    return [found[source] or b"" for source in sources]


@holding
def load(
    modules: Sequence[tuple[str, Sequence[str]]],
    target: Target,
    threads: int = 1,
    imports: Mapping[str, int] | None = None,
) -> list[int]:
    """The addresses of the functions named, for each source and its names. They stay valid."""
    settings, addresses = settings_for(target), []
    with _lock:
        codes = _objects([source for source, _ in modules], settings, threads)
        for code, (_, exports) in zip(codes, modules):
            builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
            for name, address in {**_system_symbols(), **(imports or {})}.items():
                builder.import_symbol(name, address)
            for name in exports:
                builder.export_symbol(name)
            library = immortal(builder.link(_jit(settings), f"library{next(_library_numbers)}"))
            addresses += [library[name] for name in exports]
    return addresses
