import pytest

import oarlock as paddle
from oarlock._core.devices import manager

pytest.importorskip("jax")


@pytest.fixture(autouse=True)
def device(request):
    """The current device of each test."""
    chosen = request.config.getoption("--device")
    manager()._keep_to_host()  # What earlier tests have compiled bears on what is compiled next.
    paddle.set_device(chosen or "xla:cpu")
    yield paddle.get_device()
    if chosen:
        paddle.set_device(chosen)


@pytest.fixture
def flags():
    """Sets Paddle's flags, for one test."""
    before = {}

    def set_flags(**chosen):
        before.update(paddle.get_flags(list(chosen)) | before)
        paddle.set_flags(chosen)

    yield set_flags
    paddle.set_flags(before)
