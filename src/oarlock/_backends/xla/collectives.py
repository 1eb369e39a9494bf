"""Reducing over the ranks' devices with XLA: on GPUs, by NCCL."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..._core.devices import Device
from ..._core.dtypes import BY_NUMPY, widened
from ..._core.primitive import Primitive
from . import client

_REDUCTIONS: dict[str, Any] = {"sum": jax.lax.psum, "avg": jax.lax.pmean}


def can_run(primitive: Primitive, params: dict[str, Any], device: Device, dtype: np.dtype) -> bool:
    """Sums of floats, as gradients need. The other collectives go through the host."""
    return (
        primitive.name == "collective"
        and params["operation"].__name__ == "all_reduce"
        and params["op"] in _REDUCTIONS
        and params["group"].size > 1
        and BY_NUMPY[dtype]._kind == "float"
        and device.kind in client.joined
    )


@functools.cache
def _reducer(handle: Any, members: tuple[int, ...], op: str) -> tuple[Any, NamedSharding]:
    firsts = {each.process_index: each for each in reversed(jax.devices(handle.platform))}
    mesh = Mesh(np.array([firsts[member] for member in members]), ("ranks",))
    shares = PartitionSpec("ranks")

    def reduce(x: Any) -> Any:
        wide = x.astype(widened(BY_NUMPY[x.dtype])._numpy)
        return _REDUCTIONS[op](wide, "ranks").astype(x.dtype)

    function = jax.shard_map(reduce, mesh=mesh, in_specs=shares, out_specs=shares)
    return jax.jit(function), NamedSharding(mesh, shares)


def all_reduce(buffer: Any, params: dict[str, Any]) -> Any:
    """A new buffer with the reduction of every rank's `buffer`."""
    group, op = params["group"], params["op"]
    # XLA would wait for ever for a rank that is gone, or that makes another call.
    what = params.get("what", "all_reduce")
    group.agree(f"{what} ({op}) of {buffer.dtype} {list(buffer.shape)} on a device")
    function, sharding = _reducer(buffer.device, group.members, op)
    with client.tracing():
        shape, own = (group.size * buffer.size,), [jnp.ravel(buffer)]
        total = function(jax.make_array_from_single_device_arrays(shape, sharding, own))
        return total.addressable_data(0).reshape(buffer.shape)
