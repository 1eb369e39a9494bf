"""Real jobs that succeed, by each way of starting one."""

import json
import os
import sys

import pytest
from running_jobs import JOBS, LAUNCH, ROOT, Job, free_address, launch, mpiexec, run

pytest.importorskip("mpi4py")


def reports(folder, size):
    return [json.loads((folder / f"workerlog.{rank}").read_text()) for rank in range(size)]


@pytest.mark.parametrize(
    ("start", "size", "scripts"),
    [
        (launch, 1, "collectives.py"),
        (launch, 2, "collectives.py training.py"),
        (mpiexec, 3, "collectives.py training.py compiled.py"),
        pytest.param(launch, 4, "collectives.py", marks=pytest.mark.slow),
    ],
)
def test_checks_pass_on_every_rank(start, size, scripts, tmp_path):
    status, output = run(start(size, "several.py", *scripts.split()), tmp_path)
    assert status == 0, output
    assert output.count(f"all checks passed on rank 0 of {size}") == len(scripts.split())


def test_launch_gives_paddles_variables_and_logs(tmp_path):
    flags = ["--gpus", "2,3", "--log_dir", "logs", "--master", free_address()]
    command = [*LAUNCH, *flags, JOBS / "report.py", "--rank", "7"]
    status, output = run(command, tmp_path, OARLOCK_NUM_THREADS="", OMP_NUM_THREADS="")
    assert status == 0, output
    first, second = reports(tmp_path / "logs", 2)
    assert json.dumps(first) in output
    assert 1 <= second.pop("threads") <= max(os.cpu_count() // 2, 1)
    assert second == {
        **dict.fromkeys(["PADDLE_TRAINER_ID", "PADDLE_GLOBAL_RANK", "PADDLE_NNODES"], "1"),
        **dict.fromkeys(["PADDLE_LOCAL_RANK", "PADDLE_RANK_IN_NODE"], "1"),
        **dict.fromkeys(["PADDLE_TRAINERS_NUM", "PADDLE_GLOBAL_SIZE", "PADDLE_LOCAL_SIZE"], "2"),
        "PADDLE_MASTER": "127.0.0.1:6070",
        "PADDLE_CURRENT_ENDPOINT": "127.0.0.1:6071",
        "PADDLE_TRAINER_ENDPOINTS": "127.0.0.1:6070,127.0.0.1:6071",
        "PADDLE_DISTRI_BACKEND": "gloo",
        "PADDLE_LOG_DIR": "logs",
        "total": 3,
        "argv": ["--rank", "7"],
    }


def test_two_launchers_make_one_job(tmp_path):
    flags = ["--nnodes", 2, "--master", free_address()]
    on_loopback = {"UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo"}
    later = launch(1, "report.py", flags=[*flags, "--rank", 1])
    with (
        Job(later, tmp_path, "later", **on_loopback) as one,
        Job(launch(2, "report.py", flags=flags), tmp_path, **on_loopback) as other,
    ):
        assert (one.wait(), other.wait()) == (0, 0), one.output + other.output
    found = [
        (each["total"], each["PADDLE_LOCAL_RANK"], each["PADDLE_LOCAL_SIZE"], each["PADDLE_NNODES"])
        for each in reports(tmp_path / "log", 3)
    ]
    assert found == [(6, "0", "2", "2"), (6, "1", "2", "2"), (6, "0", "1", "2")]


def test_spawn_returns_each_ranks_result(tmp_path):
    status, output = run([sys.executable, JOBS / "report.py", "spawn"], tmp_path)
    assert status == 0, output
    found = [(r["PADDLE_TRAINER_ID"], r["total"], len(r["argv"][0])) for r in json.loads(output)]
    assert found == [(rank, 6, 200_000) for rank in "012"]


def test_the_example_resumes_to_the_same_weights(tmp_path):
    def train(name, *arguments):
        flags = ["--nproc_per_node", 2, "--max_restart", 1]
        script = ROOT / "examples" / "resume_training.py"
        arguments = ["--epochs", 3, "--checkpoint", name, *arguments]
        status, output = run([*LAUNCH, *flags, script, *arguments], tmp_path)
        assert status == 0, output
        return output

    steady, crashed = train("steady.pdckpt"), train("crashed.pdckpt", "--crash-in-epoch", 3)
    assert "Restart 1 of 1" in crashed and "Resuming after epoch 2" in crashed
    assert crashed.splitlines()[-1] == steady.splitlines()[-1]
    assert "checksum" in steady.splitlines()[-1]
