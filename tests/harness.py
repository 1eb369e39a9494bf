"""Shared by the tests of primitives and kernels: back ends, layouts and fenced memory."""

import contextlib
import ctypes
import dataclasses
import functools
import mmap
from unittest import mock

import numpy as np

from oarlock._backends.cpu import program
from oarlock._backends.cpu.backend import CpuBackend
from oarlock._backends.cpu.codegen.targets import TARGETS, runnable_targets
from oarlock._backends.cpu.kernels import gemm
from oarlock._core.dtypes import as_dtype
from oarlock._core.state import using

RUNNABLE = [target.name for target in runnable_targets()]
# It takes the paths of a target with a bfloat16 dot product, and emulates just that instruction.
PAIRS = dataclasses.replace(runnable_targets()[0], name="pairs", pair_dot="emulated")
LAYOUTS = ["dense", "reversed", "channels_last", "stepped", "backwards"]
TOLERANCE = {"float64": 1e-10, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}

_libc = ctypes.CDLL(None)


def fenced(size):
    """`size` poisoned bytes that end where an inaccessible page begins: an overrun crashes."""
    pages = -(-size // mmap.PAGESIZE) + 2
    memory = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE), np.uint8)
    memory[:] = 0xFF  # NaN in every floating type.
    for page in (0, pages - 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert _libc.mprotect(address, mmap.PAGESIZE, 0) == 0
    end = (pages - 1) * mmap.PAGESIZE
    return memory[end - size : end]


def _fenced_allocator(shape, dtype, strides, size):
    return lambda: np.ndarray(shape, dtype, fenced(size), 0, strides)


def _pair_dot(x, y, total, native=gemm.pair_dot):
    if x.builder.target is not PAIRS:
        return native(x, y, total)
    low, high = (
        [half(each).bits_as("float") for each in (x, y)]
        for half in (lambda pair: pair << 16, lambda pair: pair & -0x10000)
    )
    return low[0].multiply_add(low[1], high[0].multiply_add(high[1], total))


@functools.cache
def backend_for(target, threads=2):
    backend = CpuBackend()
    backend.target, backend.threads = TARGETS.get(target, PAIRS), threads
    return backend


@contextlib.contextmanager
def kernels(target, threads=2):
    """Run on `target`'s kernels, with every result and workspace in fenced memory."""
    with (
        using(backend_for(target, threads)),
        mock.patch.object(program, "allocator", _fenced_allocator),
        mock.patch.object(gemm, "pair_dot", _pair_dot),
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
