"""`--device xla:cpu` or `--device gpu` runs any of the tests with that as the current device.

A test that is marked `sampled(n)` runs for one in `n` of its cases, and `--full` runs them all.
Cases on this machine's best CPU target always run.
"""

import contextlib
import gc
import os
import zlib

import native_compiler
import pytest
from harness import RUNNABLE, is_wine

import oarlock as paddle
from oarlock._backends.cpu import recalls
from oarlock._compiler import deferring
from oarlock._core.devices import manager


def pytest_addoption(parser):
    parser.addoption("--device", help="make this the current device")
    parser.addoption("--compile-with", help="under emulation: a native Python that runs LLVM")
    parser.addoption("--full", action="store_true", help="run every case of the sampled tables")
    parser.addoption("--sightings", type=int, help="recall a call once it has come so often")


def pytest_configure(config):
    recalls.SIGHTINGS = config.getoption("--sightings") or recalls.SIGHTINGS
    deferring.REPAYING_BYTES = 0  # Or tensors as small as the tests' would never be compiled.
    if not (config.getoption("--device") or "").startswith(("gpu", "cuda")):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # A GPU would be the default, in subprocesses too.
    paddle.set_device("cpu")  # For the tensors that modules make as they are collected.


def _is_in_sample(item):
    if item.get_closest_marker("slow"):
        return False
    mark = item.get_closest_marker("sampled")
    if mark is None or item.callspec.params.get("target") == RUNNABLE[0]:
        return True
    return zlib.crc32(item.name.encode()) % mark.args[0] == 0


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if not _is_in_sample(item)])
        items[:] = filter(_is_in_sample, items)


@pytest.fixture(autouse=True, scope="session")
def _current_device(request):
    if device := request.config.getoption("--device"):
        paddle.set_device(device)


@pytest.fixture(autouse=True, scope="module")
def _small_heap():
    """What earlier files left in caches would make each full collection take seconds."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _host_alone(request):
    """A device that one test opens is unknown to the next."""
    yield
    if manager().device is not None and not request.config.getoption("--device"):
        manager()._keep_to_host()


@pytest.fixture(autouse=True, scope="session")
def _native_compiler(request):
    python = request.config.getoption("--compile-with")
    with native_compiler.serving(python) if python else contextlib.nullcontext():
        yield


@pytest.fixture
def symbolic_links(tmp_path_factory):
    link = tmp_path_factory.mktemp("links") / "link"
    with contextlib.suppress(OSError):
        link.symlink_to(link.parent)
    if not link.is_symlink():
        pytest.skip("this system or user cannot make symbolic links")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ImportError as error:
        if error.name == "_safetensors_rust" and is_wine():
            pytest.skip("Wine 8 lacks a system library that safetensors needs")
        raise
