"""DataParallel and collectives with an XLA device for each rank."""

import glob
import os
from unittest import mock

import numpy as np
import paddle
import paddle.distributed as dist
from checks import RANK, SIZE, close, run_all, same, same_on_all_ranks, samples
from paddle import nn

from oarlock.distributed._communicator import Communicator

KIND = os.environ.get("DEVICE", "xla")
paddle.set_device(KIND)


def train(model, ranks, convert):
    optimizer = paddle.optimizer.Momentum(0.1, parameters=model.parameters())

    def step(*batches):
        (sum(model(x).square().mean() for x in batches) / len(batches)).backward()
        optimizer.step()
        optimizer.clear_grad()

    step = convert(step)
    for number in range(3):
        step(*(samples(rank, number) for rank in ranks))
    return model.parameters()


def check_training():
    def model(seed):
        paddle.seed(seed)
        return nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 2))

    with paddle.device.device_guard("cpu"):
        expected = train(model(0), range(SIZE), lambda step: step)
    for convert in (lambda step: step, paddle.jit.to_static):
        with mock.patch.object(Communicator, "_reduce", autospec=True, side_effect=no_floats):
            trained = train(paddle.DataParallel(model(RANK)), [RANK], convert)
        same_on_all_ranks(trained)
        for ours, theirs in zip(trained, expected):
            assert not ours.place.is_cpu_place()
            close(ours, theirs)


def no_floats(self, work, values, *rest, reduce=Communicator._reduce):
    assert values.dtype.kind != "f" or KIND == "xla", "a gradient went through the host"
    reduce(self, work, values, *rest)


def check_collectives():
    total = sum(range(1, SIZE + 1))
    for dtype in ("float64", "bfloat16", "int64"):
        x = paddle.full([2, 3], RANK + 1, dtype)
        dist.all_reduce(x[:, 1])
        same(x.astype("float32"), np.tile([RANK + 1, total, RANK + 1], (2, 1)))
    parts = []
    dist.all_gather(parts, paddle.full([2], RANK))
    same(paddle.stack(parts)[:, 0], range(SIZE))
    assert {part.place for part in parts} == {x.place}


def check_a_broadcast_keeps_every_bit():
    for dtype in ("float16", "float64"):
        values = np.array([-0.0, np.finfo(dtype).smallest_subnormal, np.inf], dtype)
        dist.broadcast(x := paddle.to_tensor(values if RANK == 1 else np.ones(3, dtype)), 1)
        assert x.numpy().tobytes() == values.tobytes()
    dist.reduce(x := paddle.ones([2]), 1)
    same(x, [SIZE if RANK == 1 else 1] * 2)


def check_nothing_listens_beyond_loopback():
    own = {os.path.realpath(path).rpartition("/")[2] for path in glob.glob("/proc/self/fd/*")}
    for table in ("tcp", "tcp6"):
        with open(f"/proc/self/net/{table}") as lines:
            for _, address, _, status, *rest in map(str.split, list(lines)[1:]):
                if status == "0A" and f"socket:[{rest[5]}]" in own:
                    assert address.partition(":")[0].endswith(("0100007F", "01000000")), address


run_all(globals())
