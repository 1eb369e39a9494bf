"""3x3 convolutions of stride 1 with a quarter of the multiplications.

This is F(4x4, 3x3) of Lavin and Gray, "Fast algorithms for convolutional neural networks" (2016).
The image is cut into *patches* of 4x4 outputs. A patch's 6x6 inputs and the filters are each
transformed into 36 *planes*, in which the convolution is a plain product over the channels. One
unit takes a few patches all the way, so that the planes stay in its cache.

The transforms mix the whole patch, so one infinity would spoil outputs whose windows do not hold
it. A patch with a huge or a missing result is therefore computed again, directly.

Larger filters that never change are cut into *blocks* of 3x3 taps, whose results add up.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ....._core.dims import postponed, smaller
from ....._core.dtypes import float32, widened
from ....._core.shapes import reach
from ....._primitives.convolution import Geometry
from ...buffers import Buffer
from ...kernel import At, Routine, Varying, block_size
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
_FEWEST_FROZEN, _MOST_BLOCKS = 16, 25
_MOST_FROZEN = 256 * 256  # Filters. More would take longer to read than a small image takes.


def _starts(taps: int) -> list[int]:
    """Of the blocks along an axis. The last may overlap another, to stay inside the window."""
    return [min(start, taps - 3) for start in range(0, taps, 3)]


def _patches(x: Buffer) -> int:
    return x.shape[0] * -(-x.shape[1] // PATCH) * -(-x.shape[2] // PATCH)


def _is_plain(weight: Sequence[int], geometry: Geometry) -> bool:
    return geometry[::2] == ((1, 1), (1, 1)) and geometry.groups == 1 and min(weight[2:]) >= 3


def suits_frozen(weight: Sequence[int], geometry: Geometry) -> bool:
    """For filters that never change, the image's size has no say, so a new one compiles nothing."""
    if not _is_plain(weight, geometry) or math.prod(weight[:2]) > _MOST_FROZEN:
        return False
    blocks = math.prod(len(_starts(taps)) for taps in weight[2:])
    is_full = math.prod(weight[2:]) > 5 * blocks and blocks <= _MOST_BLOCKS
    return is_full and min(weight[:2]) >= (_FEWEST_FROZEN if blocks == 1 else _FEWEST_CHANNELS)


def suits(
    plan: Plan, weight: Sequence[int], y: Buffer, geometry: Geometry, is_frozen: bool = False
) -> bool:
    """`y` is the convolution's result or its gradient, channels-last."""
    channels = weight[:2]
    if not _is_plain(weight, geometry) or widened(y.dtype) is not float32 or can_pair(plan, 2, y):
        return False
    if is_frozen and not y.dtype._narrow:
        return suits_frozen(weight, geometry)
    if tuple(weight[2:]) != (3, 3):
        return False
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


def _block(taps: np.ndarray, *starts: int) -> np.ndarray:
    """With zeros for the taps that an earlier block has."""
    (top, left), (rows, columns) = starts, (-start % 3 for start in starts)
    block = taps[top : top + 3, left : left + 3].copy()
    block[:rows] = block[:, :columns] = 0
    return block


def _panels_on_host(taps: np.ndarray, width: int, *starts: int) -> np.ndarray:
    return in_panels(_block(taps, *starts), 2, width)


def _planes_on_host(taps: np.ndarray, width: int, *starts: int) -> np.ndarray:
    planes = filter_planes(*_block(taps, *starts).reshape(9, *taps.shape[2:]))
    return in_panels(np.stack(planes), 1, width)


def _filters(plan: Plan, taps: Buffer, tile: Tile, starts: Sequence[int]) -> tuple[Buffer, Buffer]:
    """One block as `[3, 3, panel, input, column]`, and as `[plane, panel, input, column]`."""
    if not taps.dtype._narrow:
        panels = prepared(plan, taps, _panels_on_host, tile.columns, *starts)
        if panels and (planes := prepared(plan, taps, _planes_on_host, tile.columns, *starts)):
            return panels, planes
    assert taps.shape[:2] == (3, 3)
    panels = pack(plan, taps, tile, 2).buffer
    size = panels.shape[2] * panels.shape[3] * tile.columns
    planes = plan.temporary((PLANES, size + _SKEW), float32).narrow(1, 0, size)
    sources = [panels.item(i).item(j).view([size], [1]) for i in range(3) for j in range(3)]
    elementwise(plan, filter_planes, sources, [planes.item(i) for i in range(PLANES)], 30)
    return panels, planes


def _even_parts(total: int, largest: int, multiple: int, threads: int) -> int:
    """The size of parts of `total` that are nearly equal, and share out among `threads`."""
    count = -(-total // (largest * threads)) * threads
    return -(-total // (count * multiple)) * multiple


def convolve(
    plan: Plan, x: Buffer, taps: Buffer, out: Buffer, corner: Sequence[int], bias: Buffer | None
) -> None:
    """`x` and `out` are channels-last, `taps` is `[rows, columns, input, output]`, and the first
    window begins `corner` before the image.
    """
    blocks = list(itertools.product(*map(_starts, taps.shape[:2])))
    turns, earlier = [out], None
    if len(blocks) > 1:  # Sums go back and forth, and end in `out`.
        span = reach(out.shape, out.strides)[1] + 1
        turns.append(plan.temporary([span], out.dtype).view(out.shape, out.strides))
    for number, starts in enumerate(blocks):
        target, is_last = turns[(len(blocks) - 1 - number) % 2], number == len(blocks) - 1
        with plan.scope():
            epilogue = take_epilogue(plan, out) if is_last else (Routine(), 0)
            shifted = [before - start for before, start in zip(corner, starts)]
            _convolve_block(plan, x, taps, starts, target, shifted, bias, earlier, *epilogue)
        bias, earlier = None, target


def _convolve_block(
    plan: Plan,
    x: Buffer,
    taps: Buffer,
    starts: Sequence[int],
    out: Buffer,
    corner: Sequence[int],
    bias: Buffer | None,
    earlier: Buffer | None,
    finish: Routine,
    cost: float,
) -> None:
    inputs, outputs = taps.shape[2:]
    tile, patches = tile_for(plan.target, 4, outputs), _patches(out)
    (packed, filters), panels = _filters(plan, taps, tile, starts), -(-outputs // tile.columns)
    fitting = plan.target.l2_bytes // 3 // (PLANES * 4 * (inputs + tile.columns))
    # Filters that overflow the cache are read again for each block, so those blocks are larger.
    largest = max(fitting, 18 if filters.size * 4 <= plan.target.l2_bytes * 2 // 3 else 48)
    parts = smaller(panels, -(-plan.threads * largest // patches))
    block = _even_parts(patches, largest, tile.rows, -(-plan.threads // parts))
    columns = -(-panels // parts) * tile.columns
    steps = [block * inputs + _SKEW, block * tile.columns + _SKEW, filters.strides[0]]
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
        earlier=At(earlier or out, (columns, 0)),
        adds=int(earlier is not None),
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
