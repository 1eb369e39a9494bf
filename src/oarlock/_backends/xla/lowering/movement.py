"""Rules for views, and for the other primitives that rearrange elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from ...._core.dtypes import BY_NUMPY, DType, real_part
from ...._core.pending import Looks
from ...._core.shapes import Shape, Spec
from ...._primitives.movement import Region, as_slices
from ...._primitives.offsets import at_origin
from ...._primitives.strided import reinterpret
from .evaluation import Function, apart, lowers


def _positions(start: int, shape: Shape, steps: Shape) -> Any:
    terms = (lax.broadcasted_iota(np.int64, shape, axis) * step for axis, step in enumerate(steps))
    return sum(terms, jnp.full(shape, start, np.int64))


def _bytes(x: Any) -> Any:
    """The bytes of each element, along a new last axis."""
    parts = jnp.stack([x.real, x.imag], -1) if jnp.iscomplexobj(x) else x
    octets = (
        parts.astype(np.uint8) if x.dtype == bool else lax.bitcast_convert_type(parts, np.uint8)
    )
    return octets.reshape(*x.shape, x.dtype.itemsize)


def _reinterpret(x: Any, *, dtype: DType) -> Any:
    shape = reinterpret.infer(Spec(x.shape, BY_NUMPY[x.dtype]), dtype=dtype).shape
    part = real_part(dtype)
    octets = _bytes(x).reshape(*shape, dtype.itemsize // part.itemsize, part.itemsize)
    if part.itemsize == 1:
        return octets.reshape(shape).astype(dtype._numpy)
    parts = lax.bitcast_convert_type(octets, part._numpy)
    return parts[..., 0] if part is dtype else lax.complex(parts[..., 0], parts[..., 1])


def _put_windows(whole: Any, part: Any, *, start: int, shape: Shape, steps: Shape) -> Any:
    """Where windows overlap, the elements that have changed win over those that have not."""
    positions = _positions(start, shape, steps)
    changed = (_bytes(part) != _bytes(whole[positions])).any(-1)
    rows = jnp.where(changed, jnp.expand_dims(positions, range(len(shape), part.ndim)), len(whole))
    others = [lax.broadcasted_iota(np.int64, part.shape, a) for a in range(len(shape), part.ndim)]
    return whole.at[(rows, *others)].set(part, mode="drop")


_LOOKS: dict[str, Function] = {
    "reshape": lambda x, *, shape: lax.reshape(x, shape),
    "transpose": lambda x, *, axes: lax.transpose(x, axes),
    "slice": lambda x, *, region: x[as_slices(region)],
    "broadcast": lambda x, *, shape: jnp.broadcast_to(x, shape),
    "diagonal": lambda x: jnp.diagonal(x, axis1=-2, axis2=-1),
    "windows": lambda x, **params: x[_positions(**params)],
    "reinterpret": _reinterpret,
}
for _name, _look in _LOOKS.items():
    lowers(_name)(_look)
lowers("copy", "term_of_sum_over_ranks")(lambda x, **_: x)
lowers("assign", narrow=True)(lambda target, value: jnp.broadcast_to(value, target.shape))
lowers("concat")(lambda *parts, axis: lax.concatenate(parts, axis))
lowers("iota")(lambda *, size: lax.iota(np.int64, size))


def _ranges(region: Region, shape: Shape) -> list[range]:
    """One for every axis."""
    given = [part if isinstance(part, range) else range(part, part + 1) for part in region]
    return given + [range(size) for size in shape[len(region) :]]


def _spread(part: Any, ranges: Sequence[range], shape: Sequence[int]) -> Any:
    """Zeros of `shape`, with `part` at `ranges`."""
    part = part.reshape([len(each) for each in ranges])
    part = lax.rev(part, [axis for axis, each in enumerate(ranges) if each.step < 0])
    ascending = [each if each.step > 0 else each[::-1] for each in ranges]
    padding = [(r[0], size - 1 - r[-1], r.step - 1) for r, size in zip(ascending, shape)]
    return lax.pad(part, jnp.zeros((), part.dtype), padding)


@lowers("embed")
def _embed(*parts: Any, shape: Shape, regions: tuple[Region, ...]) -> Any:
    total = jnp.zeros(shape, parts[0].dtype)
    for part, region in zip(parts, regions):
        if part.size and len(parts) > 4:  # As the steps of a loop leave. Each would cost a whole.
            total = _put_slice(total, part + total[as_slices(region)], region)
        elif part.size:
            total = total + _spread(part, _ranges(region, shape), shape)
    return total


def _box(region: Region, shape: Shape, offsets: Any) -> tuple[list[range], list[Any], list[int]]:
    """The ranges of a region at the origin, and the corner and the sizes of the box around it."""
    ranges = _ranges(region, shape)
    sizes = [max(each[0], each[-1]) + 1 for each in ranges]
    corner = [offsets[i] if size < shape[i] else np.int64(0) for i, size in enumerate(sizes)]
    return ranges, corner, sizes


@lowers("window")
def _window(x: Any, offsets: Any, *, region: Region) -> Any:
    _, corner, sizes = _box(region, x.shape, offsets)
    return lax.dynamic_slice(x, corner, sizes, allow_negative_indices=False)[as_slices(region)]


@lowers("put_window")
def _put_window(whole: Any, part: Any, offsets: Any, *, region: Region) -> Any:
    if not part.size:
        return whole
    ranges, corner, sizes = _box(region, whole.shape, offsets)
    box = _spread(part, ranges, sizes)
    if box.size > part.size:
        chosen = _spread(jnp.ones(part.shape, bool), ranges, sizes)
        box = jnp.where(chosen, box, lax.dynamic_slice(whole, corner, sizes))
    return lax.dynamic_update_slice(whole, apart(box), corner, allow_negative_indices=False)


def _put_slice(whole: Any, part: Any, region: Region) -> Any:
    region, offsets = at_origin(region)
    return _put_window(whole, part, offsets, region=region)


@lowers("put")
def _put(whole: Any, part: Any, *, looks: Looks) -> Any:
    if not looks:
        return part
    name, params = looks[0][0].name, dict(looks[0][1])
    part = _put(_LOOKS[name](whole, **params), part, looks=looks[1:])
    if name == "slice":
        return _put_slice(whole, part, params["region"])
    if name == "transpose":
        return lax.transpose(part, np.argsort(params["axes"]).tolist())
    if name == "windows":
        return _put_windows(whole, part, **params)
    if name == "reinterpret":
        return _reinterpret(part, dtype=BY_NUMPY[whole.dtype])
    if name == "diagonal":
        return jnp.where(jnp.eye(whole.shape[-1], dtype=bool), part[..., None], whole)
    return lax.reshape(part, whole.shape)
