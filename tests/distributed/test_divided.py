"""Sharding, tensor parallelism and distributed checkpoints, in real jobs."""

import pytest
from running_jobs import launch, run

pytest.importorskip("mpi4py")

NO_KERNELS = {"OARLOCK_TARGET": "numpy"}  # Compiling would take most of the time.
QUICK = """training_matches_one_process ranks_may_use_different_parameters the_operations
    level_three_refuses_what_it_lacks memory_falls streams_and_shared_inputs
    gradients_are_not_exchanged_twice a_failure_on_one_rank_reaches_all"""


def test_the_quick_checks_pass(tmp_path):
    checks = [f"check_{name}" for name in QUICK.split()]
    status, output = run(launch(2, "divided.py", *checks), tmp_path, **NO_KERNELS)
    assert status == 0, output
    assert "p_g_os on 2 ranks needs" in output and "all checks passed" in output


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 4])
def test_all_checks_pass(size, tmp_path):
    status, output = run(launch(size, "divided.py"), tmp_path)
    assert status == 0, output
    assert f"all checks passed on rank 0 of {size}" in output


@pytest.mark.parametrize(
    "jobs",
    [
        [(2, "split"), (1, "whole")],
        pytest.param([(4, "split"), (2, "sharded"), (4, "sharded")], marks=pytest.mark.slow),
    ],
)
def test_training_goes_on_with_other_numbers_of_ranks(jobs, tmp_path):
    for step, (size, layout) in enumerate(jobs):
        status, output = run(launch(size, "resized.py", step, layout), tmp_path, **NO_KERNELS)
        assert status == 0, output
        assert f"step {step} matches on {size} ranks" in output


def test_a_killed_save_leaves_one_whole_checkpoint(tmp_path):
    status, output = run(launch(2, "killed.py", flags=["--max_restart", 3]), tmp_path, **NO_KERNELS)
    assert status == 0, output
    assert [path.read_text() for path in sorted(tmp_path.glob("found.*"))] == ["0", "0", "0", "3"]
    assert len(list((tmp_path / "checkpoint").iterdir())) == 3
