"""Sharding and tensor parallelism with an XLA device for each rank. Floats never pass the host."""

import os
from unittest import mock

import numpy as np
import paddle
import paddle.distributed as dist
from checks import RANK, SIZE, run_all, same
from language import SETUPS, Setup, resume, start, train, trained_alone, verify

from oarlock.distributed._communicator import Communicator

paddle.set_device(os.environ.get("DEVICE", "xla"))


def no_floats(self, what, begin=Communicator._begin):
    assert "float" not in what or what.endswith("on a device"), what
    return begin(self, what)


def matches_the_cpu(run, steps, batches, amp=False):
    with mock.patch.object(Communicator, "_begin", no_floats):
        train(run, steps, batches)
    with paddle.device.device_guard("cpu"):
        expected = trained_alone(batches, amp, steps.stop)
    verify(run, expected)
    assert not any(x.place.is_cpu_place() for x in run.model.parameters())


def check_a_broadcast_keeps_every_bit():
    for dtype in ("float16", "float64"):
        values = np.array([-0.0, np.finfo(dtype).smallest_subnormal, np.inf], dtype)
        dist.broadcast(x := paddle.to_tensor(values if RANK == 1 else np.ones(3, dtype)), 1)
        assert x.numpy().tobytes() == values.tobytes()
    dist.reduce(x := paddle.ones([2]), 1)
    same(x, [SIZE if RANK == 1 else 1] * 2)


def check_level_three():
    matches_the_cpu(start(Setup(level="p_g_os"), amp=False), range(1), SIZE)


def check_every_layout_and_resuming_on_the_next():
    for first, second in zip(SETUPS, SETUPS[1:] + SETUPS[:1]):
        matches_the_cpu(run := start(first, amp=False), range(2), SIZE)
        dist.save_state_dict(run.state(), "checkpoint")
        matches_the_cpu(resume(second, False, "checkpoint"), range(2, 4), SIZE)


def check_an_overflow():
    matches_the_cpu(start(Setup(level="p_g_os"), amp=True), range(4), SIZE, amp=True)


run_all(globals())
