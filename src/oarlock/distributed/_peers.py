"""What the layers below need of the other ranks. See `job.Peers`."""

from __future__ import annotations

import socket

from .._core.job import Job
from .._core.tensor import Tensor
from ._primitives import sum_over_ranks
from .collective import communicator_of


def meeting(device: str) -> Job:
    world = communicator_of("set_device", None)
    assert world is not None
    what, everyone = "the first use of an accelerator", range(world.size)
    seats = world.exchange_objects(what, dict.fromkeys(everyone, (socket.gethostname(), device)))
    hosts = [host for host, _ in seats]
    is_on_one_host = len(set(hosts)) == 1
    address = "127.0.0.1" if is_on_one_host else hosts[0]
    offer = {}
    if world.rank == 0:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1" if is_on_one_host else "", 0))
            offer = dict.fromkeys(everyone, probe.getsockname()[1])
    (port,) = world.exchange_objects(what, offer)
    is_shared = len(set(seats)) < len(seats)
    return Job(world.rank, world.size, is_on_one_host, f"{address}:{port}", is_shared)


def total(x: Tensor, what: str) -> Tensor:
    world = communicator_of(what, None)
    assert world is not None
    return sum_over_ranks(x, group=world, what=what)
