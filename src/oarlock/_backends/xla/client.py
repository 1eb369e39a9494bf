"""Starting jax, finding its devices, and the settings under which this back end calls it."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
from collections.abc import Iterator
from typing import Any

import jax

from ..._core import gpus, job
from ..._core.devices import Device

_PLATFORMS = {"xla": "cpu", "gpu": "gpu", "tpu": "tpu"}
_OLDEST = (0, 10)
_log = logging.getLogger("oarlock.xla")

joined: set[str] = set()  # The kinds of device on which XLA's collectives reach the other ranks.
_is_started = False


def wide_types() -> contextlib.AbstractContextManager[None]:
    """int64 and float64 keep their width, in this thread and block alone."""
    return jax.enable_x64(True)


@contextlib.contextmanager
def tracing() -> Iterator[None]:
    """For building a program, whatever settings other code has given jax."""
    with (
        wide_types(),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_matmul_precision("highest"),  # Or GPUs and TPUs round float32 to fewer bits.
        jax.disable_jit(False),
    ):
        yield


def sharding_on(handle: Any) -> Any:
    """All of an array on one device. Later versions of jax make this by a function."""
    make = getattr(jax.sharding, "make_single_device_sharding", None)
    return (make or jax.sharding.SingleDeviceSharding)(handle)


def start(device: Device | None = None) -> None:
    """Settle what jax reads once. In a job, the ranks meet here for the `device` of each."""
    global _is_started
    if _is_started:
        return
    if jax.__version_info__[:2] < _OLDEST:
        raise ImportError(f"Oarlock needs jax 0.10 or later, but this is {jax.__version__}.")
    # As Paddle does, take memory as it is needed, up to all that CUDA's own libraries can spare.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if "XLA_PYTHON_CLIENT_MEM_FRACTION" not in os.environ:
        os.environ.setdefault("XLA_CLIENT_MEM_FRACTION", "0.97")
    # XLA's CPU devices never meet: Gloo would listen at the host's own name.
    is_in_job = job.position().size > 1
    if device and device.kind != "xla" and is_in_job and not jax.distributed.is_initialized():
        identity = dict(enumerate(gpus.identities())).get(device.number, str(device))
        meeting = job.peers.meeting(identity if device.kind == "gpu" else str(os.getpid()))
        if not meeting.shares_devices:  # NCCL refuses ranks that do.
            _join(meeting, device)
    _is_started = True


@functools.cache
def devices(kind: str) -> dict[Device, Any]:
    """This process's devices of a kind, with jax's handle on each."""
    start()
    try:
        handles = jax.local_devices(backend=_PLATFORMS[kind])
    except RuntimeError as error:
        _log.info("jax finds no %s: %s", kind, error)
        return {}
    if kind == "xla":
        return {Device(kind): handles[0]}
    if kind == "gpu":  # In a job, a rank sees its own GPU alone, which keeps its number.
        return {Device(kind, each.local_hardware_id): each for each in handles}
    return {Device(kind, number): each for number, each in enumerate(handles)}


def _join(meeting: job.Job, device: Device) -> None:
    """jax must meet the other ranks before it starts any device."""
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    jax.config.update("jax_cpu_collectives_implementation", None)
    port = meeting.coordinator.rpartition(":")[2]
    jax.distributed.initialize(
        meeting.coordinator,
        meeting.size,
        meeting.rank,
        local_device_ids=[device.number] if device.kind == "gpu" else None,
        cluster_detection_method="deactivate",  # It would ask a cloud's metadata server.
        coordinator_bind_address=meeting.coordinator if meeting.is_on_one_host else f"[::]:{port}",
    )
    if meeting.is_on_one_host:
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    joined.add(device.kind)
