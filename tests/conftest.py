"""`--device xla:cpu` or `--device gpu` runs any of the tests with that as the current device."""

import pytest

import oarlock as paddle


def pytest_addoption(parser):
    parser.addoption("--device", help="make this the current device")


@pytest.fixture(autouse=True, scope="session")
def _current_device(request):
    if device := request.config.getoption("--device"):
        paddle.set_device(device)
