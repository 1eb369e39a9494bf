"""`--device xla:cpu` or `--device gpu` runs any of the tests with that as the current device."""

import contextlib

import native_compiler
import pytest

import oarlock as paddle


def pytest_addoption(parser):
    parser.addoption("--device", help="make this the current device")
    parser.addoption("--compile-with", help="under emulation: a native Python that runs LLVM")


@pytest.fixture(autouse=True, scope="session")
def _current_device(request):
    if device := request.config.getoption("--device"):
        paddle.set_device(device)


@pytest.fixture(autouse=True, scope="session")
def _native_compiler(request):
    python = request.config.getoption("--compile-with")
    with native_compiler.serving(python) if python else contextlib.nullcontext():
        yield
