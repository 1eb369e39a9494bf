import pytest

import oarlock as paddle
from oarlock._core.devices import manager

pytest.importorskip("jax")


@pytest.fixture(autouse=True)
def device(request):
    """The current device of each test. Afterwards, other tests find the host alone again."""
    chosen = request.config.getoption("--device")
    paddle.set_device(chosen or "xla:cpu")
    yield paddle.get_device()
    if chosen:
        paddle.set_device(chosen)
    else:
        manager()._keep_to_host()
