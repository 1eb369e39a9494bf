"""What needs no second process: wrappers, bad arguments, the environment, and recomputation."""

import collections
import contextlib
import functools
import gc
import os
import socket
import sys
import types
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import paddle
import paddle.distributed as dist
import pytest
from paddle import nn
from paddle.distributed import fleet, parallel
from paddle.distributed.fleet.utils import recompute
from paddle.distributed.launch._hosts import HostError, Hosts, _positions
from paddle.distributed.launch._options import parse
from running_jobs import free_address, run, wait_until

from oarlock._backends.cpu.runtime import cores
from oarlock._core import job
from oarlock.distributed import _ranks
from oarlock.distributed.launch.main import launch

ONE = paddle.ones([2])


def test_one_process_needs_no_mpi(tmp_path):
    program = """
import sys, paddle, paddle.distributed as dist
assert dist.init_parallel_env() is None
dist.fleet.init(is_collective=True)
paddle.DataParallel(paddle.nn.SyncBatchNorm(1))(paddle.ones([2, 1])).backward()
dist.all_reduce(paddle.ones([1]), group=dist.new_group([0]))
assert not {"mpi4py", "multiprocessing"} & set(sys.modules)
"""
    assert run([sys.executable, "-c", program], tmp_path) == (0, "")


def test_the_wrapper_keeps_the_layers_keys():
    layer = nn.Linear(2, 2)
    wrapped = paddle.DataParallel(layer, parallel.ParallelStrategy())
    assert list(wrapped.state_dict()) == ["weight", "bias"]
    assert [name for name, _ in wrapped.named_parameters()] == ["_layers.weight", "_layers.bias"]
    wrapped.set_state_dict({"weight": paddle.eye(2), "bias": ONE})
    assert wrapped(ONE).tolist() == [2, 2]
    assert fleet.distributed_model(layer) is layer


def test_coalescing_and_splitting():
    tensors = [paddle.arange(6.0).reshape([2, 3]), paddle.ones([2])]
    ((whole, members, shapes),) = parallel._coalesce_tensors({0: tensors})
    assert (whole.tolist(), shapes) == ([0, 1, 2, 3, 4, 5, 1, 1], [[2, 3], [2]])
    parallel._split_tensors([[whole * 2, members, [[3, 2], [2]]]])
    assert [x.tolist() for x in tensors] == [[[0, 2], [4, 6], [8, 10]], [2, 2]]


def with_degree(**degrees):
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs = degrees
    fleet.init(is_collective=True, strategy=strategy)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: dist.all_reduce(ONE, 9), ValueError, "member of ReduceOp"),
        (lambda: dist.all_reduce(ONE * 1j, dist.ReduceOp.MAX), TypeError, "have no max"),
        (lambda: dist.all_reduce([1.0]), TypeError, "all_reduce"),
        (lambda: dist.all_reduce(ONE, group=[0]), TypeError, "new_group"),
        (lambda: dist.broadcast(ONE, 1), ValueError, "rank 1 is not in the group"),
        (lambda: dist.send(ONE, 0), ValueError, "with itself"),
        (lambda: dist.scatter(ONE, [ONE, ONE]), ValueError, "needs a share of float32"),
        (lambda: dist.gather(ONE), TypeError, "need a list"),
        (lambda: dist.alltoall([], [ONE, ONE]), ValueError, "needs 1 tensors"),
        (lambda: dist.alltoall_single(ONE, ONE, [1]), ValueError, "does not divide 2 rows"),
        (lambda: dist.stream.all_reduce(ONE, 0, None, False, True), RuntimeError, "sync_op"),
        (lambda: dist.new_group([0, 0]), ValueError, "distinct ranks"),
        (lambda: dist.spawn(print, nprocs=0), ValueError, "nprocs"),
        (lambda: dist.spawn(print, start_method="fork"), ValueError, "start_method"),
        (lambda: paddle.DataParallel(print), TypeError, "expected a Layer"),
        (lambda: paddle.DataParallel(nn.Tanh(), parallel.ParallelStrategy(2)), ValueError, "2 r"),
        (lambda: fleet.recompute_sequential({}, [abs], ONE, scale=2), TypeError, "given scale"),
        (lambda: fleet.util.all_reduce(1, "sum", "server"), ValueError, "only workers"),
        (lambda: fleet.util.all_gather(1, "server"), ValueError, "only workers"),
        (lambda: fleet.util.barrier("server"), ValueError, "only workers"),
        (lambda: dist.shard_tensor(ONE), NotImplementedError, "automatic parallelism"),
        (lambda: fleet.init_server(), NotImplementedError, "parameter-server"),
        (lambda: with_degree(pp_degree=2), NotImplementedError, "pipeline parallelism"),
        (lambda: with_degree(mp_degree=2), ValueError, "mp_degree 2"),
        (
            lambda: dist.sharding.group_sharded_parallel(nn.Tanh(), None, "x"),
            AssertionError,
            "os_g",
        ),
        (lambda: with_degree(dp_degree=2), ValueError, "dp_degree is 2"),
        (lambda: setattr(fleet.DistributedStrategy(), "amp", 1), NotImplementedError, "auto_cast"),
        (lambda: setattr(fleet.DistributedStrategy(), "typo", 1), TypeError, "typo"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--nnodes 2", "needs --master"),
        ("--nnodes 2:4", "cannot grow or shrink"),
        ("--master etcd://127.0.0.1:2379", "expected ip:port"),
        ("--rank 1", "not among"),
        ("--nproc_per_node 0", "at least 1"),
        ("--sort_ip ture", "expected true or false"),
        ("--server_num 1", "is not supported"),
    ],
)
def test_bad_flags(flags, message, capsys):
    with pytest.raises(SystemExit):
        parse([*flags.split(), "train.py"])
    assert message in capsys.readouterr().err


def test_variables_override_flags(monkeypatch):
    monkeypatch.setenv("PADDLE_NPROC_PER_NODE", "3")
    options = parse(["--nproc_per_node=2", "--ips=127.0.0.1,127.0.0.2", "train.py"])
    assert (options.nproc_per_node, options.nnodes, options.master) == (3, 2, ("127.0.0.1", 6070))


def test_the_order_of_hosts():
    hosts = [{"address": f"127.0.0.{n}", "rank": r} for n, r in [(10, -1), (3, 0), (9, -1)]]
    assert (_positions(hosts, False), _positions(hosts, True)) == ([1, 0, 2], [2, 0, 1])
    with pytest.raises(HostError, match="same --rank"):
        _positions(hosts * 2, False)


def test_the_hub_listens_until_the_hosts_have_joined():
    options = parse(["--nnodes=2", f"--master={free_address()}", "--elastic_timeout=20", "a.py"])
    with (
        mock.patch.object(socket, "create_server", wraps=socket.create_server) as listen,
        mock.patch.object(Hosts, "_listen"),
        mock.patch.object(Hosts, "_beat"),
        ThreadPoolExecutor() as pool,
    ):
        meeting = pool.submit(Hosts, options)
        for stray in (b"GET / HTTP/1.0\n", b'{"job": ["default", 2, 0]}\n'):
            wait_until(functools.partial(is_delivered, stray, options.master), 20)
        visitor, hub = Hosts(options), meeting.result()
    for link in (*hub._links, *visitor._links):
        link.close()
    assert (hub.index, visitor.index, visitor.sizes) == (0, 1, [1, 1])
    assert {call.args[0] for call in listen.call_args_list} == {options.master}
    assert not is_delivered(b"", options.master)


def is_delivered(data, address):
    with contextlib.suppress(ConnectionRefusedError), socket.create_connection(address) as link:
        link.sendall(data)
        return True
    return False


def test_paddles_variables_give_the_rank_before_joining(monkeypatch):
    own = {"PADDLE_TRAINER_ID": "2", "PADDLE_TRAINERS_NUM": "3"}
    monkeypatch.setattr(os, "environ", own | {"PMI_RANK": "0", "PMI_SIZE": "9"})
    job.join()
    assert (dist.get_rank(), dist.get_world_size(), dist.is_initialized()) == (2, 3, False)
    assert list(paddle.io.DistributedBatchSampler(range(6), 2)) == [[4, 5]]


@pytest.fixture(
    params=[
        "OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_RANK",
        "PMI_RANK PMI_SIZE MPI_LOCALRANKID",
        "SLURM_PROCID SLURM_STEP_NUM_TASKS SLURM_LOCALID",
    ]
)
def third_task(request, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | dict(zip(request.param.split(), "231")))
    monkeypatch.setattr(job, "_has_acted_alone", False)


def test_a_task_that_asks_for_no_job_is_alone(third_task):
    assert (dist.get_rank(), dist.ParallelEnv().nranks, fleet.local_rank()) == (0, 1, 0)
    assert list(paddle.io.DistributedBatchSampler(range(4), 2)) == [[0, 1], [2, 3]]
    layer = paddle.DataParallel(nn.Sequential(nn.Linear(1, 1), nn.SyncBatchNorm(1)))
    model = paddle.Model(layer)
    model.prepare(paddle.optimizer.SGD(parameters=layer.parameters()), nn.MSELoss())
    data = paddle.io.TensorDataset([paddle.ones([6, 1])] * 2)
    model.fit(data, batch_size=2, verbose=0)
    assert len(model.predict(paddle.io.TensorDataset(data.tensors[:1]), verbose=0)[0]) == 6
    with pytest.raises(RuntimeError, match="call it before DataParallel"):
        dist.init_parallel_env()
    with pytest.warns(UserWarning, match="now rank 2 of 3, but has already acted as rank 0"):
        job.join()


def test_a_sampler_follows_a_job_that_is_joined_later(third_task):
    usual, second = (paddle.io.DistributedBatchSampler(range(6), 2, rank=r) for r in (None, 1))
    job.join()
    assert (dist.get_rank(), dist.get_world_size(), fleet.local_rank()) == (2, 3, 1)
    assert (list(usual), len(usual), usual.total_size, list(second)) == ([[4, 5]], 1, 6, [[2, 3]])


def test_a_task_that_sees_one_gpu_uses_it(third_task):
    for os.environ["CUDA_VISIBLE_DEVICES"], number in [("4,5", 1), ("5", 0)]:
        assert job.device_number() == number


@pytest.mark.parametrize(
    ("variable", "text", "own_cores", "expected"),
    [
        ("PADDLE_LOCAL_SIZE", "1", 16, 16),
        ("PADDLE_LOCAL_SIZE", "3", 16, 5),
        ("MPI_LOCALNRANKS", "32", 16, 1),
        ("SLURM_STEP_TASKS_PER_NODE", "4(x2),3", 16, 4),
        ("OMPI_COMM_WORLD_LOCAL_SIZE", "4", 4, 4),  # Bound to its share already.
    ],
)
def test_local_ranks_share_the_cores(variable, text, own_cores, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", {variable: text})
    monkeypatch.setattr(cores, "cgroup_limit", lambda root: 64)
    monkeypatch.setattr(
        cores, "_cores_of", lambda pid: set(range(own_cores if pid == os.getpid() else 16))
    )
    assert cores.default_count() == expected


def block():
    paddle.seed(0)
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Dropout(0.5), nn.Linear(4, 4), nn.Tanh())


@pytest.mark.parametrize(
    "through",
    [
        recompute,
        lambda model, x: recompute(lambda pair: {"y": model(pair[0]), "x": x}, [x, 1])["y"],
        lambda model, x: recompute(model[2:], recompute(recompute, model[:2], x)),
        lambda model, x: fleet.recompute_sequential({"segments": 2}, model, x),
    ],
)
def test_recompute_changes_no_result(through):
    def results(call):
        model, x = block(), paddle.randn([3, 4])
        x.stop_gradient = False
        y = call(model, x)
        (slope,) = paddle.grad(y.sum(), x, create_graph=True)
        (y.square().sum() + slope.square().sum()).backward()
        return [y, x.grad, paddle.rand([2]), *(p.grad for p in model.parameters())]

    for ours, theirs in zip(results(through), results(lambda model, x: model(x))):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 1e-5, 1e-6)


def test_recompute_finds_outputs_in_any_container():
    def function(x):
        middle = x.exp()
        return middle * 2, collections.OrderedDict(rest=middle * 3)

    x = paddle.to_tensor([0.0], stop_gradient=False)
    recompute(function, x)[1]["rest"].backward()
    assert x.grad.tolist() == [3]


def test_recompute_draws_the_same_numbers_from_a_named_stream(monkeypatch):
    tracker = fleet.meta_parallel.get_rng_state_tracker()
    monkeypatch.setattr(tracker, "states_", {})
    monkeypatch.setattr(tracker, "seeds_", set())
    tracker.add("own", 5)

    def function(x):
        with tracker.rng_state("own"):
            return x * paddle.rand([8])

    x = paddle.to_tensor([1.0] * 8, stop_gradient=False)
    y, later = recompute(function, x), function(x)
    states = dict(tracker.states_)
    y.backward()
    assert x.grad.tolist() == y.tolist() != later.tolist()
    assert tracker.states_ == states


def test_recompute_frees_what_was_saved():
    layer, hidden = nn.Linear(2, 2), []

    def function(x):
        middle = layer(x).tanh()
        hidden.append(weakref.ref(middle._storage))
        return layer(middle)

    y = recompute(function, ONE)
    gc.collect()
    assert hidden[0]() is None
    y.sum().backward()
    assert len(hidden) == 2 and layer.weight.grad is not None


def test_recompute_notices_a_different_second_run():
    model, x = block(), paddle.ones([1, 4])
    y = recompute(model, x)
    model.eval()
    with pytest.raises(RuntimeError, match="did something else"):
        y.backward()
    y = recompute(model, x)
    x.add_(x)
    with pytest.raises(RuntimeError, match="changed in place"):
        y.backward()


def test_named_streams_of_random_numbers_leave_the_main_one_alone():
    tracker = type(paddle.distributed.fleet.meta_parallel.get_rng_state_tracker())()
    paddle.seed(5)
    expected = [float(paddle.rand([])) for _ in range(2)]
    paddle.seed(5)
    tracker.add("own", 5)
    for number in expected:
        with tracker.rng_state("own"):
            assert float(paddle.rand([])) == number
        assert float(paddle.rand([])) == number


def test_windows_refuses_the_launcher_and_spawn_by_name(monkeypatch):
    monkeypatch.setattr(_ranks, "sys", types.SimpleNamespace(platform="win32"))
    with pytest.raises(SystemExit, match=r"paddle\.distributed\.launch does not work on Windows"):
        launch(["train.py"])
    with pytest.raises(NotImplementedError, match=r"paddle\.distributed\.spawn does not work on"):
        paddle.distributed.spawn(print, nprocs=2)
