"""The instruction sets that kernels are generated for. A target is data and nothing else."""

from __future__ import annotations

import ctypes
import functools
import os
import platform
import sys
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    cpu: str  # LLVM's name for the oldest processor of this kind.
    features: str  # What the host must have, in LLVM's words.
    vector_bytes: int
    registers: int
    l2_bytes: int  # Per core, at the small end of what such processors have.
    converts_float16: bool
    pause: tuple[Any, ...]  # The intrinsic with which a thread waits politely, and its arguments.
    extensions: tuple[str, ...] = ()  # Features that `cpu` does not imply.
    pair_dot: str = ""  # The intrinsic that adds the products of pairs of bfloat16 to float32.
    level_dot: str = ""  # The one that sums the products of pairs of int16, if that beats float32.
    quad_dot: str = ""  # The one that adds the products of four unsigned and four signed bytes.

    @property
    def has_amx(self) -> bool:
        return "amx-bf16" in self.extensions

    @property
    def stores_under_mask(self) -> bool:
        """Whether that is quick. AVX2 has the instruction too, but as microcode on AMD."""
        return "avx512f" in self.features

    def lanes(self, itemsize: int) -> int:
        return self.vector_bytes // itemsize


_AT_HWCAP2, _HWCAP2_BF16 = 26, 1 << 14
_PAUSE = ("llvm.x86.sse2.pause",)
_V3 = "avx avx2 fma f16c bmi bmi2 lzcnt movbe"
_V4 = f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl"
_AVX512 = Target("avx512", "x86_64", "x86-64-v4", _V4, 64, 32, 1 << 20, True, _PAUSE)
_VNNI = replace(
    _AVX512,
    name="avx512-vnni",
    extensions=("avx512vnni",),
    level_dot="llvm.x86.avx512.pmaddw.d.512",  # LLVM joins it and the addition after it.
    quad_dot="llvm.x86.avx512.vpdpbusd.512",
)
_AVX2 = Target("avx2", "x86_64", "x86-64-v3", _V3, 32, 16, 1 << 19, True, _PAUSE)
_SSE2 = Target("baseline", "x86_64", "x86-64", "", 16, 16, 1 << 18, False, _PAUSE)
_NEON = Target("neon", "aarch64", "generic", "", 16, 32, 1 << 20, True, ("llvm.aarch64.isb", 15))


def _with_bfloat16(target: Target, extension: str, pair_dot: str) -> Target:
    return replace(
        target,
        name=f"{target.name.partition('-')[0]}-bf16",
        extensions=(*target.extensions, extension),
        pair_dot=pair_dot,
    )


_BF16 = _with_bfloat16(_VNNI, "avx512bf16", "llvm.x86.avx512bf16.dpbf16ps.512")

TARGETS = {  # The best first.
    target.name: target
    for target in (
        replace(_BF16, name="avx512-amx", extensions=(*_BF16.extensions, "amx-tile", "amx-bf16")),
        _BF16,
        _VNNI,
        _AVX512,
        replace(_AVX2, level_dot="llvm.x86.avx2.pmadd.wd"),
        replace(_SSE2, level_dot="llvm.x86.sse2.pmadd.wd"),
        _with_bfloat16(_NEON, "bf16", "llvm.aarch64.neon.bfdot.v4f32.v8bf16"),
        _NEON,
    )
}


def host_architecture() -> str:
    machine = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)


def _arm_extensions() -> set[str]:
    """As Linux reports them. LLVM goes by `/proc/cpuinfo`, which may be hidden or another CPU's."""
    if (sys.platform, host_architecture()) != ("linux", "aarch64"):
        return set()
    capabilities = ctypes.CDLL(None).getauxval(ctypes.c_ulong(_AT_HWCAP2))
    return {"bf16"} if capabilities & _HWCAP2_BF16 else set()


@functools.cache
def runnable_targets() -> tuple[Target, ...]:
    """The targets that this machine can execute, the best first."""
    from . import llvm

    candidates = [t for t in TARGETS.values() if t.architecture == host_architecture()]
    has = llvm.host_features() | _arm_extensions()
    return tuple(t for t in candidates if has >= {*t.features.split(), *t.extensions})


def chosen_target() -> Target | None:
    """The target that `OARLOCK_TARGET` names, or else the best. None means NumPy only."""
    name = os.environ.get("OARLOCK_TARGET", "")
    if name == "numpy":
        return None
    runnable = runnable_targets()
    if name and TARGETS.get(name) not in runnable:
        choices = ", ".join([*(target.name for target in runnable), "numpy"])
        raise ValueError(f"OARLOCK_TARGET is {name!r}, but this machine runs only: {choices}.")
    return TARGETS[name] if name else next(iter(runnable), None)
