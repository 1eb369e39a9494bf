"""3x3 convolutions of stride 1 with a quarter of the multiplications.

This is F(4x4, 3x3) of Lavin and Gray, "Fast algorithms for convolutional neural networks" (2016).
The image is cut into *patches* of 4x4 outputs. A patch's 6x6 inputs and the filters are each
transformed into 36 *planes*, in which the convolution is a plain product over the channels. One
unit takes a few patches all the way, so that the planes stay in its cache.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...._core.dtypes import float32, int64, widened
from ...._core.primitives.convolution import Geometry
from ..buffers import Buffer
from ..codegen.ir import I64, Builder, Type, Value
from ..codegen.memory import Pointer
from ..kernel import At, Varying, block_size
from ..plan import Plan
from ..runtime.driver import as_address, as_word
from .frozen import prepared
from .gemm import Finish, Tile, finish_row, tile_for
from .loops import elementwise, identity
from .matmul import in_panels, pack, take_epilogue
from .precision import can_pair
from .reduction import reduce

_PATCH, _SPAN, _PLANES = 4, 6, 36
# Polynomials are evaluated at 0, ±A, ±B and infinity. These round far better than ±1 and ±2.
_A, _B = 0.625, 1.5
_SCALES = (1 / (_A * _B) ** 2, 0.5 / (_A**2 * (_A**2 - _B**2)), 0.5 / (_B**2 * (_B**2 - _A**2)))
_SKEW = 16  # Elements between planes, which would otherwise all fall into the same cache sets.
_SUMMED_AT_ONCE = 24  # Patches, for the gradient of the filters.
_FEWEST_PATCHES, _FEWEST_CHANNELS = 48, 32
_MOST_FROZEN = 128 * 128  # Filters. More would take longer to read than a small image takes.


def _sum(x: Any, factor: float, y: Any) -> Any:
    return x.multiply_add(factor, y) if isinstance(x, Value) else x * factor + y


def _from_inputs(d: Sequence[Any]) -> list[Any]:
    ends = [_sum(d[i], (_A * _B) ** 2, _sum(d[i + 2], -(_A**2) - _B**2, d[i + 4])) for i in (0, 1)]
    middle: list[Any] = []
    for point, other in ((_A, _B), (_B, _A)):
        even, odd = _sum(d[2], -(other**2), d[4]), _sum(d[1], -(other**2), d[3])
        middle += _sum(odd, point, even), _sum(odd, -point, even)
    return [ends[0], *middle, ends[1]]


def _evaluated(terms: Sequence[Any]) -> list[Any]:
    """A polynomial of three or four terms, at the six points."""
    middle: list[Any] = []
    for point in (_A, _B):
        even = _sum(terms[2], point**2, terms[0])
        odd = _sum(terms[3], point**2, terms[1]) if len(terms) == 4 else terms[1]
        middle += _sum(odd, point, even), _sum(odd, -point, even)
    return [terms[0], *middle, terms[-1]]


def _gathered(m: Sequence[Any], count: int) -> list[Any]:
    """The transpose of `_evaluated`, for `count` terms."""
    sums, differences = (m[1] + m[2], m[3] + m[4]), (m[1] - m[2], m[3] - m[4])
    terms = [m[0] + sums[0] + sums[1]]
    for power in range(1, count):
        near, far = differences if power % 2 else sums
        rest = _sum(far, _B**power, m[5]) if power == count - 1 else far * _B**power
        terms.append(_sum(near, _A**power, rest))
    return terms


def _scaled(m: Sequence[Any]) -> list[Any]:
    return [*(x * _SCALES[(i + 1) // 2] for i, x in enumerate(m[:5])), m[5]]


def _square(transform: Callable[[Sequence[Any]], list[Any]], values: Sequence[Any]) -> list[Any]:
    """`transform` along both axes of a row-major square."""
    size = round(len(values) ** 0.5)
    columns = [transform(values[column::size]) for column in range(size)]
    return [value for row in zip(*columns) for value in transform(row)]


def _filter_planes(*taps: Any) -> list[Any]:
    return _square(lambda g: _scaled(_evaluated(g)), taps)


class _Image(NamedTuple):
    """Channels-last memory, in which a patch's square begins `top` and `left` before the patch."""

    start: Pointer
    sample_step: Value
    row_step: Value
    column_step: Value
    height: Value
    width: Value
    top: Value
    left: Value

    def square(self, corner: tuple[Value, Value, Value], size: int) -> list[tuple[Value, Value]]:
        """For each pixel of a square: whether it is in the image, and its offset."""
        sample, y, x = corner[0], corner[1] - self.top, corner[2] - self.left
        rows = [
            ((y + i >= 0) & (y + i < self.height), (y + i) * self.row_step) for i in range(size)
        ]
        columns = [
            ((x + j >= 0) & (x + j < self.width), (x + j) * self.column_step) for j in range(size)
        ]
        base = sample * self.sample_step
        return [(a & b, base + down + across) for a, down in rows for b, across in columns]


def _addresses(b: Builder, image: _Image, corner: Any, size: int, outside: Pointer) -> Pointer:
    """A table with the address of each pixel of a square, or of `outside`."""
    table, beyond = Pointer(b.stack(I64, size * size), int64), as_word(outside.address)
    for i, (inside, offset) in enumerate(image.square(corner, size)):
        table[i] = inside.select(as_word((image.start + offset).address), beyond)
    return table


def _corner(corners: Pointer, patch: Value) -> Any:
    return tuple(corners[patch * 3 + i] for i in range(3))


def _transform(
    b: Builder,
    transform: Callable[[Sequence[Any]], list[Any]],
    size: int,
    image: _Image,
    corners: Pointer,
    patches: Value,
    channels: Value,
    zeros: Pointer,
    planes: Pointer,
    steps: tuple[Value, Value | int],
) -> None:
    """Fill `planes[plane, patch, channel]`, whose first two axes have `steps`."""
    lanes = b.target.lanes(4)
    for patch in b.range(0, patches, hint="patches"):
        table = _addresses(b, image, _corner(corners, patch), size, zeros)
        for channel in b.range(0, channels, lanes, "channels"):
            pixels = [
                (Pointer(as_address(table[i]), image.start.dtype) + channel).load(lanes)
                for i in range(size * size)
            ]
            place = planes + (patch * steps[1] + channel)
            for value in _square(transform, pixels):
                place.store(value, lanes)
                place += steps[0]


def _multiply(
    b: Builder,
    tile: Tile,
    a: Pointer,
    a_steps: tuple[Value | int, Value | int],
    panel: Pointer,
    depth: Value,
    c: Pointer,
    adds: Value | None,
    ahead: Pointer | None = None,
) -> None:
    """One tile of `c (+)= a @ panel`, where `c` is as wide as the panel."""
    zero, lanes = b.constant(0, Type("float", tile.lanes)), tile.lanes
    sums = [b.variable(zero) for _ in range(tile.rows * tile.vectors)]
    rows = [a + a_steps[0] * i for i in range(tile.rows)]
    for k in b.range(0, depth, hint="products"):
        if ahead is not None:
            (ahead + k * 16).prefetch()
        vectors = [
            (panel + (k * tile.columns + j * lanes)).load(lanes) for j in range(tile.vectors)
        ]
        for i, row in enumerate(rows):
            factor = row[k * a_steps[1]].spread(lanes)
            for vector, total in zip(vectors, sums[i * tile.vectors :]):
                total.value = factor.multiply_add(vector, total.value)
    if adds is not None:
        with b.when(adds):
            for i, total in enumerate(sums):
                total.value += (c + i * lanes).load(lanes)
    for i, total in enumerate(sums):
        (c + i * lanes).store(total.value, lanes)


def _emit_winograd(
    b: Builder,
    tile: Tile,
    finish: Finish | None,
    *,
    x: Pointer,
    x_layout: list[Value],
    out: Pointer,
    out_layout: list[Value],
    filters: Pointer,
    bias: Pointer,
    corners: Pointer,
    zeros: Pointer,
    scratch: list[Pointer],
    steps: list[Value],
    patches: Value,
    inputs: Value,
    outputs: Value,
    extras: list[Pointer],
) -> None:
    (v, m, spare), (v_step, m_step, filter_step), lanes = scratch, steps, tile.lanes
    image, result = _Image(x, *x_layout), _Image(out, *out_layout)
    _transform(b, _from_inputs, _SPAN, image, corners, patches, inputs, zeros, v, (v_step, inputs))
    for plane in b.range(0, _PLANES):  # Whatever a tile hangs over must not be slow to multiply.
        end = (patches + (tile.rows - 1)) // tile.rows * tile.rows
        for position in b.range(patches * inputs, end * inputs, lanes, "overhang"):
            (v + (plane * v_step + position)).store(0.0, lanes)
    for column in b.range(0, outputs, tile.columns, "panels"):
        for plane in b.range(0, _PLANES, hint="planes"):
            panel = filters + (plane * filter_step + column * inputs)
            for row in b.range(0, patches, tile.rows, "rows"):
                a, c = (
                    v + (plane * v_step + row * inputs),
                    m + (plane * m_step + row * tile.columns),
                )
                ahead = panel + (filter_step + row // tile.rows % tile.vectors * inputs * lanes)
                _multiply(b, tile, a, (inputs, 1), panel, inputs, c, None, ahead)
        width = (outputs - column).at_most(tile.columns)
        for patch in b.range(0, patches, hint="patches"):
            table = _addresses(b, result, _corner(corners, patch), _PATCH, spare)
            for channel in b.range(0, width, lanes, "channels"):
                place, planes = m + (patch * tile.columns + channel), []
                for _ in range(_PLANES):
                    planes.append(place.load(lanes))
                    place += m_step
                shift = (bias + (column + channel)).load(lanes)
                for i, value in enumerate(_square(lambda row: _gathered(row, _PATCH), planes)):
                    pixel = Pointer(as_address(table[i]), out.dtype)
                    (pixel + (column + channel)).store(value + shift, lanes)
            if finish is not None:
                _finish_patch(b, tile, finish, extras, table, out, spare, column, width)


def _finish_patch(
    b: Builder,
    tile: Tile,
    finish: Finish,
    extras: list[Pointer],
    table: Pointer,
    out: Pointer,
    spare: Pointer,
    column: Value,
    width: Value,
) -> None:
    kinds = [*finish.inputs, *["all"] * (len(extras) - len(finish.inputs))]
    moved = [each if kind == "number" else each + column for each, kind in zip(extras, kinds)]
    for i in b.range(0, _PATCH * _PATCH, hint="finish"):
        with b.when(table[i].differs(as_word(spare.address))):
            offset = (table[i] - as_word(out.address)) // out.dtype.itemsize
            finish_row(b, tile, finish, moved, offset, width)


def _emit_winograd_weight(
    b: Builder,
    tile: Tile,
    *,
    x: Pointer,
    x_layout: list[Value],
    y: Pointer,
    y_layout: list[Value],
    out: Pointer,
    out_steps: list[Value],
    corners: Pointer,
    zeros: list[Pointer],
    scratch: list[Pointer],
    steps: list[Value],
    patches: Value,
    block: Value,
    inputs: Value,
    outputs: Value,
) -> None:
    """One panel of outputs and a block of inputs, summed over `patches`."""
    (v, m, u), (v_step, m_step, u_step), lanes = scratch, steps, tile.lanes
    for first in b.range(0, patches, block, "blocks"):
        count, own = (patches - first).at_most(block), corners + first * 3
        image, grads = _Image(x, *x_layout), _Image(y, *y_layout)
        _transform(b, _from_inputs, _SPAN, image, own, count, inputs, zeros[0], v, (v_step, inputs))
        pitches = (m_step, tile.columns)
        _transform(b, _evaluated, _PATCH, grads, own, count, outputs, zeros[1], m, pitches)
        for plane in b.range(0, _PLANES, hint="planes"):
            for row in b.range(0, inputs, tile.rows, "rows"):
                a, c = v + (plane * v_step + row), u + (plane * u_step + row * tile.columns)
                _multiply(b, tile, a, (1, inputs), m + plane * m_step, count, c, first > 0)
    for row in b.range(0, inputs, hint="inputs"):
        for channel in b.range(0, outputs, lanes, "outputs"):
            place = u + (row * tile.columns + channel)
            planes = [(place + u_step * i).load(lanes) for i in range(_PLANES)]
            for tap, value in enumerate(_square(lambda each: _gathered(_scaled(each), 3), planes)):
                (out + (out_steps[0] * tap + row * out_steps[1] + channel)).store(value, lanes)


def _patches(x: Buffer) -> int:
    return x.shape[0] * -(-x.shape[1] // _PATCH) * -(-x.shape[2] // _PATCH)


def suits(
    plan: Plan, weight: Sequence[int], y: Buffer, geometry: Geometry, is_frozen: bool = False
) -> bool:
    """`y` is the convolution's result or its gradient, channels-last.

    For filters that never change, the image's size has no say, so a new one compiles nothing.
    """
    channels = weight[:2]
    if tuple(weight[2:]) != (3, 3) or geometry[::2] != ((1, 1), (1, 1)) or geometry.groups != 1:
        return False
    if widened(y.dtype) is not float32 or can_pair(plan, 2, y):
        return False
    if any(size < _FEWEST_CHANNELS or size % plan.lanes(float32) for size in channels):
        return False
    is_large = _patches(y) >= max(_FEWEST_PATCHES, min(channels) // 4)
    fills_patches = _patches(y) * _PATCH**2 <= 2 * y.size // y.shape[-1]
    pays = math.prod(channels) <= _MOST_FROZEN if is_frozen else is_large and fills_patches
    return pays and os.environ.get("OARLOCK_WINOGRAD") != "0"


def _corners(plan: Plan, y: Buffer) -> Buffer:
    """The sample, row and column at which each patch of `y` begins."""
    axes = np.mgrid[: y.shape[0], : y.shape[1] : _PATCH, : y.shape[2] : _PATCH]
    return plan.constant(axes.reshape(3, -1).T)


def _layout(x: Buffer, top: int = 0, left: int = 0) -> list[int]:
    assert x.is_run(-1)
    return [*x.strides[:3], *x.shape[1:3], top, left]


def _planes_on_host(taps: np.ndarray, width: int) -> np.ndarray:
    planes = np.stack(_filter_planes(*taps.reshape(9, *taps.shape[2:]).astype(np.float32)))
    return in_panels(planes, 1, width)


def _filters(plan: Plan, taps: Buffer, tile: Tile) -> Buffer:
    """`[3, 3, input, output]` as `[plane, panel, input, column]`."""
    if not taps.dtype._narrow and (kept := prepared(plan, taps, _planes_on_host, tile.columns)):
        return kept
    panels = pack(plan, taps, tile, 2).buffer
    size = panels.shape[2] * panels.shape[3] * tile.columns
    planes = plan.temporary((_PLANES, size + _SKEW), float32).narrow(1, 0, size)
    sources = [panels.item(i).item(j).view([size], [1]) for i in range(3) for j in range(3)]
    elementwise(plan, _filter_planes, sources, [planes.item(i) for i in range(_PLANES)], 30)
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
    filters, panels = _filters(plan, taps, tile), -(-outputs // tile.columns)
    fitting = plan.target.l2_bytes // 3 // (_PLANES * 4 * (inputs + tile.columns))
    # Filters that overflow the cache are read again for each block, so those blocks are larger.
    largest = max(fitting, 18 if filters.size * 4 <= plan.target.l2_bytes * 2 // 3 else 48)
    parts = min(panels, -(-plan.threads * largest // patches))
    block = _even_parts(patches, largest, tile.rows, -(-plan.threads // parts))
    columns = -(-panels // parts) * tile.columns
    steps = [block * inputs + _SKEW, block * tile.columns + _SKEW, filters.strides[0]]
    finish, extras, cost = take_epilogue(plan, out)
    bias = bias or plan.constant(np.zeros(outputs), out.dtype)
    plan.launch(
        _emit_winograd,
        tile,
        finish,
        grid=(-(-outputs // columns), -(-patches // block)),
        cycles=patches * _PLANES * inputs * outputs / tile.lanes + out.size * cost / 2,
        x=x,
        x_layout=_layout(x, *corner),
        out=At(out, (columns, 0)),
        out_layout=_layout(out),
        filters=At(filters, (columns * inputs, 0)),
        bias=At(bias, (columns, 0)),
        corners=At(_corners(plan, out), (0, 3 * block)),
        zeros=plan.constant(np.zeros(inputs), x.dtype),
        scratch=[
            plan.scratch(_PLANES * steps[0], float32),
            plan.scratch(_PLANES * steps[1], float32),
            plan.scratch(columns, out.dtype),
        ],
        steps=steps,
        patches=block_size(patches, block, 1, 2),
        inputs=inputs,
        outputs=block_size(outputs, columns, 0, 2),
        extras=[At(each, (columns * each.strides[-1], 0)) for each in extras],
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
        _emit_winograd_weight,
        tile,
        grid=(partial.shape[0], *grid),
        cycles=patches * _PLANES * inputs * outputs / lanes,
        x=At(x, (0, rows, 0)),
        x_layout=_layout(x, *corner),
        y=At(y, (0, 0, tile.columns)),
        y_layout=_layout(y),
        out=At(partial, (taps.size, rows * outputs, tile.columns)),
        out_steps=[inputs * outputs, outputs],
        corners=At(_corners(plan, y), (3 * share, 0, 0)),
        zeros=[plan.constant(np.zeros(max(rows, tile.columns)), each.dtype) for each in (x, y)],
        scratch=[plan.scratch(_PLANES * step, float32) for step in steps],
        steps=steps,
        patches=block_size(patches, share, 0, 3),
        block=block,
        inputs=block_size(inputs, rows, 1, 3),
        outputs=Varying(tile.columns, [0, 0, 0]),
    )
    reduce(plan, identity, [partial], [taps])
