"""Shared by the tests of primitives and kernels: back ends, layouts and fenced memory."""

import contextlib
import ctypes
import dataclasses
import functools
import mmap
import sys
from unittest import mock

import numpy as np
import pytest

from oarlock._backends.cpu import program
from oarlock._backends.cpu.backend import CpuBackend
from oarlock._backends.cpu.codegen.ir import I32
from oarlock._backends.cpu.codegen.memory import Pointer
from oarlock._backends.cpu.codegen.targets import TARGETS, Target, runnable_targets
from oarlock._backends.cpu.graphs import executable
from oarlock._backends.cpu.kernels import amx, gemm
from oarlock._backends.cpu.runtime import allocator
from oarlock._backends.cpu.runtime.driver import PROGRAM_HEADER, STEP_HEADER
from oarlock._backends.cpu.runtime.extension import Extension
from oarlock._core.dtypes import as_dtype, float32, int8, int16, int32
from oarlock._core.state import called, using

RUNNABLE = [target.name for target in runnable_targets()]
# It takes the paths of a target with a bfloat16 dot product, and emulates just that instruction.
_BEST = next(target for target in runnable_targets() if not target.has_amx)
PAIRS = dataclasses.replace(_BEST, name="pairs", pair_dot="emulated")


class _WithEmulatedAmx(Target):
    has_amx = True


MATRICES = _WithEmulatedAmx(**vars(PAIRS) | {"name": "matrices"})  # The same for AMX.
EMULATED = {target.name: target for target in (PAIRS, MATRICES)}
POSIX = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX's signals or limits")
LAYOUTS = ["dense", "reversed", "channels_last", "stepped", "backwards"]
TOLERANCE = {"float64": 1e-10, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}


def _forbid(address):
    page = ctypes.c_void_p(address), ctypes.c_size_t(mmap.PAGESIZE)
    if sys.platform == "win32":
        no_access, before = 1, ctypes.byref(ctypes.c_ulong())
        assert ctypes.windll.kernel32.VirtualProtect(*page, no_access, before)
    else:
        assert _libc().mprotect(*page, 0) == 0


_libc = functools.cache(lambda: ctypes.CDLL(None))


def is_wine():
    return sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version")


def fenced(size):
    """`size` poisoned bytes that end where an inaccessible page begins: an overrun crashes."""
    pages = -(-size // mmap.PAGESIZE) + 2
    memory = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE), np.uint8)
    memory[:] = 0xFF  # NaN in every floating type.
    for page in (0, pages - 1):
        _forbid(memory.ctypes.data + page * mmap.PAGESIZE)
    end = (pages - 1) * mmap.PAGESIZE
    return memory[end - size : end]


_given_back = []


def _fenced_source(size, pooled):
    def take():
        _given_back.clear()
        return fenced(size)

    return take, take, _given_back


def _pair_dot(x, y, total, native=gemm.pair_dot):
    if x.builder.target.pair_dot != "emulated":
        return native(x, y, total)
    low, high = (
        [half(each).bits_as("float") for each in (x, y)]
        for half in (lambda pair: pair << 16, lambda pair: pair & -0x10000)
    )
    return low[0].multiply_add(low[1], high[0].multiply_add(high[1], total))


def _amx_instruction(b, name, *operands, native=amx.instruction):
    """As Intel's manual defines each, with the shapes that the configuration gives."""
    if not isinstance(b.target, _WithEmulatedAmx):
        native(b, name, *operands)
    elif name == "ldtilecfg":
        b.matrices, b.shapes = b.stack(I32, 8 * 256), operands[0]
    elif name == "tilerelease":
        del b.matrices
    else:
        matrix, words = operands[0], Pointer(b.matrices, int32)
        width = Pointer(b.shapes, int16)[8 + matrix].to("i64") // 4
        for row in b.range(0, Pointer(b.shapes, int8)[48 + matrix].to("i64")):
            for column in b.range(0, width):
                cell = words + (matrix * 256 + row * 16 + column)
                if name == "tilezero":
                    cell[0] = 0
                elif name == "tdpbf16ps":
                    total, (_, x, y) = Pointer(cell.address, float32), operands
                    for k in b.range(0, Pointer(b.shapes, int16)[8 + x].to("i64") // 4):
                        pairs = words[x * 256 + row * 16 + k], words[y * 256 + k * 16 + column]
                        total[0] = _pair_dot(*pairs, total[0])
                else:
                    start = Pointer(operands[1], int8) + row * operands[2]
                    memory = Pointer(start.address, int32) + column
                    goal, source = (cell, memory) if name == "tileloadd64" else (memory, cell)
                    goal[0] = source[0]


@functools.cache
def backend_for(target, count=2):
    backend = CpuBackend()
    backend.target, backend.threads = (TARGETS | EMULATED)[target], count
    return backend


class _Untemplated:
    round = 0

    def program(self, operation, arrays, params, plan):
        return plan(arrays, params)


class _Plain(CpuBackend):
    compiling_host, recall = None, staticmethod(called)


@functools.cache
def plain_backend():
    """One that plans each size for itself, and runs every operator and rule in Python."""
    backend = _Plain()
    backend._templates = _Untemplated()
    return backend


@contextlib.contextmanager
def kernels(target, count=2):
    """Run on `target`'s kernels, with every result and workspace in fenced memory."""
    with (
        using(backend_for(target, count)),
        mock.patch.object(allocator, "_source", _fenced_source),
        mock.patch.object(executable, "take_working", fenced),
        mock.patch.object(executable, "return_working", id),
        mock.patch.object(gemm, "pair_dot", _pair_dot),
        mock.patch.object(amx, "instruction", _amx_instruction),
    ):
        yield


_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 3)


def _bits(array):
    return array[..., None].view(np.uint8)


def _isolating_launcher(count, table):
    def launch(*arrays):
        slots = np.array([0, *(array.ctypes.data for array in arrays)], np.int64)
        memory = [_bits(array) for array in arrays if array.flags.writeable]
        for name, own in program.steps_of(table):
            step = own[PROGRAM_HEADER.SIZE :]
            kernel, units = _KERNEL(int(step[STEP_HEADER.KERNEL])), int(step[STEP_HEADER.UNITS])
            before = [each.copy() for each in memory]
            after, taken = [each.copy() for each in memory], [False] * len(memory)
            for thread in range(count):
                bounds = (units * (thread + i) // count for i in (0, 1))
                assert not kernel(step.ctypes.data, slots.ctypes.data, *bounds, thread)
                for i, (now, old) in enumerate(zip(memory, before)):
                    changed = now != old
                    assert not (changed & taken[i]).any(), f"two threads of {name} write one place"
                    taken[i] = changed | taken[i]
                    after[i][changed], now[...] = now[changed], old
            for now, new in zip(memory, after):
                now[...] = new
        return 0

    return launch


def _isolating_executor(extension, job):
    def execute(operands):
        workspace, *results = (extension.allocator(r)() if r else np.empty(0) for r in job.recipes)
        extension.launcher(job.table)(workspace, *operands, *results)
        return results[0] if job.gives_one else tuple(results)

    return execute


@contextlib.contextmanager
def isolated_threads(target, count):
    """As `kernels`, but no thread sees another's writes until the step ends, and none may overlap.

    That is the worst that real threads can do, so any race shows every time.
    """
    backend = CpuBackend()
    backend.target, backend.threads = TARGETS[target], count
    launcher = staticmethod(functools.partial(_isolating_launcher, count))
    with (
        kernels(target),
        using(backend),
        mock.patch.multiple(Extension, launcher=launcher, executor=_isolating_executor),
    ):
        yield


def laid_out(array, layout="dense"):
    """The same values in fenced memory, with the strides that `layout` names."""
    axes = list(range(array.ndim))
    order = {"reversed": axes[::-1], "channels_last": axes[:1] + axes[2:] + axes[1:2]}
    order = order.get(layout, axes)
    step = {"stepped": 2, "backwards": -1}.get(layout, 1)
    shape = [array.shape[axis] * abs(step) for axis in order]
    whole = fenced(int(np.prod(shape)) * array.itemsize).view(array.dtype).reshape(shape)
    view = whole[(*[slice(None, None, step)] * array.ndim, ...)].transpose(np.argsort(order))
    view[...] = array
    return view


def in_dtype(array, dtype):
    return array.astype(as_dtype(dtype)._numpy) if array.dtype.kind == "f" else array


def assert_close(actual, expected, tolerance):
    """Equal shapes, and values within `tolerance` of the largest one."""
    assert actual.shape == expected.shape
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0.1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)
