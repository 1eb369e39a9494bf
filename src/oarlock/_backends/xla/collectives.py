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

_REDUCTIONS: dict[str, Any] = {"sum": jax.lax.psum, "avg": jax.lax.pmean, "max": jax.lax.pmax}


def can_run(primitive: Primitive, params: dict[str, Any], device: Device, dtype: np.dtype) -> bool:
    """Sums, maxima and broadcasts of floats, as training needs. Others go through the host."""
    return (
        primitive.name == "collective"
        and params["operation"].__name__ in ("all_reduce", "reduce", "broadcast")
        and params.get("op", "sum") in _REDUCTIONS
        and params["group"].size > 1
        and BY_NUMPY[dtype]._kind == "float"
        and device.kind in client.joined
    )


def _reduced(x: Any, op: str, root: int | None) -> Any:
    """With a `root`, the other ranks keep what they had."""
    total = _REDUCTIONS[op](x.astype(widened(BY_NUMPY[x.dtype])._numpy), "ranks").astype(x.dtype)
    return total if root is None else jnp.where(jax.lax.axis_index("ranks") == root, total, x)


def _broadcast(x: Any, root: int | None) -> Any:
    """A sum of the root's bits and zeros, so no value changes. NCCL adds no 16-bit integers."""
    bits = jax.lax.bitcast_convert_type(x, np.dtype(f"u{x.dtype.itemsize}"))
    wide = bits.astype(np.dtype(f"u{max(x.dtype.itemsize, 4)}"))
    total = jax.lax.psum(jnp.where(jax.lax.axis_index("ranks") == root, wide, 0), "ranks")
    return jax.lax.bitcast_convert_type(total.astype(bits.dtype), x.dtype)


@functools.cache
def _reducer(
    handle: Any, members: tuple[int, ...], op: str | None, root: int | None
) -> tuple[Any, NamedSharding]:
    firsts = {each.process_index: each for each in reversed(jax.devices(handle.platform))}
    mesh = Mesh(np.array([firsts[member] for member in members]), ("ranks",))
    shares = PartitionSpec("ranks")

    def reduce(x: Any) -> Any:
        return _broadcast(x, root) if op is None else _reduced(x, op, root)

    function = jax.shard_map(reduce, mesh=mesh, in_specs=shares, out_specs=shares)
    return jax.jit(function), NamedSharding(mesh, shares)


def all_reduce(buffer: Any, params: dict[str, Any]) -> Any:
    """A new buffer with this rank's result of a collective. Each is done as one all-reduce."""
    group, op, root = params["group"], params.get("op"), params.get("root")
    # XLA would wait for ever for a rank that is gone, or that makes another call.
    what = params.get("what", params["operation"].__name__)
    how = ", ".join(f"{key}={params[key]}" for key in ("op", "root") if key in params)
    group.agree(f"{what} ({how}) of {buffer.dtype} {list(buffer.shape)} on a device")
    function, sharding = _reducer(buffer.device, group.members, op, root)
    with client.tracing():
        shape, own = (group.size * buffer.size,), [jnp.ravel(buffer)]
        total = function(jax.make_array_from_single_device_arrays(shape, sharding, own))
        return total.addressable_data(0).reshape(buffer.shape)
