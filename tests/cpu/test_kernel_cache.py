"""The disk cache saves compilation, and no state of it can break a run."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import POSIX
from llvmlite import binding

from oarlock._backends.cpu.codegen import llvm
from oarlock._backends.cpu.codegen.cache import DiskCache
from oarlock._backends.cpu.codegen.targets import TARGETS, runnable_targets

SCRIPT = """
import oarlock as paddle
from oarlock._backends.cpu.codegen import llvm
compiled, compile_object = [], llvm.compile_object
llvm.compile_object = lambda *args, **named: compiled.append(1) or compile_object(*args, **named)
assert float((paddle.ones([5, 7]) * 2).sum()) == 70
print(len(compiled))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"


def compilations(_=None):
    """A child that outlived a failure would fail some later test, with a ResourceWarning."""
    return int(subprocess.check_output([sys.executable, "-c", SCRIPT], timeout=100))


def test_concurrent_writers_fill_it_for_the_next_run(folder):
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(compilations, range(4))) > 0
    assert compilations() == 0
    assert {path.suffix for path in folder.iterdir()} == {".kernel"}
    assert os.name == "nt" or all(
        not path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())
    )


def test_damaged_entries_are_compiled_again(folder):
    count = compilations()
    first, second, third, *rest = sorted(folder.iterdir())
    first.write_bytes(second.read_bytes())  # Sound code, under another kernel's key.
    second.write_bytes(second.read_bytes()[:-40])
    third.write_bytes(third.read_bytes().replace(b"\0", b"\1", 50))
    for path in rest:
        path.write_bytes(b"")
    assert compilations() == count
    assert compilations() == 0


def test_a_home_that_cannot_be_written_only_costs_time(tmp_path, monkeypatch):
    (tmp_path / "home").write_text("Not even root can make a folder in a file.")
    monkeypatch.delenv("OARLOCK_CACHE_DIR", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    assert compilations() == compilations() > 0


def test_a_failed_write_leaves_nothing_behind(folder):
    cache = DiskCache()
    (folder / "key.kernel").mkdir()
    cache.write("key", b"code")
    assert cache.read("key") is None
    assert [path.name for path in folder.iterdir()] == ["key.kernel"]


@POSIX
def test_what_others_could_have_written_is_not_run(folder, monkeypatch):
    cache = DiskCache()
    cache.write("key", b"code")
    assert cache.read("key") == b"code"
    (folder / "key.kernel").chmod(0o666)
    assert cache.read("key") is None
    folder.chmod(0o777)
    assert "not private" in DiskCache().problem
    folder.chmod(0o700)
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert DiskCache().folder is None


@pytest.mark.parametrize(
    "change", [{"code_model": "small"}, {"passes": ("sroa",)}, {"cpu": "generic"}, {"level": 1}]
)
def test_code_made_with_other_settings_is_not_reused(change, folder, monkeypatch):
    target, source = runnable_targets()[0], "define i32 @one() { ret i32 1 }"
    settings = llvm.settings_for(target)
    monkeypatch.setattr(llvm, "disk_cache", DiskCache)
    for each in (settings, settings._replace(**change), settings):
        monkeypatch.setattr(llvm, "settings_for", lambda _, each=each: each)
        (address,) = llvm.load([(source, ["one"])], target)
        assert ctypes.CFUNCTYPE(ctypes.c_int32)(address)() == 1
    assert len(list(folder.iterdir())) == 2


def test_code_reaches_its_constants_at_any_distance():
    """The linker may map the two gigabytes apart, so no reference may be a 32-bit offset."""
    source = """define <2 x float> @f(<2 x float> %x) {
        %y = fmul <2 x float> %x, <float 3.5, float 1.25>
        ret <2 x float> %y
    }"""
    for name, absolute in (("avx2", "movabsq\t$.L"), ("neon", ":abs_g3:")):
        settings = llvm.settings_for(TARGETS[name])
        assert absolute in llvm._machine(settings).emit_assembly(binding.parse_assembly(source))
