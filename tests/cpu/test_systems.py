"""Generated code links on every system, and the machine's limits are read rightly."""

import ctypes
import functools
import sys
import types

import pytest
from harness import in_dtype
from llvmlite import binding
from primitive_table import TABLE, winograd_calls

from oarlock._backends.cpu import kernels as lowered
from oarlock._backends.cpu.codegen import llvm
from oarlock._backends.cpu.codegen.targets import TARGETS
from oarlock._backends.cpu.kernel import Callee
from oarlock._backends.cpu.kernels.epilogue import _emit_epilogue
from oarlock._backends.cpu.plan import Unsupported
from oarlock._backends.cpu.runtime import cores, driver, extension
from oarlock._core.dtypes import float32
from oarlock._ir import reference

SYSTEMS = [
    ("arm64-apple-darwin21", "neon"),
    ("x86_64-apple-darwin21", "avx2"),
    ("x86_64-pc-windows-msvc-elf", "avx512-bf16"),
    ("x86_64-pc-windows-msvc-elf", "baseline"),
    ("aarch64-unknown-linux-gnu", "neon-bf16"),
]
# What the C library of every one of them exports.
C_FUNCTIONS = ["memcpy", "memmove", "memset", "sin", "cos", "tan", "pow", "fmod", "erf"]


def kernels_for(target, each_variant):
    cases = [
        (row.primitive, [in_dtype(array, dtype) for array in arrays], settings)
        for row in TABLE
        for dtype in ("float32", "bfloat16", "float16", "float64")[: 4 if each_variant else 2]
        for arrays, settings in [row.build(19)]
        if row.has_kernel and (dtype[-2:] != "16" or "arity" not in settings)
    ]
    found = {}
    for primitive, arrays, settings in [
        *cases,
        *winograd_calls(3, 32, 48, (19, 15), ((1, 1), (1, 1))),
    ]:
        specs = reference.infer(primitive, arrays, settings)
        try:
            plan = lowered.plan_for(primitive, arrays, settings, specs, False, target, 2)
        except Unsupported:
            continue
        found |= {s.kernel if each_variant else s.kernel.name: s.kernel for s in plan.steps}
    one_each = [("all", "row", "number"), target.lanes(4)]
    finish = Callee(_emit_epilogue, (lambda x, y, z: [x * y + z], *one_each), (float32,) * 5)
    return [*found.values(), finish]


@functools.cache
def linker(settings):
    machine = llvm._machine(settings)
    return llvm.immortal(binding.create_lljit_compiler(machine, suppress_errors=True))


def link(source, settings, name, imports):
    """With nothing of this process to fall back on, and with the imports far from the code."""
    builder = binding.JITLibraryBuilder().add_object_img(llvm.compile_object(source, settings))
    for symbol in [*imports, *["__chkstk"] * ("windows" in settings.triple)]:
        builder.import_symbol(symbol, 1 << 44)
    library = builder.export_symbol(name).link(linker(settings), f"{name}{id(source)}{len(KEPT)}")
    KEPT.append(llvm.immortal(library))
    return library[name]


KEPT = []


@pytest.mark.parametrize(("triple", "name"), SYSTEMS)
@pytest.mark.sampled(2)
def test_every_family_of_kernels_links(triple, name, monkeypatch, pytestconfig):
    target = TARGETS[name]
    settings = llvm.settings_for(target)._replace(triple=triple)
    kernels = kernels_for(target, pytestconfig.getoption("--full"))
    assert {"gemm", "winograd", "elementwise", "scatter"} <= {kernel.name for kernel in kernels}
    for kernel in kernels:
        assert link(kernel.source(target), settings, f"{kernel.name}_kernel", C_FUNCTIONS)
    monkeypatch.setattr(driver, "_KNOWS_CORES", False)
    module = extension.module_for(target)
    assert link(str(module), settings, "execute", extension.imports_of(module))
    with pytest.raises(RuntimeError):
        link(str(module), settings, "execute", [])


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


V2 = "30 25 0:26 {} /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"
V1 = "31 25 0:27 {} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
OTHER = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"


def quota(folder, time):
    folder = f"cpu,cpuacct/{folder}"
    return {f"{folder}/cpu.cfs_quota_us": f"{time}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "mount", "files", "expected"),
    [
        ("", "", {}, None),
        ("0::/\n", V2.format("/"), {"cpu.max": "max 100000\n"}, None),
        ("0::/\n", V2.format("/"), {"cpu.max": "250000 100000\n"}, 3),
        ("0::/a/b\n", V2.format("/"), {"a/b/cpu.max": "200000 100000\n"}, 2),
        ("0::/a/b\n", V2.format("/"), {"a/cpu.max": "4 1\n", "a/b/cpu.max": "6 1\n"}, 4),
        ("0::/a/b\n", V2.format("/"), {"a/c/cpu.max": "1 1\n"}, None),
        ("0::/pod/b\n", V2.format("/pod"), {"cpu.max": "8 1\n", "b/cpu.max": "5 1\n"}, 5),
        ("3:cpuset:/x\n2:cpu,cpuacct:/job\n", V1.format("/"), quota("job", 400000), 4),
        ("2:cpu,cpuacct:/docker/1\n", V1.format("/docker/1"), quota(".", 50000), 1),
        ("2:cpu,cpuacct:/\n", V1.format("/"), quota(".", -1), None),
    ],
)
def test_the_tightest_quota_of_a_group_and_its_parents(groups, mount, files, expected, tmp_path):
    write(tmp_path, {"proc/self/cgroup": groups, "proc/self/mountinfo": OTHER + mount})
    write(tmp_path / "sys/fs/cgroup", files)
    assert cores.cgroup_limit(tmp_path) == (expected or cores.MAX_THREADS)


@pytest.fixture
def unconfigured(monkeypatch):
    for name in ("OARLOCK_NUM_THREADS", "OMP_NUM_THREADS", *cores._LOCAL_SIZES):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(cores, "cgroup_limit", lambda root: 64)


@pytest.mark.parametrize(("allowed", "expected"), [(range(8), 4), ([0, 4], 1), ([0, 1, 9], 3)])
def test_threads_of_one_core_count_once(allowed, expected, tmp_path, monkeypatch, unconfigured):
    path = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    write(tmp_path, {path.format(n): f"{n % 4},{n % 4 + 4}\n" for n in range(8)})
    monkeypatch.setattr(cores, "sys", types.SimpleNamespace(platform="linux"))
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: set(allowed), raising=False)
    monkeypatch.setattr(cores, "Path", lambda _: tmp_path)
    assert cores.default_count() == expected


@pytest.mark.parametrize(("fast", "expected"), [(6, 6), (None, 10)])
def test_a_mac_uses_its_fast_cores(fast, expected, monkeypatch, unconfigured):
    def sysctlbyname(name, result, *_):
        if fast and name == b"hw.perflevel0.physicalcpu":
            result._obj.value = fast

    psutil = types.SimpleNamespace(cpu_count=lambda logical: 10, Process=object)
    monkeypatch.setitem(sys.modules, "psutil", psutil)
    monkeypatch.setattr(cores, "sys", types.SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(ctypes, "CDLL", lambda _: types.SimpleNamespace(sysctlbyname=sysctlbyname))
    assert cores.default_count() == expected
