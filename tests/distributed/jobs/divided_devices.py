"""Sharding and tensor parallelism with an XLA device for each rank."""

import os
from unittest import mock

import paddle
import paddle.distributed as dist
from checks import SIZE, run_all
from language import SETUPS, Setup, resume, start, train, verify

from oarlock.distributed._communicator import Communicator

KIND = os.environ.get("DEVICE", "xla")
paddle.set_device(KIND)


def no_floats(self, what, begin=Communicator._begin):
    """Only ranks on XLA's CPU device send floats through the host."""
    assert KIND == "xla" or "float" not in what or what.endswith("on a device"), what
    return begin(self, what)


def take(steps, run, alone):
    with mock.patch.object(Communicator, "_begin", no_floats):
        train(run, steps, SIZE)
    with paddle.device.device_guard("cpu"):
        train(alone, steps, SIZE)
    verify(run, alone)
    assert not any(x.place.is_cpu_place() for x in run.model.parameters())


def on_the_cpu(amp):
    with paddle.device.device_guard("cpu"):
        return start(None, amp)


def check_each_layout_goes_on_from_the_last():
    alone = on_the_cpu(amp=False)
    setups = [x for x in SETUPS if SIZE == 2 or x.level == "p_g_os"]  # Each compiles anew.
    for step, setup in enumerate(setups):
        run = resume(setup, False, "checkpoint") if step else start(setup, False)
        take([step], run, alone)
        dist.save_state_dict(run.state(), "checkpoint")


def check_an_overflow():
    take([1, 2], start(Setup(level="p_g_os"), amp=True), on_the_cpu(amp=True))


run_all(globals())
