"""Several processes, each with a device, on one host."""

import importlib.metadata
import signal
import subprocess
import sys
from unittest import mock

import jax
import numpy as np
import pytest
from running_jobs import LAUNCH, free_address, launch, run

import oarlock as paddle
from oarlock._backends.xla import client, collectives
from oarlock._core import gpus, job
from oarlock.distributed._communicator import Communicator
from oarlock.distributed.launch._options import parse


def require_mpi():
    pytest.importorskip("mpi4py")
    if not list(importlib.metadata.distributions(name="mpich")):
        pytest.skip("it needs MPICH")


@pytest.mark.parametrize(
    ("size", "script"),
    [
        (2, "devices.py"),
        pytest.param(2, "divided_devices.py", marks=pytest.mark.slow),
        pytest.param(4, "divided_devices.py", marks=pytest.mark.slow),
    ],
)
def test_ranks_train_on_devices(size, script, device, tmp_path):
    require_mpi()
    kind = device.partition(":")[0]
    if kind != "xla" and paddle.device.device_count() < size:
        pytest.skip("each rank needs a device of its own")
    status, output = run(launch(size, script), tmp_path, DEVICE=kind)
    assert status == 0, output
    assert f"all checks passed on rank 0 of {size}" in output


def test_xla_reduces_over_a_mesh_of_one_rank():
    group, values = mock.Mock(members=(0,), size=1), np.arange(6, dtype="float16").reshape(2, 3)
    params = {"operation": Communicator.all_reduce, "group": group, "op": "avg"}
    total = collectives.all_reduce(jax.device_put(values), params)
    np.testing.assert_array_equal(total, values, strict=True)


def test_collectives_with_a_root_over_an_axis_of_ranks():
    def over_ranks(function, *settings):
        return np.asarray(jax.vmap(lambda x: function(x, *settings), axis_name="ranks")(values))

    values = np.array([[1, 2], [-0.0, 6e-8], [4, 8]], "float16")
    assert over_ranks(collectives._broadcast, 1).tobytes() == values[1].tobytes() * 3
    np.testing.assert_array_equal(
        over_ranks(collectives._reduced, "sum", 2), [*values[:2], [5, 10]]
    )
    np.testing.assert_array_equal(over_ranks(collectives._reduced, "max", None), [[4, 8]] * 3)


def test_sigterm_ends_a_process_whose_jax_has_joined_a_job():
    script = """if True:
        import os, signal, sys, time
        from oarlock._backends.xla import client
        from oarlock._core import devices, job
        client._join(job.Job(0, 1, True, sys.argv[1], False), devices.Device("xla"))
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(5)"""
    done = subprocess.run([sys.executable, "-c", script, free_address()], timeout=60)
    assert done.returncode == -signal.SIGTERM


def test_a_rank_asks_about_devices_without_the_others(monkeypatch):
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "2")
    monkeypatch.setattr(job, "peers", None)
    monkeypatch.setattr(gpus, "has_plugin", lambda: True)
    monkeypatch.setattr(gpus, "identities", lambda: ["a", "b", "c"])
    monkeypatch.setattr(client, "_is_started", False)
    assert paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() == 3
    assert paddle.device.is_compiled_with_custom_device("xla") and not client._is_started


@pytest.mark.parametrize(
    ("visible", "flags", "numbers", "ranks"),
    [
        ("4,5", [], ["0", "1"], 2),
        ("4, 5,7", ["--gpus", "7,4"], ["2", "0"], 2),
        ("GPU-a1", ["--nproc_per_node", "3"], ["0"], 3),
        ("-1", [], [], 1),
    ],
)
def test_the_launcher_numbers_the_visible_gpus(visible, flags, numbers, ranks, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    options = parse([*flags, "job.py"])
    assert (options.devices, options.nproc_per_node) == (numbers, ranks)


def test_the_launcher_refuses_a_hidden_gpu(monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5")
    with pytest.raises(SystemExit):
        parse(["--gpus", "0", "job.py"])
    assert "GPU 0 is not among the visible ones, 4,5" in capsys.readouterr().err


@pytest.mark.parametrize("ranks", [1, 2])
def test_ranks_use_a_gpu_without_asking_and_may_share_it(ranks, device, tmp_path):
    if not device.startswith("gpu"):
        pytest.skip("it needs a GPU")
    if ranks > 1:
        require_mpi()
    (tmp_path / "job.py").write_text(
        "import paddle\n"
        "paddle.distributed.init_parallel_env()\n"
        "paddle.distributed.all_reduce(x := paddle.ones([3]))\n"
        "print(x.place, x.tolist())\n"
    )
    status, output = run([*LAUNCH, "--nproc_per_node", str(ranks), "job.py"], tmp_path)
    assert status == 0 and f"Place(gpu:0) {[float(ranks)] * 3}" in output, output
