"""Reading the arguments that describe positions: data formats, sizes per axis and padding."""

from __future__ import annotations

from typing import Any, TypeAlias

from ..._core.dims import larger
from ..._core.errors import ShapeError
from ..._core.shapes import Shape, are_sizes
from ..._core.tensor import Tensor
from ..._core.views import as_whole
from ..._ops.arguments import as_ints, tensor_argument
from ..._primitives.movement import transpose

Sizes: TypeAlias = Any  # One integer for every axis, or a sequence or tensor of one for each.
Padding: TypeAlias = Any  # Sizes, or two for each axis (flat or in pairs), or "SAME" or "VALID".
Pads: TypeAlias = tuple[tuple[int, int], ...]

_FORMATS = {  # The number of position axes, and whether the channels follow them.
    "NC": (0, False),
    "NCL": (1, False),
    "NLC": (1, True),
    "NCW": (1, False),
    "NWC": (1, True),
    "NCHW": (2, False),
    "NHWC": (2, True),
    "NCDHW": (3, False),
    "NDHWC": (3, True),
}


def is_channels_last(name: str, data_format: str, axes: int | None = None) -> bool:
    """What `data_format` says. If `axes` is given, it must have that many position axes."""
    found = _FORMATS.get(data_format)
    if found is None or axes not in (None, found[0]):
        choices = [label for label, (count, _) in _FORMATS.items() if axes in (None, count)]
        raise ValueError(f"{name}: data_format must be one of {choices}, but got {data_format!r}.")
    return found[1]


def channels_first(name: str, x: Tensor, last: bool, axes: int | None = None) -> Tensor:
    """`x` seen as `[batch, channels, *positions]`, with `axes` position axes if that is given."""
    rank = tensor_argument(name, x).ndim
    if rank < 2 or axes not in (None, rank - 2):
        wanted = "at least 2" if axes is None else axes + 2
        raise ShapeError(f"{name}: the input must have {wanted} axes, but got {list(x._shape)}.")
    return transpose(x, axes=(0, rank - 1, *range(1, rank - 1))) if last else x


def restored(x: Tensor, last: bool) -> Tensor:
    """Undo `channels_first`, for a new result."""
    return as_whole(transpose(x, axes=(0, *range(2, x.ndim), 1))) if last else x


def per_axis(name: str, what: str, value: Sizes, axes: int, least: int = 1) -> Shape:
    """One integer, no smaller than `least`, for each position axis."""
    sizes = (value,) if type(value) is int else as_ints(name, value)
    if len(sizes) not in (1, axes) or not are_sizes(size - least for size in sizes):
        raise ValueError(
            f"{name}: {what} must be an integer of at least {least}, or a list of {axes} of them, "
            f"but got {value!r}."
        )
    return sizes if len(sizes) == axes else sizes * axes


def is_named(padding: Padding, rule: str) -> bool:
    return isinstance(padding, str) and padding.upper() == rule


def as_pads(
    name: str, padding: Padding, sizes: Shape, kernel: Shape, stride: Shape, last: bool
) -> Pads:
    """The padding before and after each position axis."""
    axes = len(sizes)
    if type(padding) is int and padding >= 0:
        return ((padding, padding),) * axes
    if is_named(padding, "VALID"):
        return ((0, 0),) * axes
    if is_named(padding, "SAME"):
        totals = (larger(k - 1 - (n - 1) % s, 0) for n, k, s in zip(sizes, kernel, stride))
        return tuple((total // 2, total - total // 2) for total in totals)
    flat = () if isinstance(padding, str) else _flattened(name, padding, axes, last)
    if len(flat) not in (1, axes, 2 * axes) or not are_sizes(flat):
        raise ValueError(
            f"{name}: padding must be 'SAME', 'VALID', or 1, {axes} or {2 * axes} integers that "
            f"are not negative, with none for the batch or the channels, but got {padding!r}."
        )
    if len(flat) == 2 * axes:
        return tuple(zip(flat[::2], flat[1::2]))
    return tuple((each, each) for each in flat * (axes // len(flat)))


def _flattened(name: str, padding: Padding, axes: int, last: bool) -> Shape:
    """The numbers for the position axes, or none if `padding` is malformed."""
    if not isinstance(padding, (list, tuple)):
        return as_ints(name, padding)
    parts = [as_ints(name, part) for part in padding]
    if len({len(part) for part in parts}) != 1:
        return ()
    if len(parts) == axes + 2 and len(parts[0]) == 2:
        channels, batch = parts.pop(-1 if last else 1), parts.pop(0)
        if any(channels + batch):
            return ()
    return sum(parts, ())
