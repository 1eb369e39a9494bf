"""Sharding and tensor parallelism, with a device for each rank."""

import pytest
from running_jobs import launch, run

import oarlock as paddle

pytest.importorskip("mpi4py")


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 4])
def test_checks_pass_on_every_rank(size, device, tmp_path):
    kind = device.partition(":")[0]
    if kind != "xla" and paddle.device.device_count() < size:
        pytest.skip("each rank needs a device of its own")
    status, output = run(launch(size, "divided_devices.py"), tmp_path, DEVICE=kind)
    assert status == 0, output
    assert f"all checks passed on rank 0 of {size}" in output
