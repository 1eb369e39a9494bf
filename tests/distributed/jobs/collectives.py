"""Every collective, checked on every rank."""

import contextlib
import functools
import os
import socket
from pathlib import Path
from unittest import mock

import numpy as np
import paddle
import paddle.distributed as dist
from checks import EARLY_SAMPLER, RANK, SIZE, everyone, raises, run_all, same
from paddle.distributed import ReduceOp, fleet

from oarlock.distributed import _communicator

T = paddle.to_tensor
LAST, NEXT, PREVIOUS = SIZE - 1, (RANK + 1) % SIZE, (RANK - 1) % SIZE
DTYPES = [
    *("bool", "int8", "uint8", "int16", "int32", "int64", "uint32", "uint64", "float8_e4m3fn"),
    *("float8_e5m2", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
]
REDUCTIONS = {
    ReduceOp.SUM: np.sum,
    ReduceOp.MAX: np.max,
    ReduceOp.MIN: np.min,
    ReduceOp.PROD: np.prod,
    ReduceOp.AVG: np.mean,
}


def values(rank, shape=(3, 5), part=0):
    return np.random.default_rng([rank, part]).integers(0, 4, shape).astype("float64")


def equal(tensor, expected, dtype):
    assert tensor.dtype == getattr(paddle, dtype)
    same(tensor, T(expected).astype(dtype).numpy())


def every_collective(dtype="float32", shape=(3, 5), sync_op=True, api=dist):
    def own(part=0):
        return T(values(RANK, shape, part)).astype(dtype)

    def call(function, *args):
        task = function(*args, sync_op=sync_op)
        assert task.wait() and task.is_completed() and task.is_sync() == sync_op

    def all_equal(tensors, expected):
        for tensor, each in zip(tensors, expected, strict=True):
            equal(tensor, each, dtype)

    ranks = range(SIZE)
    stacked = [values(rank, shape) for rank in ranks]
    for_me = [values(rank, shape, RANK) for rank in ranks]
    call(api.all_reduce, x := own())
    equal(x, np.sum(stacked, 0), dtype)
    call(api.reduce, x := own(), LAST)
    equal(x, np.sum(stacked, 0) if RANK == LAST else stacked[RANK], dtype)
    call(api.reduce_scatter, x := own(), [*map(own, ranks)])
    equal(x, np.sum(for_me, 0), dtype)
    call(api.broadcast, x := own(), LAST)
    equal(x, stacked[LAST], dtype)
    call(api.all_gather, found := [], own())
    all_equal(found, stacked)
    call(api.gather, own(), found := [], LAST)
    all_equal(found, stacked if RANK == LAST else [])
    call(api.scatter, x := own(), [*map(own, ranks)] if RANK == LAST else None, LAST)
    equal(x, for_me[LAST], dtype)
    call(api.alltoall, found := [], [*map(own, ranks)])
    all_equal(found, for_me)
    if SIZE > 1:
        sending = dist.isend(own(), NEXT)
        call(api.recv, x := own(), PREVIOUS)
        sending.wait()
        equal(x, stacked[PREVIOUS], dtype)


def check_every_dtype():
    for dtype in DTYPES if SIZE < 3 else DTYPES[SIZE % 2 :: 2]:  # Jobs of 3 and 4 share them.
        every_collective(dtype)


def check_every_form():
    for shape in [(), (0, 2), (70_000,)]:
        every_collective(shape=shape)
        every_collective(shape=shape, sync_op=False)
    every_collective(api=dist.stream)
    paddle.jit.to_static(every_collective)()
    paddle.jit.to_static(every_collective)(sync_op=False)


def check_buffers_too_long_for_one_call():
    for limit in (16, 60):
        with mock.patch.object(_communicator, "PIECE_BYTES", limit):
            every_collective()
            every_collective("bfloat16")
            assert everyone("x" * 100 * RANK) == ["x" * 100 * rank for rank in range(SIZE)]


def check_reductions():
    stacked = np.array([values(rank) for rank in range(SIZE)])
    for op, function in REDUCTIONS.items():
        for dtype in ("float64", "bfloat16", "int32", *["bool"] * (op != ReduceOp.AVG)):
            dist.all_reduce(x := T(stacked[RANK]).astype(dtype), op)
            equal(x, function(stacked, 0), dtype)
    dist.all_reduce(x := paddle.full([1], 60000, "float16"), ReduceOp.AVG)  # The sum overflows.
    same(x, [60000])


def check_views_and_whole_tensors():
    base = T(values(RANK))
    dist.broadcast(base[:, ::2], 0)
    expected = values(RANK)
    expected[:, ::2] = values(0)[:, ::2]
    same(base, expected)
    whole = paddle.zeros([SIZE, 5, 3], "float64")
    dist.stream.all_gather(whole, T(values(RANK)).T)
    same(whole, [values(rank).T for rank in range(SIZE)])
    dist.all_gather(list(whole), T(values(RANK, (5, 3))))
    same(whole, [values(rank, (5, 3)) for rank in range(SIZE)])
    dist.all_gather(repeated := [paddle.zeros([], "int64")] * SIZE, T(RANK))
    assert [*map(int, repeated)] == [*range(SIZE)]


def check_uneven_alltoall():
    out = paddle.zeros([sum(range(SIZE)), 2], "int64")
    mine = paddle.arange(SIZE).repeat_interleave(2 * RANK) if RANK else paddle.arange(0)
    rows = [RANK] * SIZE, [*range(SIZE)]
    dist.alltoall_single(out, mine.reshape([SIZE * RANK, 2]) + 10 * RANK, *rows)
    same(out[:, 1], [10 * rank + RANK for rank in range(SIZE) for _ in range(rank)])


def check_tasks_that_nobody_waits_for():
    first, second = paddle.ones([50_000]), paddle.ones([2])
    dist.all_reduce(first, sync_op=False)
    dist.wait(first)
    same(first, SIZE)
    dist.all_reduce(second, sync_op=False)
    dist.barrier()
    same(second, SIZE)


def check_messages():
    if SIZE == 1:
        return
    inbox = [paddle.zeros([100_000]) for _ in range(2)]
    sends = [dist.P2POp(dist.isend, paddle.full([100_000], RANK + i), NEXT) for i in range(2)]
    receives = [dist.P2POp(dist.irecv, x, PREVIOUS) for x in inbox]
    for task in dist.batch_isend_irecv(sends + receives)[::-1]:
        task.wait()
    assert [float(x[-1]) for x in inbox] == [PREVIOUS, PREVIOUS + 1]
    if RANK == 0:
        dist.send_object_list(["a", {"b": 2}], LAST)
    elif RANK == LAST:
        dist.recv_object_list(objects := [None, None], src_in_group=0)
        assert objects == ["a", {"b": 2}]


def check_objects():
    gathered = everyone({"tensor": T([RANK])})
    assert [each["tensor"].tolist() for each in gathered] == [[rank] for rank in range(SIZE)]
    dist.broadcast_object_list(objects := [RANK, str(RANK)], LAST)
    assert objects == [LAST, str(LAST)]
    dist.scatter_object_list(objects, [[rank] for rank in range(SIZE)] if RANK == 0 else None)
    assert objects == [[RANK]]


def check_that_all_ranks_refuse_what_is_not_data():
    with raises(TypeError, f"rank {LAST} cannot send a builtins.object"):
        everyone([object()] if RANK == LAST else 0)
    with raises(TypeError, "rank 0 cannot send a builtins.function"):
        dist.scatter_object_list([], [*[0] * LAST, values])
    if SIZE > 1:
        with raises(TypeError, "rank 0 cannot send"):
            dist.broadcast_object_list([values], 0)
    if SIZE > 1 and RANK in (0, LAST):
        with raises(TypeError, "rank 0 cannot send"):
            dist.recv_object_list([], 0) if RANK else dist.send_object_list([values], LAST)
    assert everyone(RANK) == [*range(SIZE)]


def check_groups():
    members = sorted({LAST, SIZE // 2})
    group = dist.new_group(members[::-1])
    inside = RANK in members
    assert (group.ranks, group.is_member(), dist.get_group(group.id)) == (members, inside, group)
    assert dist.get_rank(group) == (members.index(RANK) if inside else -1)
    assert dist.get_world_size(group) == (len(members) if inside else -1)
    assert (dist.all_reduce(x := T(RANK), group=group) is not None) == inside
    assert int(x) == (sum(members) if inside else RANK)
    dist.broadcast(x := T(RANK), LAST, group)
    assert int(x) == (LAST if inside else RANK)
    halves = dist.new_group(range(RANK % 2, SIZE, 2))  # Each half asks for itself.
    dist.all_reduce(x := T(1), group=halves)
    assert int(x) == halves.nranks
    dist.destroy_process_group(group)
    assert dist.get_group(group.id) is None


def check_fleet():
    assert fleet.init(is_collective=True).worker_num() == SIZE
    groups = fleet.get_hybrid_communicate_group()
    assert (groups.get_data_parallel_rank(), groups.get_model_parallel_world_size()) == (RANK, 1)
    dist.all_reduce(x := T(1), group=groups.get_model_parallel_group())
    assert int(x) == 1
    assert fleet.util.all_reduce([RANK, 1], "max").tolist() == [LAST, 1]
    files = list("abcde")
    assert functools.reduce(list.__add__, everyone(fleet.util.get_file_shard(files))) == files


def check_the_environment():
    env = dist.ParallelEnv()
    assert everyone((env.rank, env.nranks)) == [(rank, SIZE) for rank in range(SIZE)]
    assert dist.is_initialized() == (SIZE > 1)
    for batches in (EARLY_SAMPLER, paddle.io.DistributedBatchSampler(range(12), 2, shuffle=True)):
        assert sorted(i for share in everyone([*batches]) for b in share for i in b) == [*range(12)]


def check_that_one_host_listens_only_on_loopback():
    if os.environ.get("PADDLE_NNODES") != "1" or not Path("/proc/net/tcp").exists():
        return  # The ranks of mpiexec inherit its own listening socket.
    own = set()
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            own.add(os.readlink(link))
    loopback = socket.inet_aton("127.0.0.1")[::-1].hex().upper()
    for table in Path("/proc/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if f"socket:[{row[9]}]" in own and row[3] == "0A":
                assert row[1].split(":")[0] in (loopback, "0" * 24 + "01000000"), row


run_all(globals())
