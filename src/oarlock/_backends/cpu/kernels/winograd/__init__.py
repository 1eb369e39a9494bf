"""3x3 convolutions of stride 1 with a quarter of the multiplications.

This is F(4x4, 3x3) of Lavin and Gray, "Fast algorithms for convolutional neural networks" (2016).
The image is cut into *patches* of 4x4 outputs. A patch's 6x6 inputs and the filters are each
transformed into 36 *planes*, in which the convolution is a plain product over the channels. One
unit takes a few patches all the way, so that the planes stay in its cache.

The transforms mix the whole patch, so one infinity would spoil outputs whose windows do not hold
it. A patch with a huge or a missing result is therefore computed again, directly.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ....._core.dims import postponed, smaller
from ....._core.dtypes import float32, widened
from ....._primitives.convolution import Geometry
from ...buffers import Buffer
from ...kernel import At, Varying, block_size
from ...plan import Plan
from ..epilogue import take_epilogue
from ..frozen import prepared
from ..gemm import Tile, tile_for
from ..loops import elementwise, identity
from ..matmul import in_panels, pack
from ..precision import can_pair
from ..reduction import reduce
from .emitters import emit_winograd, emit_winograd_weight
from .transforms import (
    PATCH,
    PLANES,
    filter_planes,
)

_SKEW = 16  # Elements between planes, which would otherwise all fall into the same cache sets.
_SUMMED_AT_ONCE = 24  # Patches, for the gradient of the filters.
_FEWEST_PATCHES, _FEWEST_CHANNELS = 48, 32
_FEWEST_FROZEN = 16
_MOST_FROZEN = 256 * 256  # Filters. More would take longer to read than a small image takes.


def _patches(x: Buffer) -> int:
    return x.shape[0] * -(-x.shape[1] // PATCH) * -(-x.shape[2] // PATCH)


def _fits(weight: Sequence[int], geometry: Geometry) -> bool:
    return (
        tuple(weight[2:]) == (3, 3) and geometry[::2] == ((1, 1), (1, 1)) and geometry.groups == 1
    )


def suits_frozen(weight: Sequence[int], geometry: Geometry) -> bool:
    """For filters that never change, the image's size has no say, so a new one compiles nothing."""
    fewest, count = min(weight[:2]), math.prod(weight[:2])
    return _fits(weight, geometry) and fewest >= _FEWEST_FROZEN and count <= _MOST_FROZEN


def suits(
    plan: Plan, weight: Sequence[int], y: Buffer, geometry: Geometry, is_frozen: bool = False
) -> bool:
    """`y` is the convolution's result or its gradient, channels-last."""
    channels = weight[:2]
    if not _fits(weight, geometry) or widened(y.dtype) is not float32 or can_pair(plan, 2, y):
        return False
    if is_frozen:
        return suits_frozen(weight, geometry)
    if any(size < _FEWEST_CHANNELS or size % plan.lanes(float32) for size in channels):
        return False
    is_large = _patches(y) >= max(_FEWEST_PATCHES, min(channels) // 4)
    fills_patches = _patches(y) * PATCH**2 <= 2 * y.size // y.shape[-1]
    return is_large and fills_patches


def _corners_of(batch: int, rows: int, columns: int) -> np.ndarray:
    corners = np.empty((batch, -(-rows // PATCH), -(-columns // PATCH), 3), np.int64)
    corners[..., 0] = np.arange(batch)[:, None, None]
    corners[..., 1] = np.arange(0, rows, PATCH)[:, None]
    corners[..., 2] = np.arange(0, columns, PATCH)
    return corners


def _corners(plan: Plan, y: Buffer) -> Buffer:
    """The sample, row and column at which each patch of `y` begins."""
    return plan.table(postponed(_corners_of, *y.shape[:3]))


def _layout(x: Buffer, top: int = 0, left: int = 0) -> list[int]:
    assert x.is_run(-1)
    return [*x.strides[:3], *x.shape[1:3], top, left]


def _planes_on_host(taps: np.ndarray, width: int) -> np.ndarray:
    planes = np.stack(filter_planes(*taps.reshape(9, *taps.shape[2:]).astype(np.float32)))
    return in_panels(planes, 1, width)


def _filters(plan: Plan, taps: Buffer, panels: Buffer, tile: Tile) -> Buffer:
    """`[3, 3, input, output]`, packed as `panels`, as `[plane, panel, input, column]`."""
    if not taps.dtype._narrow and (kept := prepared(plan, taps, _planes_on_host, tile.columns)):
        return kept
    size = panels.shape[2] * panels.shape[3] * tile.columns
    planes = plan.temporary((PLANES, size + _SKEW), float32).narrow(1, 0, size)
    sources = [panels.item(i).item(j).view([size], [1]) for i in range(3) for j in range(3)]
    elementwise(plan, filter_planes, sources, [planes.item(i) for i in range(PLANES)], 30)
    return planes


def _even_parts(total: int, largest: int, multiple: int, threads: int) -> int:
    """The size of parts of `total` that are nearly equal, and share out among `threads`."""
    count = -(-total // (largest * threads)) * threads
    return -(-total // (count * multiple)) * multiple


def convolve(
    plan: Plan, x: Buffer, taps: Buffer, out: Buffer, corner: Sequence[int], bias: Buffer | None
) -> None:
    """`x` and `out` are channels-last, `taps` is `[3, 3, input, output]`, and the first window
    begins `corner` before the image.
    """
    inputs, outputs = taps.shape[2:]
    tile, patches = tile_for(plan.target, 4, outputs), _patches(out)
    kept = None if taps.dtype._narrow else prepared(plan, taps, in_panels, 2, tile.columns)
    packed = kept or pack(plan, taps, tile, 2).buffer
    filters, panels = _filters(plan, taps, packed, tile), -(-outputs // tile.columns)
    fitting = plan.target.l2_bytes // 3 // (PLANES * 4 * (inputs + tile.columns))
    # Filters that overflow the cache are read again for each block, so those blocks are larger.
    largest = max(fitting, 18 if filters.size * 4 <= plan.target.l2_bytes * 2 // 3 else 48)
    parts = smaller(panels, -(-plan.threads * largest // patches))
    block = _even_parts(patches, largest, tile.rows, -(-plan.threads // parts))
    columns = -(-panels // parts) * tile.columns
    steps = [block * inputs + _SKEW, block * tile.columns + _SKEW, filters.strides[0]]
    finish, cost = take_epilogue(plan, out)
    bias = bias or plan.constant(np.zeros(outputs), out.dtype)
    plan.launch(
        emit_winograd,
        tile,
        bool(outputs % tile.lanes == 0),
        grid=(-(-outputs // columns), -(-patches // block)),
        cycles=patches * PLANES * inputs * outputs / tile.lanes + out.size * cost / 2,
        x=x,
        x_layout=_layout(x, *corner),
        out=At(out, (columns, 0)),
        out_layout=_layout(out),
        filters=At(filters, (columns * inputs, 0)),
        taps=At(packed, (columns * inputs, 0)),
        tap_steps=list(packed.strides[:2]),
        bias=At(bias, (columns, 0)),
        corners=At(_corners(plan, out), (0, 3 * block)),
        zeros=plan.constant(np.zeros(inputs), x.dtype),
        scratch=[
            plan.scratch(PLANES * steps[0], float32),
            plan.scratch(PLANES * steps[1], float32),
            plan.scratch(columns, out.dtype),
        ],
        steps=steps,
        patches=block_size(patches, block, 1, 2),
        inputs=inputs,
        outputs=block_size(outputs, columns, 0, 2),
        first_column=Varying(0, (columns, 0)),
        finish=finish,
    )


def _dividing_tile(plan: Plan, columns: int) -> Tile:
    """A tile whose sides divide `columns`, and any whole number of vectors."""
    lanes, accumulators = plan.lanes(float32), plan.target.registers * 3 // 4
    vectors = max(n for n in range(1, min(accumulators // 4, 4) + 1) if columns % (n * lanes) == 0)
    return Tile(8 if 8 * vectors <= accumulators and lanes >= 8 else 4, vectors, lanes)


def weight_gradient(plan: Plan, x: Buffer, y: Buffer, taps: Buffer, corner: Sequence[int]) -> None:
    """`taps`, which is `[3, 3, input, output]`, from channels-last `x` and `y`."""
    inputs, outputs = taps.shape[2:]
    lanes, patches = plan.lanes(float32), _patches(y)
    tile, rows = _dividing_tile(plan, outputs), min(inputs, plan.target.l2_bytes >> 14)
    grid = -(-inputs // rows), outputs // tile.columns
    share = -(-patches // -(-2 * plan.threads // (grid[0] * grid[1])))
    block = _even_parts(share, _SUMMED_AT_ONCE, 1, 1)
    partial = plan.temporary((-(-patches // share), *taps.shape), float32)
    steps = [block * rows + _SKEW, block * tile.columns + _SKEW, rows * tile.columns + _SKEW]
    plan.launch(
        emit_winograd_weight,
        tile,
        grid=(partial.shape[0], *grid),
        cycles=patches * PLANES * inputs * outputs / lanes,
        x=At(x, (0, rows, 0)),
        x_layout=_layout(x, *corner),
        y=At(y, (0, 0, tile.columns)),
        y_layout=_layout(y),
        out=At(partial, (taps.size, rows * outputs, tile.columns)),
        out_steps=[inputs * outputs, outputs],
        corners=At(_corners(plan, y), (3 * share, 0, 0)),
        zeros=[plan.constant(np.zeros(max(rows, tile.columns)), each.dtype) for each in (x, y)],
        scratch=[plan.scratch(PLANES * step, float32) for step in steps],
        steps=steps,
        patches=block_size(patches, share, 0, 3),
        block=block,
        inputs=block_size(inputs, rows, 1, 3),
        outputs=Varying(tile.columns, [0, 0, 0]),
    )
    reduce(plan, identity, [partial], [taps])
