"""Sharding and tensor parallelism, with a device for each rank."""

import pytest
from running_jobs import launch, run

import oarlock as paddle

pytest.importorskip("mpi4py")


@pytest.mark.parametrize(
    ("size", "checks"),
    [
        (2, "check_a_broadcast_keeps_every_bit check_level_three"),
        pytest.param(2, "", marks=pytest.mark.slow),
        pytest.param(4, "", marks=pytest.mark.slow),
    ],
)
def test_checks_pass_on_every_rank(size, checks, device, tmp_path):
    kind = device.partition(":")[0]
    if kind != "xla" and paddle.device.device_count() < size:
        pytest.skip("each rank needs a device of its own")
    status, output = run(launch(size, "divided_devices.py", *checks.split()), tmp_path, DEVICE=kind)
    assert status == 0, output
    assert f"all checks passed on rank 0 of {size}" in output
