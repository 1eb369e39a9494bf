import pytest

import oarlock as paddle

pytest.importorskip("jax")


@pytest.fixture(autouse=True)
def device(request):
    """The current device of each test."""
    chosen = request.config.getoption("--device")
    paddle.set_device(chosen or "xla:cpu")
    yield paddle.get_device()
    if chosen:
        paddle.set_device(chosen)
