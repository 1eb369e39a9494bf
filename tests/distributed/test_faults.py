"""Whatever goes wrong, the whole job ends soon, says why, and leaves no process behind."""

import signal
import sys
import time

import pytest
from running_jobs import JOBS, Job, free_address, is_running, launch, mpiexec, run, wait_until

pytest.importorskip("mpi4py")

ON_LOOPBACK = {"UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo"}


def spawn(size, script, fault):
    return [sys.executable, JOBS / script, fault, "spawn"]


def impatient(size, script, fault):
    """The launcher, with little time between asking a rank to end and killing it."""
    program = """if True:
        from oarlock.distributed import _ranks
        _ranks.GRACE_SECONDS = 0.2
        from oarlock.distributed.launch.main import launch
        launch()
    """
    return [sys.executable, "-c", program, "--nproc_per_node", size, JOBS / script, fault]


def assert_all_gone(folder):
    processes = [int(path.stem) for path in folder.glob("*.pid")]
    assert processes
    wait_until(lambda: not any(map(is_running, processes)), 20)
    if (folder / "struck").exists():
        assert time.time() - (folder / "struck").stat().st_mtime < 30


@pytest.mark.parametrize(
    ("start", "size", "fault", "message"),
    [
        (impatient, 3, "stubborn", "the culprit's own error"),
        (launch, 4, "killed", "Rank 3 was ended by signal 9"),
        (launch, 2, "leaves", "rank 1 has reached the end of its program"),
        (launch, 2, "vanishes", "Rank 1 ended abruptly"),
        (launch, 2, "never_joins", "Rank 1 ended without calling init_parallel_env"),
        (launch, 2, "other_size", "The ranks disagree"),
        (mpiexec, 2, "raises", "the culprit's own error"),
        (spawn, 2, "raises", "the culprit's own error"),
        (spawn, 2, "killed", "Rank 1 was ended by signal 9"),
    ],
)
@pytest.mark.sampled(2)
def test_a_fault_ends_the_job(start, size, fault, message, tmp_path):
    status, output = run(start(size, "faults.py", fault), tmp_path)
    assert status != 0
    assert message in output
    assert "the sum is" not in output
    assert_all_gone(tmp_path)


def test_calls_that_do_not_match_are_named(tmp_path):
    status, output = run(launch(2, "faults.py", "disagrees"), tmp_path)
    assert status != 0
    assert "Rank 1 sent less than the 4 float32 values" in output
    assert "The ranks disagree" in output
    assert "all_reduce (sum) of 4 float32 values timed out after 0.1 s" in output
    assert_all_gone(tmp_path)


def test_joining_times_out(tmp_path):
    status, output = run(launch(2, "faults.py", "joins_late"), tmp_path, PADDLE_PG_TIMEOUT="200")
    assert status != 0
    assert "Timed out waiting for every rank to call init_parallel_env" in output
    assert_all_gone(tmp_path)


@pytest.mark.parametrize(
    ("start", "number"),
    [
        (launch, signal.SIGINT),
        (launch, signal.SIGKILL),
        (spawn, signal.SIGINT),
        (spawn, signal.SIGKILL),
    ],
)
def test_a_signal_to_the_starter_ends_the_job(start, number, tmp_path):
    with Job(start(2, "faults.py", "waits"), tmp_path) as job:
        wait_until(lambda: (tmp_path / "struck").exists() or job.process.poll())
        job.process.send_signal(number)
        assert job.wait() in (-number, 128 + number), job.output
    assert_all_gone(tmp_path)


def test_restarts_run_out(tmp_path):
    status, output = run(launch(2, "faults.py", "raises", flags=["--max_restart", 1]), tmp_path)
    assert status == 1
    assert "the culprit's own error" in output
    assert output.count("Rank 1 failed with exit status 1") == 2
    assert_all_gone(tmp_path)


def two_hosts(folder, fault, *flags):
    flags = ["--nnodes", 2, "--master", free_address(), *flags]
    commands = [launch(1, "faults.py", fault, flags=[*flags, "--rank", host]) for host in (0, 1)]
    return [Job(command, folder, str(i), **ON_LOOPBACK) for i, command in enumerate(commands)]


@pytest.mark.parametrize(("restarts", "status"), [(0, 1), (1, 0)])
def test_hosts_fail_and_restart_together(restarts, status, tmp_path):
    first, second = two_hosts(tmp_path, "raises_once", "--max_restart", restarts)
    with first, second:
        assert (first.wait(), second.wait()) == (status, status), first.output + second.output
    for job in (first, second):
        assert "the culprit's own error" in job.output
        assert ("the sum is 2" in job.output) == bool(restarts)
    assert_all_gone(tmp_path)


def test_a_lost_host_ends_the_other(tmp_path):
    first, second = two_hosts(tmp_path, "waits")
    with first, second:
        wait_until(lambda: (tmp_path / "struck").exists() or first.process.poll())
        second.process.terminate()
        assert first.wait() != 0
    assert "Lost contact with the host 127.0.0.1" in first.output
    assert_all_gone(tmp_path)


def test_a_host_that_never_comes(tmp_path):
    flags = ["--nnodes", 2, "--master", free_address(), "--elastic_timeout", 1]
    status, output = run(launch(1, "report.py", flags=flags), tmp_path)
    assert (status, output) == (1, "launch: Only 1 of 2 hosts came in 1 s.\n")
