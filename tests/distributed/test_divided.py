"""Sharding, tensor parallelism and distributed checkpoints, in real jobs."""

import re

import pytest
from running_jobs import launch, run

pytest.importorskip("mpi4py")

NO_KERNELS = {"OARLOCK_TARGET": "numpy"}  # Compiling would take most of the time.


@pytest.mark.parametrize(
    ("size", "variables"),
    [
        (2, NO_KERNELS),
        pytest.param(2, {}, marks=pytest.mark.slow),
        pytest.param(4, {}, marks=pytest.mark.slow),
    ],
)
def test_checks_pass_on_every_rank(size, variables, tmp_path):
    status, output = run(launch(size, "divided.py"), tmp_path, **variables)
    assert status == 0, output
    assert f"all checks passed on rank 0 of {size}" in output


def test_training_goes_on_with_other_numbers_of_ranks(tmp_path):
    for step, (size, layout) in enumerate([(4, "split"), (2, "sharded"), (1, "whole")]):
        status, output = run(launch(size, "resized.py", step, layout), tmp_path, **NO_KERNELS)
        assert status == 0, output
        assert f"step {step} matches on {size} ranks" in output


def test_a_killed_save_leaves_one_whole_checkpoint(tmp_path):
    status, output = run(launch(2, "killed.py", flags=["--max_restart", 3]), tmp_path, **NO_KERNELS)
    assert status == 0, output
    assert re.findall(r"found save (\d)", output) == ["0", "0", "0", "3"]
    assert "3 files are left." in output
