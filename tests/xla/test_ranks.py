"""Two processes, each with a device, on one host."""

import pytest
from running_jobs import launch, run

import oarlock as paddle

pytest.importorskip("mpi4py")


def test_data_parallel_reduces_with_xla(device, tmp_path):
    kind = device.partition(":")[0]
    if kind != "xla" and paddle.device.device_count() < 2:
        pytest.skip("each rank needs a device of its own")
    status, output = run(launch(2, "devices.py"), tmp_path, DEVICE=kind)
    assert status == 0, output
    assert "all checks passed on rank 0 of 2" in output
